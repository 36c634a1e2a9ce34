"""The environment variables that limit a job."""

import os
import re

from jaxbeb.errors import InputError

CORES_VARIABLE = "JAXBEB_CORES"
MEMORY_VARIABLE = "JAXBEB_MEMORY"

# As Slurm (4G), PBS (4gb) and Kubernetes (4Gi, 4e9) write them.
_SIZE = re.compile(r"(?P<number>(\d{1,20}\.?\d*|\.\d+)(e\+?\d\d?)?) *((?P<unit>[kmgt])i?)?b?", re.IGNORECASE)
_UNIT_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_LEAST_BYTES = 2**20  # a smaller number was meant in some other unit


def asked_cores() -> int | None:
    if not (text := os.environ.get(CORES_VARIABLE, "").strip()):
        return None
    if not re.fullmatch(r"\d{1,6}", text) or int(text) == 0:
        raise InputError(
            f"The environment has {CORES_VARIABLE}={text:.40}.",
            "Set it to a whole number of 1 or more, or unset it to use every core.",
        )
    return int(text)


def asked_bytes() -> int | None:
    if not (text := os.environ.get(MEMORY_VARIABLE, "").strip()):
        return None
    size = _SIZE.fullmatch(text)
    count = float(size["number"]) * _UNIT_BYTES[(size["unit"] or "").lower()] if size else 0
    if count < _LEAST_BYTES:
        raise InputError(
            f"The environment has {MEMORY_VARIABLE}={text:.40}.",
            "Set it to a size with its unit, such as 800M or 4G, or unset it to use all the memory.",
        )
    return int(count)


def check_variables() -> None:
    """Refuse a mistaken one before any work, whether or not the job would read it."""
    asked_cores()
    asked_bytes()
