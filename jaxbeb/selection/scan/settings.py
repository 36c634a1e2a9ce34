"""The settings of `jaxbeb scan`."""

from typing import Annotated, Literal

from jaxbeb.core.options import Option
from jaxbeb.core.settings import DeviceRequest, FilePath
from jaxbeb.selection.settings import FitOptions, GeneSettings

Family = Literal["test", "selection"]


class ScanOptions(FitOptions, total=False):
    family: Family
    batched: bool | None


class _ScanFiles(DeviceRequest):
    folder: Annotated[FilePath, Option("A folder of alignments, or a manifest.", "DIR")]
    tree: Annotated[FilePath | None, Option("The species tree, which is pruned to each gene.", "FILE")] = None


class ScanRequest(GeneSettings, _ScanFiles):
    family: Annotated[
        Family,
        Option(
            "What each test's own q-value corrects for: that test across the genes, or all tests of selection "
            "together.",
            "test|selection",
        ),
    ] = "test"
    batched: Annotated[bool | None, Option("Fit genes as one vmapped batch.", default="on a GPU")] = None
