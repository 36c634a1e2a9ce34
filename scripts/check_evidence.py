"""Are the reported errors honest, and how efficient is the estimate? python -m scripts.check_evidence [PART ...]

Each part runs the Dengue-4 request of ../shared with ten seeds, as whole processes on one core. `efficiency` needs
BEAST (apt-get install beast-mcmc libhmsbeagle-java).
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from jaxbeb.dating.evidence.estimators import stepping_stone
from scripts import beast
from scripts.timing import measure

HONEST_WITHIN = 2  # the factor between an SD over ten seeds and the reported SE that is put down to chance
LEAST_GAIN = 20  # over BEAST's efficiency


def runs(reference, scratch, seeds, *changes):
    """CPU seconds and results; only the first run has to compile."""
    for seed in range(1, seeds + 1):
        options = [f"--set={change}" for change in changes] + [f"--seed={seed}", "--out=out"]
        command = [sys.executable, "-m", "jaxbeb", "run", reference / "evidence.yaml", *options]
        usage = measure(command, scratch, JAXBEB_CORES="1", JAXBEB_CACHE_DIR=str(scratch / "cache"))
        yield usage.cpu, json.loads((scratch / "out/results.json").read_text())["evidence"]
        shutil.rmtree(scratch / "out")  # or a later run with the same settings would resume from it


def spread(found, model, estimator):
    """Print an estimate's SD over seeds. Return its variance, and whether the SD agrees with the reported SE."""
    values, errors = np.array(
        [[one[model]["estimators"][estimator][key] for key in ("estimate", "se")] for one in found]
    ).T
    ratio = values.std(ddof=1) / np.sqrt(np.mean(errors**2))
    print(f"{model} {estimator}: {values.mean():.2f}, SD {values.std(ddof=1):.3f}, {ratio:.2f} of the reported SE")
    return values.var(ddof=1), 1 / HONEST_WITHIN <= ratio <= HONEST_WITHIN


def errors(reference, scratch, seeds):
    found = [one for _, one in runs(reference, scratch, seeds, "estimators=[gss]")]
    honest = [spread(found, model, "gss")[1] for model in found[0]]
    return all(honest)


def ladder(reference, scratch, seeds):
    found = [one for _, one in runs(reference, scratch, seeds, "models={strict_constant: {}}", "path_se=0.5")]
    honest = {name: spread(found, "strict_constant", name)[1] for name in found[0]["strict_constant"]["estimators"]}
    return all(holds for name, holds in honest.items() if name not in ("hme", "shme"))


def efficiency(reference, scratch, seeds):
    times, found = zip(
        *runs(reference, scratch, seeds, "models={strict_constant: {}}", "estimators=[gss]"), strict=True
    )
    variance, _ = spread(found, "strict_constant", "gss")
    cpu = np.mean(times[1:])
    peer_cpu = beast.run(scratch, (reference / "strict_constant_ps_ss.xml").read_text(), 101).cpu
    peer = stepping_stone(*beast.read_ladder(scratch / "strict_constant_ps_ss.mle.log"))
    score = peer.variance * peer_cpu
    print(f"BEAST: {peer.value:.2f} +- {peer.se:.2f} in {peer_cpu:.0f} CPU s, a score of {score:.2f}")
    for name, seconds in (("cached", cpu), ("first run", times[0])):
        print(f"jaxbeb, {name}: {seconds:.1f} CPU s, {variance * seconds:.4f}, {score / variance / seconds:.0f}x")
    return score > LEAST_GAIN * variance * cpu


def main():
    parts = {"efficiency": efficiency, "errors": errors, "ladder": ladder}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--reference", type=Path, default=Path("../shared/reference/dengue4"))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        held = [
            parts[part](options.reference.absolute(), Path(scratch), options.seeds) for part in options.parts or parts
        ]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
