"""config.yaml, the resolved settings that repeat an analysis."""

import io
import zlib
from collections.abc import Mapping
from typing import Any

from jaxbeb.core.input_paths import absolute, with_input_paths


def config_text(settings: Mapping[str, Any]) -> str:
    """YAML under its heading."""
    from ruamel.yaml import YAML  # here, since `jaxbeb fit --json-only` never needs it

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.default_flow_style, yaml.width = None, 2**20  # only the innermost lists and tables are inline
    yaml.dump(dict(settings), text)
    return f"{config_heading(text.getvalue().encode())}\n{text.getvalue()}"


def config_heading(body: bytes) -> str:
    """The first line of a resolved config. Its checksum shows that nobody has edited it, so a run may replace it."""
    return f"# `jaxbeb run` on this file repeats the analysis. Checksum {zlib.crc32(body):08x}"


def resolved_config(analysis: str, settings: Mapping[str, Any]) -> str:

    return config_text(with_input_paths({"analysis": analysis, **settings}, absolute))
