"""An option is declared once, as a field. All else that names it is derived from that, or checked against it here."""

import re

import pytest

from jaxbeb.cli import main
from jaxbeb.core.input_paths import INPUT_KEYS
from jaxbeb.core.options import option_of
from jaxbeb.core.settings import Settings
from jaxbeb.dating.settings import EvidenceOptions
from jaxbeb.output.analysis import ANALYSES, find_analysis
from jaxbeb.selection.scan.settings import ScanOptions
from jaxbeb.selection.settings import FitOptions
from jaxbeb.selection.simulate.settings import SimulateOptions
from scripts.refresh import derived_files
from tests.helpers import ROOT, command

# The Python function's positional arguments and keywords, and the pages that list the command's options.
COMMANDS = {
    "fit": (["alignment", "tree"], FitOptions, ["fit.md"]),
    "scan": (["folder", "tree"], ScanOptions, ["fit.md", "scans.md"]),
    "simulate": ([], SimulateOptions, ["simulation.md"]),
    "evidence": (["alignment", "dates"], EvidenceOptions, ["evidence.md"]),
}


def test_the_derived_files_are_current():
    stale = [path.name for path, text in derived_files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python -m scripts.refresh"


def test_every_setting_is_described():
    requests = {find_analysis(name).request for name in ANALYSES}
    every = [Settings]
    for settings in every:  # which grows
        every += [own for own in settings.__subclasses__() if own.__module__.startswith("jaxbeb")]
        assert [name for name, field in settings.model_fields.items() if not option_of(field)] == [], settings
    assert requests <= set(every)


@pytest.mark.parametrize("name", COMMANDS)
def test_pythons_keywords_and_the_manual_have_every_option(name):
    positional, keywords, pages = COMMANDS[name]
    assert {*positional, *keywords.__annotations__} == set(find_analysis(name).request.model_fields)
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in pages)
    flags = {flag for option in main.commands[name].params for flag in option.opts if flag.startswith("--")}
    assert flags - set(re.findall(r"`(--[a-z-]+)", manual)) == set()


def test_the_paths_that_a_config_locates_are_the_settings_that_name_files():
    fields = [pair for name in ANALYSES for pair in find_analysis(name).request.model_fields.items()]
    assert {name for name, field in fields if option_of(field).metavar in ("FILE", "DIR")} == {*INPUT_KEYS, "out"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("fit g.fa.gz", {"alignment": "g.fa.gz", "out": "g-jaxbeb"}),
        (
            "fit g --out o --foreground a,b --foreground c --fix kappa=2 --prior p0=beta(2,1) --mask-stops",
            {"alignment": "g", "out": "o", "foreground": ("a,b", "c"), "fix": {"kappa": "2"}, "mask_stops": True}
            | {"priors": {"p0": "beta(2,1)"}},
        ),
        (
            "evidence g --clock strict --clock ucld,uced --no-share-trees --date-pattern (.*)",
            {"alignment": "g", "out": "g-evidence", "clock": "strict,ucld,uced", "share_trees": False}
            | {"dates_from_names": "(.*)"},
        ),
    ],
)
def test_a_command_passes_on_only_what_was_given(monkeypatch, arguments, expected):
    received = []
    name = arguments.split()[0]
    monkeypatch.setitem(
        main.commands[name].callback.__globals__, "run_and_print", lambda *given: received.append(given)
    )
    assert command(*arguments.split()).exit_code == 0
    assert received == [(name, expected)]
