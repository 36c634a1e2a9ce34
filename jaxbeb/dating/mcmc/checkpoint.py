"""All that has been sampled under one model, which is also its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.sampler import Chains
from jaxbeb.dating.mcmc.state import State

STAGES = ("posterior", "gss", "ladder")


class Crossings(NamedTuple):
    """Log weights of paths between the working distribution and the posterior, each [runs, paths]."""

    stones: int
    forward: Floats
    backward: Floats


@dataclass
class Progress:
    chains: Chains  # [runs] on the posterior
    samples: State  # [runs, samples], burn-in included
    thinning: int = 1  # sweeps to a sample
    sweeps: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    crossings: list[Crossings] = field(default_factory=list)
    rungs: Chains | None = None  # [powers x runs]
    rung_samples: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # [powers x runs, samples] of log L
    rung_spacing: Integers = field(default_factory=lambda: np.zeros(0, int))  # [powers] sweeps to a sample, times
    rung_thinning: int = 1

    @property
    def runs(self) -> int:
        return len(self.chains.steps)

    @property
    def extent(self) -> int:
        """It grows with every step."""
        return sum(self.sweeps.values()) + len(self.crossings)

    def as_arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("thinning", "rung_samples", "rung_spacing", "rung_thinning")}
        parts = {"sweeps": self.sweeps, "samples": self.samples._asdict()}
        for name, chains in (("chains", self.chains), ("rungs", self.rungs)):
            parts |= {name: chains.states._asdict() | {"steps": chains.steps}} if chains else {}
        parts |= {f"crossings{index}": own._asdict() for index, own in enumerate(self.crossings)}
        return arrays | {f"{name}.{key}": value for name, part in parts.items() for key, value in part.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        def part(name: str, keys: tuple[str, ...]) -> list[Any]:
            return [value if value.ndim else value.item() for value in (arrays[f"{name}.{key}"] for key in keys)]

        def chains(name: str) -> Chains:
            return Chains(State(*part(name, State._fields)), arrays[f"{name}.steps"])

        rounds = sum(key.endswith(".stones") for key in arrays)
        return cls(
            chains("chains"),
            State(*part("samples", State._fields)),
            int(arrays["thinning"]),
            dict(zip(STAGES, part("sweeps", STAGES), strict=True)),
            [Crossings(*part(f"crossings{index}", Crossings._fields)) for index in range(rounds)],
            chains("rungs") if "rungs.steps" in arrays else None,
            arrays["rung_samples"],
            arrays["rung_spacing"],
            int(arrays["rung_thinning"]),
        )
