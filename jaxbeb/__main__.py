"""`python -m jaxbeb`."""

from jaxbeb.cli import run

if __name__ == "__main__":
    run()
