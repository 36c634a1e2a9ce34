"""codeml's output files, in its layout.

Other programs parse these by their headings, widths and even the count of numbers on a line. Where versions of
codeml differ, the form that Biopython and ete3 can read is used.
"""

from pathlib import Path

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.files import data, fits, pairs, sites
from jaxbeb.codeml.results import DataSetResults

_MEASURES = ("dN", "dS", "t")


def output_names(control: Control) -> list[Path]:
    assert control.outfile
    methods = ("2NG", "2ML") if control.is_pairwise else ("2NG",)
    return [control.outfile, Path("rst"), *(Path(f"{method}.{name}") for method in methods for name in _MEASURES)]


def output_files(results: DataSetResults, control: Control, number: int, seconds: float) -> dict[Path, str]:
    """What data set `number` adds to each file."""
    names = results.alignment.names
    main, rst = [], []
    if number == 1:
        rst.append(f"Supplemental results for CODEML (seqf: {control.seqfile}  treef: {control.treefile or ''})")
    if control.ndata[0] > 1:
        main += ["", "", f"Data set {number}"]
        rst += ["", f"\t{number}"]
    main += data.description(results, control)
    matrices = [pairs.matrix(names, getattr(results.counted, name), 21) for name in _MEASURES]
    if control.is_pairwise:
        main += pairs.main_section(results, control)
        rst += pairs.rst_section(results)
        matrices += [pairs.matrix(names, pairs.as_rows(results, name), 16) for name in _MEASURES]
    else:
        main += fits.main_section(results, control, f"Time used: {int(seconds // 60):2d}:{int(seconds % 60):02d}")
        rst += sites.rst_section(results, control)
    return {
        path: "\n".join(lines) + "\n" for path, lines in zip(output_names(control), (main, rst, *matrices), strict=True)
    }
