"""Run the codon control files of Debian's paml packages through both programs (`apt-get install paml paml-doc`).

A file passes if jaxbeb refuses it with status 2, or if each lnL is codeml's, or is higher and codeml computes the
same at jaxbeb's estimates.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDERS = Path("/usr/share/doc/paml/examples"), Path("/usr/lib/paml/data")
TOLERANCE = 0.005


def run(program, control, folder, values=None):
    """(the finished process, its CPU seconds, each fit's lnL, each fit's parameters), in a copy of the folder."""
    shutil.copytree(control.parent, folder)
    if values:
        (folder / "in.codeml").write_text("-1\n" + "\n".join(values) + "\n")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*program, control.name], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    main = (folder / "mlc").read_text() if (folder / "mlc").exists() else ""
    fits = re.findall(r"^lnL\(.*?\): *(\S+).*\n(?:.*\d\.\.\d.*\n)?(.*)", main, re.M)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return done, seconds, [float(lnl) for lnl, _ in fits], [vector for _, vector in fits]


def check(control, scratch):
    done, seconds, ours, vectors = run([sys.executable, "-m", "jaxbeb", "codeml"], control, scratch / "jaxbeb")
    if done.returncode:
        return done.returncode == 2, "refused: " + done.stderr.splitlines()[0].removeprefix("Error: ")
    _, peer_seconds, theirs, _ = run(["codeml"], control, scratch / "codeml")
    if not ours or len(ours) != len(theirs):
        return False, f"{len(ours)} fits, where codeml has {len(theirs)}"
    gains = [own - other for own, other in zip(ours, theirs, strict=True)]
    passed, verdict = min(gains) > -TOLERANCE, "lnL less codeml's: " + " ".join(f"{gain:+.4f}" for gain in gains)
    if max(gains) > TOLERANCE:
        confirmed = run(["codeml"], control, scratch / "confirm", vectors)[2]
        worst = max(abs(own - other) for own, other in zip(ours, confirmed, strict=True))
        passed, verdict = passed and worst < TOLERANCE, f"{verdict}; codeml confirms ours within {worst:.4f}"
    return passed, f"{verdict}; {seconds:.1f} CPU s against {peer_seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the paths to check")
    only, failures = parser.parse_args().only, 0
    controls = [
        control
        for folder in FOLDERS
        for control in sorted(folder.rglob("*.ctl"))
        if re.search(r"^\s*seqtype\s*=\s*1\b", text := control.read_text(errors="replace"), re.M) and "NSsites" in text
    ]
    for control in (control for control in controls if not only or any(part in str(control) for part in only)):
        with tempfile.TemporaryDirectory() as scratch:
            passed, verdict = check(control, Path(scratch))
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {control.parent.name}/{control.name}: {verdict}", flush=True)
    sys.exit("no control files were found" if not controls else bool(failures))


if __name__ == "__main__":
    main()
