"""The whole GPU check: python -m scripts.check_gpu [JOB ...]

Each job runs on the CPU and on the GPU, twice, as a whole process on simulated data. Their answers must agree. Then
the tests run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxbeb
from scripts.timing import JAXBEB, measure

ROOT = Path(__file__).resolve().parents[1]


def genes(folder, tips, codons, count=1):
    options = f"--tips {tips} --codons {codons} --tree-length {tips / 5} --replicates {count} --foreground t1"
    command = [*JAXBEB, "simulate", *options.split(), "--classes", "0.6:0.1,0.35:1,0.05:3", "--out", "genes"]
    measure([*command, "--json-only"], folder)
    (folder / "genes/results.json").unlink()
    (folder / "genes/simulated.nwk").rename(folder / "tree.nwk")
    return "genes" if count > 1 else "genes/simulated.fasta", "--tree", "tree.nwk"


def of_fit(results):
    beb = [fit.beb.p_positive for fit in results.fits.values() if fit.beb]
    return np.concatenate([[fit.lnL for fit in results.fits.values()], *beb]), 0.01


def of_scan(results):
    return np.array([test.statistic for gene in results.genes for test in gene.tests]), 0.02


def of_study(results):
    return np.array([test.significant.value for test in results.tests]), 0.04


def of_evidence(results):
    found = np.array([(own.estimate, own.se) for own in (m.log_marginal_likelihood for m in results.evidence.values())])
    return found[:, 0], 5 * found[:, 1]


JOBS = {  # the command, and the answers with their tolerance
    "small": (lambda folder: ["fit", *genes(folder, 12, 100)], of_fit),
    "large": (lambda folder: ["fit", *genes(folder, 200, 500), "--models", "M1a,M2a"], of_fit),
    "grid": (lambda folder: ["fit", *genes(folder, 12, 600), "--models", "M2a", "--grid-size", "20"], of_fit),
    "scan": (lambda folder: ["scan", *genes(folder, 12, 600, 64), "--models", "A-null,A", "--se", "none"], of_scan),
    "study": (lambda _: ["run", ROOT / "configs/study.yaml", "--set", "replicates=32"], of_study),
    "evidence": (lambda _: ["run", ROOT / "configs/evidence.yaml"], of_evidence),
}


def compare(name, devices):
    command, answers = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        found = []
        arguments = [*JAXBEB, *command(folder)]
        for device in devices:
            runs = ([*arguments, "--device", device, "--out", f"{device}{k}"] for k in (1, 2))
            times = [measure(run, folder, JAXBEB_CACHE_DIR=str(folder / "cache")).wall for run in runs]
            print(f"{name} on the {device.upper()}: first run {times[0]:.1f} s, cached {times[1]:.1f} s", flush=True)
            found.append(answers(jaxbeb.load_results(folder / f"{device}2")))
    gaps = np.abs(found[0][0] - found[1][0])
    print(f"{name}: the answers differ by at most {gaps.max():.2g}", flush=True)
    return (gaps <= found[0][1]).all()


def tests_pass(device):
    """All of them beside the GPU, then those of the codon models' answers on it."""
    answers = [f"tests/selection/test_{name}.py" for name in ("fit", "published", "foregrounds", "constraints")]
    answers.append("tests/codeml")
    return not any(
        subprocess.run(
            [sys.executable, "-m", "pytest", *files], cwd=ROOT, env=os.environ | asked, check=False
        ).returncode
        for files, asked in (([], {}), (answers, {"JAXBEB_DEVICE": device}))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join([*JOBS, "tests"]))
    parser.add_argument("--without-gpu", action="store_true", help="try the script itself, on the CPU alone")
    options = parser.parse_args()
    probe = "import jax, sys; print(jax.devices()[0].device_kind); sys.exit(jax.default_backend() == 'cpu')"
    if subprocess.run([sys.executable, "-c", probe], check=False).returncode and not options.without_gpu:
        sys.exit("JAX finds no GPU. Install its support with: pip install '.[cuda]'")
    devices = "cpu", "cpu" if options.without_gpu else "gpu"
    held = [
        compare(name, devices) if name != "tests" else tests_pass(devices[1])
        for name in options.jobs or [*JOBS, "tests"]
    ]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
