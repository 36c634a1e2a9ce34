"""Turn the settings of a config file into requests: one, or one for each case of a sweep."""

import copy
import json
import math
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from jaxbeb.core.input_paths import INPUT_KEYS, is_newick
from jaxbeb.core.settings import DeviceRequest, KeyPath, Request, did_you_mean
from jaxbeb.errors import InputError
from jaxbeb.output.analysis import ANALYSES, Analysis, find_analysis

MAX_RUNS = 1000
MAX_DEPTH = 20  # of settings within settings
MAX_PROBLEMS = 50  # that are reported
# Every case of a sweep is checked before any runs, so these bound the wait.
MAX_SWEPT_SETTINGS = 100
MAX_SWEPT_CHARACTERS = 2**25


@dataclass
class Document:
    """A config file as plain data."""

    path: Path
    settings: dict[str, Any]
    lines: dict[KeyPath, int]  # of each key
    problems: list[str] = field(default_factory=list)

    def place(self, path: KeyPath) -> str:
        line = next((self.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self.lines), None)
        return f"{self.path}{f', line {line}' if line else ''}: "

    def complain(self, path: KeyPath, problem: str) -> None:
        self.problems.append(f"{self.place(path)}{'.'.join(path):.200}: {problem}")

    def set(self, dotted: str, value: Any, line: int | None = None) -> None:
        """As in "fit.priors.omega_s"."""
        *parents, last = path = tuple(dotted.split(".", MAX_DEPTH))
        holder = self.settings
        for key in parents:
            holder[key] = (
                dict(holder[key]) if isinstance(holder.get(key), dict) else {}
            )  # other cases share the old one
            holder = holder[key]
        holder[last] = value
        self.lines = {key: own for key, own in self.lines.items() if key[: len(path)] != path}
        if line:
            self.lines |= {path[:end]: self.lines.get(path[:end], line) for end in range(1, len(path) + 1)}


@dataclass(frozen=True)
class Run:
    case: dict[str, str]  # for each axis of the sweep, the name of its value
    folder: str
    request: Request


@dataclass(frozen=True)
class Experiment:
    analysis: Analysis
    runs: list[Run]
    output: DeviceRequest  # of a sweep as a whole
    sweep: dict[str, Any] | None  # the settings that rerun it, if it is one

    @property
    def resumes(self) -> bool:
        return bool(self.sweep) or self.analysis.resumes(self.runs[0].request)


def plan_experiment(document: Document) -> Experiment:
    """Every mistake in every case is reported at once. Input paths must already be located."""
    whole = document.settings
    analysis = str(whole.get("analysis", "")).lower()
    if analysis not in ANALYSES:
        written = "is required" if "analysis" not in whole else f"{whole['analysis']!r:.60} is not an analysis"
        document.complain(("analysis",), written + did_you_mean(analysis, list(ANALYSES)))
        raise InputError("\n".join(document.problems))
    shared = {key: value for key, value in whole.items() if key not in ("analysis", "sweep")}
    axes = _axes(document, len(repr(shared)))
    if axes:  # these may be the sweep's alone, as for simulations
        unknown = {"workers", "scheduler"} - find_analysis(analysis).request.model_fields.keys()
        shared = {key: value for key, value in shared.items() if key not in unknown}
    lines = {path: line for path, line in document.lines.items() if path[0] != "sweep"}
    runs = []
    for number, choices in enumerate(product(*axes.values()), start=1):
        own = Document(document.path, copy.copy(shared), lines)
        for _, changes, line in choices:
            for key, value in changes.items():
                own.set(key, value, line)
        try:
            request = find_analysis(analysis).request.checked(own.settings, own.place)
        except InputError as error:
            document.problems += error.message.split("\n")
            if len(set(document.problems)) >= MAX_PROBLEMS:
                break
            continue
        case = {axis: name for axis, (name, _, _) in zip(axes, choices, strict=True)}
        words = re.findall(r"[A-Za-z0-9]+(?:\.[0-9]+)?", " ".join(case.values()))
        runs.append(Run(case, "-".join([f"{number:02d}", *words])[:60].rstrip(".-"), request))
    if document.problems:
        raise InputError("\n".join(list(dict.fromkeys(document.problems))[:MAX_PROBLEMS]))
    output = DeviceRequest.checked({key: value for key, value in whole.items() if key in DeviceRequest.model_fields})
    sweep = {key: value for key, value in whole.items() if key not in DeviceRequest.model_fields}
    return Experiment(find_analysis(analysis), runs, output, sweep if axes else None)


