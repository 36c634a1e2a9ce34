"""Small tables as people save them: parted by tabs, commas, semicolons or blanks."""

import csv
import re
from collections.abc import Sequence

from jaxbeb.io.text import Source

Rows = dict[int, list[str]]  # by line

# How R, pandas, databases and spreadsheets write a cell with no value. Where a cell is a name, these are names.
_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "?", "-", "."}
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


def cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def has_no_value(text: str) -> bool:
    return text.lower() in _NO_VALUE


def _is_note(first_cell: str) -> bool:
    return first_cell.startswith("#") and not _SPREADSHEET_ERROR.fullmatch(first_cell)


def read_rows(source: Source, heading: str = "", delimiters: str = "\t,;|") -> Rows:
    """Without notes, empty rows, or empty cells at the end of a row.

    The first line with the word `heading` shows how cells are parted; without one, most lines do.
    """
    lines = ["\n" if re.match(r"\s*(//|#(\s|#|$))", line) else line + "\n" for line in source.text.split("\n")]
    filled = [line.strip() for line in lines if line.strip()]
    if headers := [line for line in filled if heading and heading in re.split(r"[\s,;|\"#]", line.lower())]:
        is_lone_column = headers[0].strip('"#').isalpha()  # whose cells may hold blanks
        filled = ["\t" if is_lone_column else headers[0]]
    delimiter = next((mark for mark in delimiters if 2 * sum(mark in line for line in filled) >= len(filled)), " ")
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = {}
    try:
        for row in reader:
            cells = [re.sub(r"\s*[\t\n]\s*", " ", text.strip()) for text in row]
            while cells and not cells[-1]:
                cells.pop()
            if re.search(r"[\x00-\x1f\x7f-\x9f]", "".join(cells)):
                raise source.error("has a control character.", "Use plain, visible text.", reader.line_num)
            if cells and not (rows and _is_note(cells[0])):
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise source.error(f"cannot be read as a table ({error}).", "Check its quotes.", reader.line_num) from None
    return rows
