"""Write the files that are derived from the settings' declarations. Run it after adding or changing an option."""

import json
from pathlib import Path

from jaxbeb.core.options import command_line_options
from jaxbeb.core.settings import DeviceRequest
from jaxbeb.jobs.schema import json_schema
from jaxbeb.output.analysis import find_analysis

ROOT = Path(__file__).parents[1]
WITH_A_COMMAND = ("fit", "scan", "simulate", "evidence")


def place_in_help(option):
    """The inputs come first, and where the job runs and writes last."""
    is_input = option["metavar"] == "FILE" or "date" in option["name"]
    return option["name"] in DeviceRequest.model_fields, not is_input


def derived_files():
    options = {
        name: sorted(command_line_options(find_analysis(name).request), key=place_in_help) for name in WITH_A_COMMAND
    }
    contents = {ROOT / "jaxbeb/cli/options.json": options, ROOT / "configs/schema.json": json_schema()}
    return {path: json.dumps(content, indent=1) + "\n" for path, content in contents.items()}


if __name__ == "__main__":
    for path, text in derived_files().items():
        path.write_text(text, encoding="utf-8")
