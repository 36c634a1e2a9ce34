"""The time and memory of a whole process, on Linux or macOS."""

import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple

JAXBEB = [sys.executable, "-m", "jaxbeb"]


class Usage(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(command, folder, check=True, cpu_limit=None, **environment):
    """A process that reaches `cpu_limit` seconds is ended. Unless `check`, it may fail, and its errors are hidden."""
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | environment,
        stdin=quiet,
        stdout=quiet,
        stderr=None if check else quiet,
        preexec_fn=cpu_limit and (lambda: resource.setrlimit(resource.RLIMIT_CPU, (cpu_limit, cpu_limit))),
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if check and process.returncode:
        sys.exit(f"{command} failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)
