"""Time codeml (apt-get install paml) by its faster `method = 1`, with BEB and without standard errors."""

import hashlib
import json
import math
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from scripts.timing import measure

MODELS = {
    "M0-null": {"fix_omega": 1, "omega": 1},
    "M0": {},
    "M1a": {"NSsites": 1},
    "M2a": {"NSsites": 2, "omega": 1.5},
    "M2a-rel": {"NSsites": 22},
    "M3-2": {"NSsites": 3, "ncatG": 2},
    "M3": {"NSsites": 3, "ncatG": 3},
    "M7": {"NSsites": 7},
    "M8a": {"NSsites": 8, "fix_omega": 1, "omega": 1},
    "M8": {"NSsites": 8, "omega": 1.5},
    "branch": {"model": 2},
    "free-ratio": {"model": 1},
    "A-null": {"model": 2, "NSsites": 2, "fix_omega": 1, "omega": 1},
    "A": {"model": 2, "NSsites": 2, "omega": 1.5},
    "B": {"model": 2, "NSsites": 3},
    "C": {"model": 3, "NSsites": 2, "ncatG": 3},
    "D": {"model": 3, "NSsites": 3, "ncatG": 3},
}
CODON_FREQUENCIES = ("Fequal", "F1x4", "F3x4", "F61", "F1x4MG", "F3x4MG", "FMutSel0", "FMutSel")
_DEFAULTS = {"seqfile": "gene", "treefile": "tree", "outfile": "mlc", "seqtype": 1, "CodonFreq": 2, "model": 0}
_DEFAULTS |= {"NSsites": 0, "kappa": 2, "omega": 0.4, "ncatG": 10, "method": 1, "Small_Diff": 5e-7, "cleandata": 0}


class Run(NamedTuple):
    seconds: float  # of CPU time
    finished: bool
    lnL: float | None


def control_file(**settings):
    return "".join(f"{name} = {value}\n" for name, value in (_DEFAULTS | settings).items())


def _cut_short_at(limit):
    """The kernel enforces a limit by a coarser clock than the one that it reports."""
    return 0.97 * limit - 0.5


def time_codeml(folder, settings, limit=math.inf, memory=None):
    """On the files `gene` and `tree` of `folder`. A run that is in the folder `memory` is not repeated."""
    files = {name: (folder / name).read_bytes() for name in ("gene", "tree")}
    files["codeml.ctl"] = control_file(**settings).encode()
    record = memory and memory / f"codeml-{hashlib.sha256(b''.join(files.values())).hexdigest()[:16]}.json"
    if record and record.exists():
        run = Run(*json.loads(record.read_text()))
        if run.finished or run.seconds >= _cut_short_at(limit):
            return run
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        cpu_limit = math.ceil(limit) if limit < math.inf else None
        seconds = measure(["codeml"], scratch, check=False, cpu_limit=cpu_limit).cpu  # its exit status means little
        output = Path(scratch, "mlc").read_text()
    finished, found = seconds < _cut_short_at(limit), re.search(r"lnL\(.*\): *(\S+)", output)
    if finished and not (found or "pairwise comparison" in output):
        raise RuntimeError(f"codeml failed on {folder} with {settings}")
    run = Run(seconds, finished, float(found[1]) if found else None)
    if record:
        record.write_text(json.dumps(run))
    return run
