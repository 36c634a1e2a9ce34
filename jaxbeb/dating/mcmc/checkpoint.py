"""All that has been sampled under one model, and the named arrays that are its checkpoint.

The arrays `scalar_names` and `move_names` name the last axis of every `scalars_by_name` and `steps_by_name`. A
parameter that a checkpoint lacks takes its neutral value, and a move that it lacks takes its first step size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.migration import moved_in, with_names
from jaxbeb.dating.mcmc.sampler import Chains
from jaxbeb.dating.mcmc.schedule import first_steps, move_names
from jaxbeb.dating.mcmc.state import State
from jaxbeb.dating.model.parameters import ScalarLayout, layout_for, layout_of

STAGES = ("posterior", "gss", "ladder")

# Release 0.4.0 reads "scalars" and "steps" by position. Without those keys it refuses a checkpoint.
_STATE_KEYS = {name: name for name in State._fields} | {"scalars": "scalars_by_name"}
_STEPS_KEY = "steps_by_name"
_BATCH_KEY = "crossings{index}.{field}"


class PathBatch(NamedTuple):
    """The log weights of annealed paths between the reference distribution and the posterior."""

    stones: int  # the distributions between the two ends
    forward: Floats  # [runs, paths], from the reference distribution
    backward: Floats  # [runs, paths], from the posterior


@dataclass
class SamplingProgress:
    chains: Chains  # [runs] on the posterior
    samples: State  # [runs, samples], burn-in included
    thinning: int = 1  # sweeps to a sample
    sweeps: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    path_batches: list[PathBatch] = field(default_factory=list)
    rungs: Chains | None = None  # [powers x runs] on the power posteriors
    rung_samples: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # [powers x runs, samples] of log L
    rung_spacing: Integers = field(default_factory=lambda: np.zeros(0, int))  # [powers]: sweeps to a sample
    rung_thinning: int = 1  # which multiplies every spacing

    @property
    def runs(self) -> int:
        return len(self.chains.steps)

    @property
    def extent(self) -> int:
        """A number that grows with every step of the work, and so tells whether there is anything new to save."""
        return sum(self.sweeps.values()) + len(self.path_batches)

    def as_arrays(self) -> dict[str, Any]:
        layout = layout_of(self.samples.scalars)
        arrays = {
            "scalar_names": np.array(layout.names),
            "move_names": np.array(move_names(layout)),
            "thinning": self.thinning,
            "rung_samples": self.rung_samples,
            "rung_spacing": self.rung_spacing,
            "rung_thinning": self.rung_thinning,
            **{f"sweeps.{stage}": count for stage, count in self.sweeps.items()},
            **_state_arrays("samples", self.samples),
            **_chain_arrays("chains", self.chains),
        }
        if self.rungs:
            arrays |= _chain_arrays("rungs", self.rungs)
        for index, batch in enumerate(self.path_batches):
            arrays |= {_BATCH_KEY.format(index=index, field=name): value for name, value in batch._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Read a checkpoint of any release so far. A ValueError or LookupError means that it is not one."""
        if "scalar_names" not in arrays:
            arrays = with_names(arrays)
        layout = layout_for(arrays["chains.group_ends"].shape[-1])
        # A later release's parameter or move is left out, unless that parameter was part of the model.
        for name, has_moved in zip(arrays["scalar_names"], moved_in(arrays["samples.scalars_by_name"]), strict=True):
            if has_moved and name not in layout.names:
                raise ValueError(f"it has the unknown parameter {name}")
        n_batches = sum(key.endswith(".stones") for key in arrays)
        return cls(
            chains=_read_chains(arrays, "chains", layout),
            samples=_read_states(arrays, "samples", layout),
            thinning=int(arrays["thinning"]),
            sweeps={stage: int(arrays[f"sweeps.{stage}"]) for stage in STAGES},
            path_batches=[_read_batch(arrays, index) for index in range(n_batches)],
            rungs=_read_chains(arrays, "rungs", layout) if "rungs.heights" in arrays else None,
            rung_samples=arrays["rung_samples"],
            rung_spacing=arrays["rung_spacing"],
            rung_thinning=int(arrays["rung_thinning"]),
        )


def _state_arrays(part: str, states: State) -> dict[str, Any]:
    return {f"{part}.{key}": getattr(states, name) for name, key in _STATE_KEYS.items()}


def _chain_arrays(part: str, chains: Chains) -> dict[str, Any]:
    return _state_arrays(part, chains.states) | {f"{part}.{_STEPS_KEY}": chains.steps}


def _read_states(arrays: Mapping[str, Any], part: str, layout: ScalarLayout) -> State:
    states = State(**{name: arrays[f"{part}.{key}"] for name, key in _STATE_KEYS.items()})
    neutral = np.array([row.neutral for row in layout.rows])
    return states._replace(scalars=_rearranged(states.scalars, arrays["scalar_names"], layout.names, neutral))


def _read_chains(arrays: Mapping[str, Any], part: str, layout: ScalarLayout) -> Chains:
    steps = _rearranged(arrays[f"{part}.{_STEPS_KEY}"], arrays["move_names"], move_names(layout), first_steps(layout))
    return Chains(_read_states(arrays, part, layout), steps)


def _read_batch(arrays: Mapping[str, Any], index: int) -> PathBatch:
    stones, forward, backward = (arrays[_BATCH_KEY.format(index=index, field=name)] for name in PathBatch._fields)
    return PathBatch(int(stones), forward, backward)


def _rearranged(stored: Floats, stored_names: Sequence[str], names: Sequence[str], defaults: Floats) -> Floats:
    """[..., stored names] as [..., names], with the default for each name that was not stored."""
    values = np.tile(defaults, (*stored.shape[:-1], 1))
    for name, column in zip(stored_names, np.moveaxis(stored, -1, 0), strict=True):
        if name in names:
            values[..., names.index(name)] = column
    return values
