"""The settings of `jaxbeb scan`."""

from typing import Any, Literal

from jaxbeb.core.settings import DeviceRequest, FilePath
from jaxbeb.selection.settings import FitOptions, GeneSettings

Family = Literal["test", "selection"]


class ScanOptions(FitOptions, total=False):
    family: Family
    workers: int | None
    scheduler: str | None
    dashboard: bool
    batched: bool | None


class _ScanFiles(DeviceRequest):
    folder: FilePath  # or a manifest
    tree: FilePath | None = None


class ScanRequest(GeneSettings, _ScanFiles):
    family: Family = "test"
    dashboard: bool = False
    batched: bool | None = None  # by default, on a GPU

    def recorded(self) -> dict[str, Any]:
        """Where a scan ran does not decide its results, and the cluster will be gone when it is repeated."""
        return {
            key: value for key, value in super().recorded().items() if key not in ("workers", "scheduler", "dashboard")
        }
