"""`jaxbeb schema`."""

import json
from typing import Any

import click

from jaxbeb.cli.evidence import evidence
from jaxbeb.cli.fit import fit
from jaxbeb.cli.scan import scan
from jaxbeb.cli.simulate import simulate

# The other settings are described by their options' help.
_DESCRIPTIONS = {
    "alignment": "Coding sequences, aligned by codon.",
    "folder": "A folder of alignments, or a manifest.",
    "data": "A folder in which, or below which, input files are found.",
    "sweep": "Axes, of which every combination is run: a setting with a list of values, or named cases of settings.",
    "simulate": "What each replicate is simulated from.",
    "fit": "How each replicate is fitted.",
    "replicates": "How many alignments are simulated.",
    "cutoff": "The posterior probability above which a site is called.",
    "alpha": "The level of the likelihood-ratio tests.",
    "batched": "Whether replicates or genes are fitted as one vmapped batch. By default, they are on a GPU.",
    "device": "Where to compute. auto takes a GPU only for a job large enough to gain by it.",
    "out": "Folder for the results.",
}
_DATED_DESCRIPTIONS = {
    "alignment": "Aligned nucleotide sequences.",
    "dates_from_names": "Whether to find the date in each name; or a regular expression whose parentheses match it.",
    "models": "Named models, in place of crossing clock and coalescent.",
    "model": "HKY or GTR.",
    "gamma_categories": "Categories of rates among sites; 1 is no variation.",
    "invariant_sites": "Whether a share of the sites never changes.",
    "priors": "By parameter, as in {lognormal: {mu: 1, sigma: 1.25}}.",
    "batched": "Whether chains run as one vmapped batch, on a GPU if there is one.",
    "tip_dates": "Sampling dates.",
    "tips": "How many tips. Those without a date are spread evenly over the period.",
    "period": "The first and last date.",
    "sites": "The length of the sequences.",
    "parameters": "The true values.",
    "skyline_sizes": "Relative to pop_size, youngest first.",
    "root_date": "In place of pop_size, which is then chosen to give a root date from this normal law.",
    "mean": "The mean root date.",
    "sd": "Its standard deviation.",
    "scenarios": "Named changes to `simulate`.",
    "evidence": "The two models, and how their evidence is estimated.",
    "replicates": "How many alignments are simulated for each scenario.",
}
_DATED = ("Evidence", "SimulateDated", "Substitution", "ModelSettings", "RootDate")


def json_schema() -> dict[str, Any]:
    from pydantic.json_schema import models_json_schema

    from jaxbeb.output.analysis import ANALYSES, find_analysis

    requests = {name: find_analysis(name).request for name in ANALYSES}
    definitions = models_json_schema([(request, "validation") for request in requests.values()])[1]["$defs"]
    cases = {"type": "object", "additionalProperties": {"type": ["object", "null"]}}
    axis = {"anyOf": [{"type": "array", "minItems": 1}, cases]}
    for analysis, request in requests.items():
        own = definitions[request.__name__]
        own["properties"] = {
            "analysis": {"const": analysis},
            **own["properties"],
            "data": {"type": "string"},
            "sweep": {"type": "object", "additionalProperties": axis},
        }
        own["anyOf"] = [{"required": own.pop("required", [])}, {"required": ["sweep"]}]  # which may supply them
    for name, own in definitions.items():
        commands = (("Fit",), fit), (("Scan",), scan), (_DATED, evidence), (("",), simulate)
        options = next(command for starts, command in commands if name.startswith(starts)).params
        descriptions = _DESCRIPTIONS | (_DATED_DESCRIPTIONS if name.startswith(_DATED) else {})
        helps = {option.name: (getattr(option, "help", None) or "").split("  [default")[0] for option in options}
        for key, setting in own["properties"].items():
            setting.pop("title", None)
            setting["description"] = descriptions.get(key) or helps.get(key) or "The kind of analysis."
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A config for `jaxbeb run`",
        "type": "object",
        "required": ["analysis"],
        "properties": {"analysis": {"enum": list(ANALYSES)}},
        "allOf": [
            {"if": {"properties": {"analysis": {"const": analysis}}}, "then": {"$ref": f"#/$defs/{request.__name__}"}}
            for analysis, request in requests.items()
        ],
        "$defs": definitions,
    }


@click.command()
def schema() -> None:
    """Print the JSON Schema of config files, for an editor."""
    click.echo(json.dumps(json_schema(), indent=1))
