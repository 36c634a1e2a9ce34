"""The spans and trees in the JSON results of GARD (Kosakovsky Pond et al. 2006)."""

import json

from jaxbeb.io.span_ranges import WrittenSpan
from jaxbeb.io.text import Source


def is_gard_json(source: Source) -> bool:
    return source.text.lstrip().startswith("{") and '"breakpointData"' in source.text


def read_gard_json(source: Source) -> list[tuple[WrittenSpan, str]]:
    """Each span with its tree's Newick text. They are numbered from 1, as in GARD's NEXUS file."""
    hint = "Give the file as GARD wrote it, or GARD's NEXUS file."
    try:
        parts = json.loads(source.text)["breakpointData"]
        parts = [parts[key] for key in sorted(parts, key=int)] if isinstance(parts, dict) else parts
        ranges = [" ".join(f"{first}-{last}" for first, last in part["bps"]) for part in parts]
        trees = [part["tree"].strip() for part in parts]
    except json.JSONDecodeError as error:
        raise source.error(f"is not valid JSON ({error.msg}).", hint, error.lineno) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        ranges = trees = []
    if not (ranges and all(ranges) and all(trees)):
        raise source.error('its "breakpointData" does not give each span its "bps" and its "tree".', hint)
    return [(WrittenSpan(f"span_{index + 1}", ranges[index]), tree) for index, tree in enumerate(trees)]
