"""The JSON Schema of config files."""

import json
import re
from typing import Any

from pydantic.json_schema import models_json_schema

from jaxbeb.output.analysis import ANALYSES, find_analysis

_CASES = {"type": "object", "additionalProperties": {"type": ["object", "null"]}}
_OF_EVERY_CONFIG = {
    "data": {"type": "string", "description": "A folder in which, or below which, input files are found."},
    "sweep": {
        "type": "object",
        "additionalProperties": {"anyOf": [{"type": "array", "minItems": 1}, _CASES]},
        "description": "Axes, of which every combination is run: a setting with a list of values, or named cases.",
    },
}


def json_schema() -> dict[str, Any]:
    requests = {name: find_analysis(name).request for name in ANALYSES}
    definitions = models_json_schema([(request, "validation") for request in requests.values()])[1]["$defs"]
    # A model of the user's own is a Python object, which no config can hold.
    definitions = _referred_to(definitions, [request.__name__ for request in requests.values()])
    for definition in definitions.values():
        for setting in definition["properties"].values():
            setting.pop("title", None)
    # A sweep spreads its cases over workers, whatever their analysis.
    of_a_sweep = {key: definitions[requests["fit"].__name__]["properties"][key] for key in ("workers", "scheduler")}
    for name, request in requests.items():
        definition = definitions[request.__name__]
        kind = {"const": name, "description": "The kind of analysis."}
        definition["properties"] = {"analysis": kind, **of_a_sweep, **definition["properties"], **_OF_EVERY_CONFIG}
        # A sweep may supply the required settings.
        definition["anyOf"] = [{"required": definition.pop("required", [])}, {"required": ["sweep"]}]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A config for `jaxbeb run`",
        "type": "object",
        "required": ["analysis"],
        "properties": {"analysis": {"enum": list(requests)}},
        "allOf": [
            {"if": {"properties": {"analysis": {"const": name}}}, "then": {"$ref": f"#/$defs/{request.__name__}"}}
            for name, request in requests.items()
        ],
        "$defs": definitions,
    }


def _referred_to(definitions: dict[str, Any], roots: list[str]) -> dict[str, Any]:
    """The definitions of the roots, and those that they lead to."""
    reached = list(roots)
    for name in reached:
        referred = re.findall(r'"#/\$defs/(\w+)"', json.dumps(definitions[name]))
        reached += set(referred) - set(reached)
    return {name: definition for name, definition in definitions.items() if name in reached}
