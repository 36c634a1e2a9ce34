"""Read a config file in YAML."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from jaxbeb.core.settings import KeyPath
from jaxbeb.io.text import Source
from jaxbeb.jobs.experiment import MAX_DEPTH, Document

# As written, and with every alias expanded.
MAX_CHARACTERS = 2**21
MAX_VALUES = 100_000


def read_config(source: Source) -> Document:
    document = Document(source.path, {}, {})
    settings = _read(source, document)
    if not isinstance(settings, dict):
        raise source.error("is not a list of settings.", "Write lines of `name: value`, starting with `analysis: fit`.")
    document.settings = settings
    return document


def read_value(text: str, origin: str) -> Any:
    """One setting, as it would be written in a file."""
    return _read(Source(Path(origin), text, ""), Document(Path(origin), {}, {}))


def _read(source: Source, document: Document) -> Any:
    if len(source.text) > MAX_CHARACTERS:
        raise source.error(f"has more than {MAX_CHARACTERS:,} characters.", "Keep data in files of their own.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = partial(_BoundedComposer, source)  # type: ignore[assignment]  # it is only called
    try:
        root = yaml.compose(source.text)
    except (YAMLError, AssertionError) as error:  # an unknown %YAML version fails an assertion
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(filter(None, (getattr(error, key, None) for key in ("context", "problem", "reason"))))
        raise source.error(
            f"is not valid YAML ({problem or error}).",
            "Indent with spaces, put a blank after each colon, and quote text that holds a colon or a #.",
            mark and mark.line + 1,
        ) from None
    return None if root is None else _Converter(source, document).convert(root, ())


class _BoundedComposer(Composer):
    """Stops at the limits, since the parser would take a minute over a whole file of brackets or short values."""

    def __init__(self, source: Source, loader: Any) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows them
        self._source, self._n_values, self._depth = source, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_key = isinstance(parent, MappingNode) and index is None
        if not is_key:
            self._n_values += 1
        line = self.parser.peek_event().start_mark.line + 1
        if self._depth > MAX_DEPTH:
            raise self._source.error("is nested too deeply.", "Write the settings out.", line)
        if self._n_values > MAX_VALUES:
            raise self._source.error(f"has more than {MAX_VALUES:,} values.", "Keep data in files of their own.", line)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Converter:
    """Plain data from YAML's nodes. Unlike a loader, it notes each key's line and goes on after a duplicate."""

    def __init__(self, source: Source, document: Document) -> None:
        self._source, self._document = source, document
        self._n_values = self._n_characters = 0

    def convert(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self._n_values += 1
        self._n_characters += _own_characters(node)
        if self._n_values > MAX_VALUES or self._n_characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise self._source.error(
                "is too large or too deeply nested, once its aliases are expanded.",
                "Write the settings out.",
                node.start_mark.line + 1,
            )
        if isinstance(node, ScalarNode):
            return _scalar(node)
        if not isinstance(node, MappingNode):
            return [self.convert(item, (*path, str(index)), depth + 1) for index, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            name, line = key.value if isinstance(key, ScalarNode) else "?", key.start_mark.line + 1
            parents = value.value if isinstance(value, SequenceNode) else [value]
            if name == "<<" and all(isinstance(parent, MappingNode) for parent in parents):
                for parent in reversed(parents):
                    merged |= self.convert(parent, path, depth + 1)
                continue
            earlier, self._document.lines[*path, name] = self._document.lines.get((*path, name)), line
            if name in own:
                self._document.complain((*path, name), f"is also set on line {earlier}; keep one.")
            own[name] = self.convert(value, (*path, name), depth + 1)
        return merged | own


def _own_characters(node: Node) -> int:
    """Those of a scalar, or of a mapping's keys."""
    if isinstance(node, MappingNode):
        return sum(len(key.value) for key, _ in node.value)
    return len(node.value) if isinstance(node, ScalarNode) else 0


def _scalar(node: ScalarNode) -> Any:
    """A number only if it would be written back the same, so that a sequence named 007 or 1.10 keeps its name.

    Validation turns the other text into numbers where a setting wants one.
    """
    kind, text = str(node.tag).rpartition(":")[2], node.value
    if kind in ("null", "bool"):
        return None if kind == "null" else text.lower() in ("true", "yes", "y", "on")
    with suppress(ValueError):
        if kind in ("int", "float") and repr(number := (int if kind == "int" else float)(text)) == text:
            return number
    return text
