"""Small tables as people save them: parted by tabs, commas, semicolons or blanks."""

import csv
import re

from jaxbeb.io.text import Source

Rows = dict[int, list[str]]  # by line


def read_rows(source: Source, heading: str = "") -> Rows:
    """Without notes, empty rows, or empty cells at the end of a row.

    The first line with the word `heading` shows how cells are parted; without one, most lines do.
    """
    lines = ["\n" if re.match(r"\s*(//|#(\s|#|$))", line) else line + "\n" for line in source.text.split("\n")]
    filled = [line.strip() for line in lines if line.strip()]
    if headers := [line for line in filled if heading and heading in re.split(r"[\s,;|\"#]", line.lower())]:
        filled = [headers[0] + "\t" * headers[0].strip('"#').isalpha()]  # a lone column may hold blanks
    delimiter = next((mark for mark in "\t,;|" if 2 * sum(mark in line for line in filled) >= len(filled)), " ")
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = {}
    try:
        for row in reader:
            cells = [re.sub(r"\s*[\t\n]\s*", " ", cell.strip()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if re.search(r"[\x00-\x1f\x7f-\x9f]", "".join(cells)):
                raise source.error("has a control character.", "Use plain, visible text.", reader.line_num)
            if cells and not (rows and cells[0].startswith("#")):
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise source.error(f"cannot be read as a table ({error}).", "Check its quotes.", reader.line_num) from None
    return rows