Choice = tuple[str, dict[str, Any], int | None]  # its name, the settings that it changes, and its line


def _axes(document: Document, n_shared_characters: int) -> dict[str, list[Choice]]:
    """The choices on each axis of the sweep, less those that are complained of."""
    sweep = document.settings.get("sweep") or {}
    if not isinstance(sweep, dict):
        document.complain(("sweep",), "should be lines of `setting: [values]`.")
        return {}
    axes: dict[str, list[Choice]] = {}
    swept: set[str] = set()
    for axis, values in sweep.items():
        path = "sweep", axis
        if isinstance(values, list) and values:
            choices = [(_name_of(axis, value), {axis: value}, document.lines.get(path)) for value in values]
        elif isinstance(values, dict) and values and all(isinstance(case or {}, dict) for case in values.values()):
            choices = [(name, case or {}, document.lines.get((*path, name))) for name, case in values.items()]
        else:
            document.complain(path, "should be a list of values, or named cases that each hold settings.")
            continue
        keys = {key for _, changes, _ in choices for key in changes}
        if len(keys | swept) > MAX_SWEPT_SETTINGS:
            document.complain(("sweep",), f"changes more than {MAX_SWEPT_SETTINGS} settings.")
            return {}
        if fixed := keys & {"analysis", "data", *DeviceRequest.model_fields}:
            document.complain(path, f"{min(fixed)} cannot be swept.")
        elif sum(not changes for _, changes, _ in choices) > 1:
            document.complain(path, "has several cases that change nothing; a list of values goes in [brackets].")
        elif shared := [key for key in sorted(keys) if any(_within(key, own) or _within(own, key) for own in swept)]:
            document.complain(path, f"sets {shared[0]}, which another axis sets too.")
        else:
            axes[axis] = choices
            swept |= keys
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        document.complain(("sweep",), f"has {count:,} cases, past the limit of {MAX_RUNS:,}.")
        return {}
    n_characters = count * n_shared_characters
    n_characters += sum(len(repr(choices)) * count // len(choices) for choices in axes.values())
    if count > 1 and n_characters > MAX_SWEPT_CHARACTERS:
        problem = f"is too large: its cases hold {n_characters:,} characters in all. Keep trees in files of their own."
        document.complain(("sweep",), problem)
        return {}
    return axes


def _within(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.")


def override(document: Document, key: str, value: Any) -> None:
    """A setting that is given outside the file holds in every case, and so is no longer swept."""
    document.set(key, value)
    sweep = document.settings.get("sweep")
    if not isinstance(sweep, dict) or _within(key, "sweep"):
        return
    for axis, values in list(sweep.items()):
        cases = [case for case in values.values() if isinstance(case, dict)] if isinstance(values, dict) else []
        for holder, swept in [(case, own) for case in cases for own in case] if cases else [(sweep, axis)]:
            if _within(swept, key):
                del holder[swept]
            elif _within(key, swept):
                document.complain(("sweep", axis), f"sets the whole of {swept}, so {key} cannot be set apart from it.")


def _name_of(axis: str, value: Any) -> str:
    if axis.rpartition(".")[2] in INPUT_KEYS and isinstance(value, str) and not is_newick(value):
        return Path(value).name
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
