"""Find the settings that name input files, so that their paths can be made absolute or bare."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def is_newick(tree: str) -> bool:
    """Rather than a file's name."""
    return tree.lstrip().startswith("(") and "," in tree


INPUT_KEYS = ("alignment", "tree", "site_map", "name_map", "from_fit", "folder", "dates")


def with_input_paths(settings: Any, locate: Callable[[str], Path | str], is_input: bool = False) -> Any:
    """The settings with each input file's name replaced, wherever it stands."""
    if isinstance(settings, dict):
        return {
            key: with_input_paths(value, locate, key.rpartition(".")[2] in INPUT_KEYS)
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [with_input_paths(value, locate, is_input) for value in settings]
    if is_input and isinstance(settings, str | int | float) and settings != "" and not is_newick(str(settings)):
        return str(locate(str(settings)))
    return settings


def input_paths(settings: Any) -> set[Path]:
    """The input files and folders that the settings name."""
    found = set()

    def note(name: str) -> str:
        found.add(Path(name))
        return name

    with_input_paths(settings, note)
    return found


def absolute(path: str) -> Path:
    return Path(path).absolute()
