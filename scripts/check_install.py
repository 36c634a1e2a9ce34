"""Install as a user would, away from the checkout, and run the main jobs: python -m scripts.check_install PYTHON ...

For each interpreter it installs the committed state twice, as a wheel and from a git URL, with the newest dependencies.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = "import jax, jaxbeb, sys; print(sys.version.split()[0], 'jax', jax.__version__, jaxbeb.__file__)"


def check(python, folder):
    def run(program, *arguments):
        environment = os.environ | {"JAXBEB_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": ""}
        command = [folder / "venv/bin" / program, *arguments]
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    run("pip", "wheel", "--quiet", "--no-deps", f"git+{ROOT.as_uri()}")
    for source in (f"git+{ROOT.as_uri()}", *folder.glob("*.whl")):
        run("pip", "uninstall", "--quiet", "--yes", "jaxbeb")
        run("pip", "install", "--quiet", source)
        assert "Supported: M1a v M2a" in run("jaxbeb", "example", "--overwrite")
        print(Path(source).name, run("python", "-c", VERSIONS), end="", flush=True)
    run("jaxbeb", "evidence", ROOT / "configs/evidence.fasta", "--dates-from-names", "--coalescent", "constant")
    assert (folder / "evidence-evidence/report.html").is_file()


if __name__ == "__main__":
    for interpreter in sys.argv[1:] or [sys.executable]:
        with tempfile.TemporaryDirectory() as scratch:
            check(interpreter, Path(scratch))
