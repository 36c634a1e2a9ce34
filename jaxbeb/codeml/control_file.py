"""Read codeml's control file, and its file of parameter values."""

import difflib
import math
import re
from collections.abc import Callable
from dataclasses import fields
from itertools import takewhile
from pathlib import Path
from typing import Any

from jaxbeb.codeml.control import Control, TreeUse
from jaxbeb.errors import InputError
from jaxbeb.io.text import Source

MAX_DATA_SETS = 1_000_000
MAX_SITE_MODELS = 100
_WITHOUT_EFFECT = ("noisy", "method", "Small_Diff", "aaRatefile", "Malpha")
_OPTIONS = (*(field.name for field in fields(Control)), *_WITHOUT_EFFECT)
_SIGNIFICANT_LETTERS = 8  # all that codeml compares
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def read_control(source: Source) -> Control:
    """The control file, or an InputError that lists every mistake and every option that is not supported."""
    known = {name[:_SIGNIFICANT_LETTERS].lower(): name for name in _OPTIONS}
    written: dict[str, tuple[int, str]] = {}
    problems: list[tuple[int, str]] = []
    for number, line in enumerate(source.text.split("\n"), start=1):
        if not re.match(r"(?!\s*//)[^*#]*[^\W_]", line):
            continue
        key, equals, value = map(str.strip, line.partition("="))
        name = known.get(key[:_SIGNIFICANT_LETTERS].lower())
        if not equals or not re.fullmatch(r"\w+", key):
            problems.append((number, f"{line.strip()[:40]!r} is not `option = value`; start a comment with *."))
        elif not name:
            near = difflib.get_close_matches(key[:40], _OPTIONS, n=1)
            problems.append(
                (number, f"{key[:40]} is no codeml option" + (f"; did you mean {near[0]}?" if near else "."))
            )
        elif name not in _WITHOUT_EFFECT:
            # A file's name may hold a #, so its comment needs a blank before it.
            written[name] = number, re.split(r"\*|(?:^|\s)#" if "file" in name else r"[*#]|//", value)[0].strip()

    values = {}
    faults: list[tuple[str, str]] = []  # an option, and what is wrong with it
    for name, (_, text) in written.items():
        try:
            values[name] = _reader(name)(text.split())
        except ValueError as error:
            faults.append((name, f"{name} = {text[:40]} cannot be read: {error}."))
    control = Control(**values)
    for name, reason in control.problems():
        if name in values:
            faults.append((name, f"{name} = {written[name][1][:40]} is not supported: {reason}."))
        elif name not in written:
            default = "" if "file" in name else f", and codeml's default is {getattr(control, name)}"
            faults.append((name, f"{name} is not set{default}: {reason}."))
    idle = control.idle_options()
    problems += [(written[name][0] if name in written else 0, fault) for name, fault in faults if name not in idle]
    if problems:
        raise InputError("\n".join(source.error(problem, line=line).message for line, problem in sorted(problems)[:20]))
    return control


def _reader(name: str) -> Callable[[list[str]], Any]:
    """Each takes the value's words. As in codeml, words after those that it needs are a comment."""
    if "file" in name:
        return lambda words: Path(words[0]) if words else None
    if name in ("NSsites", "ndata"):
        return _site_models if name == "NSsites" else _data_sets
    return _number if isinstance(getattr(Control, name), float) else _integer


def _number(words: list[str]) -> float:
    if not words or not _NUMBER.fullmatch(word := words[0].rstrip(",;")) or not math.isfinite(float(word)):
        raise ValueError("write a number, with a point for any decimals")
    return float(word)


def _integer(words: list[str]) -> int:
    if not (number := _number(words)).is_integer():
        raise ValueError("write a whole number")
    return int(number)


def _site_models(words: list[str]) -> tuple[int, ...]:
    numbers = list(takewhile(_NUMBER.fullmatch, re.sub("[,;]", " ", " ".join(words)).split()))
    if not 0 < len(numbers) <= MAX_SITE_MODELS:
        raise ValueError(f"list 1 to {MAX_SITE_MODELS} models by number")
    return tuple(_integer([number]) for number in numbers)


def _data_sets(words: list[str]) -> tuple[int, TreeUse]:
    if not 1 <= (count := _integer(words) or 1) <= MAX_DATA_SETS:
        raise ValueError(f"give 1 to {MAX_DATA_SETS:,} alignments")
    how = "".join(words[1:2]).lower()
    if how == "maintree":
        return count, "maintree 0" if words[2:3] == ["0"] else "maintree"
    if "tree" in how and how != "separate_trees":
        raise ValueError("after the number, write maintree, separate_trees or nothing")
    return count, "separate_trees" if how == "separate_trees" else "same"


def read_values(source: Source) -> list[float]:
    """The numbers with which in.codeml starts; notes may follow."""
    words = list(takewhile(_NUMBER.fullmatch, source.text.split()))
    if not words or not all(math.isfinite(float(word)) for word in words):
        raise source.error("does not start with parameter values.", "Write np numbers for each fit, or remove it.")
    return list(map(float, words))
