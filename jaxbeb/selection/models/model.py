"""What a codon model is. Fitting, standard errors, tests, NEB and BEB all follow from one entry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.selection.models.parameters import Number, Parameter, ParameterSpace, Values
from jaxbeb.selection.models.priors import Prior


class Beta(NamedTuple):
    """In place of an omega: a beta distribution of omegas, cut into classes."""

    p: Number
    q: Number
    classes: int = 10


class ClassRow(NamedTuple):
    """One class of sites: a row of a model's table."""

    proportion: Number
    omegas: Sequence[Number]  # one for all branches, one for each branch label, or one `Beta`

    @property
    def beta(self) -> Beta | None:
        return self.omegas[0] if isinstance(self.omegas[0], Beta) else None


Discretise = Callable[[Beta], Sequence[tuple[Number, Number]]]  # (share, omega) for each class
# By class name. A plain row is short for a `ClassRow`: (proportion, omega), or (proportion, omega for each label).
Rows = Mapping[str, ClassRow | Sequence[Number]]


class ClassTable(NamedTuple):
    """A model's classes by column, with every beta distribution cut into classes and an omega for every label."""

    names: list[str]
    proportions: list[Number]  # [classes]
    omegas: list[list[Number]]  # [classes][labels]

    def mean_omegas(self) -> list[Number]:
        """For each label, the mean that scales its branches to substitutions per codon."""
        return [
            sum(proportion * omega for proportion, omega in zip(self.proportions, column, strict=True))
            for column in zip(*self.omegas, strict=True)
        ]


@dataclass(frozen=True)
class Test:
    """A likelihood-ratio test. `mixture` takes an equal mixture of 0 and the chi-square as the null distribution.

    A test that is not `decisive` can pass without selection, and so never gives the verdict "selected" by itself.
    `wider_df` are its degrees of freedom under the wider model of the checks, if they are fewer.
    """

    __test__ = False  # not one of pytest's

    of_selection: bool
    question: str
    mixture: bool = False
    decisive: bool = True
    wider_df: int | None = None


@dataclass(frozen=True)
class Nested:
    """A simpler model that is a special case of this one.

    Parameters of the same name keep their values. `at` sets others: to a number, to one of the simpler model's
    parameters by name, or to a function of them all.
    """

    name: str
    at: Mapping[str, float | str | Callable[[Values], float]] = field(default_factory=dict)
    test: Test | None = None

    def embed(self, values: Values) -> dict[str, float]:
        """The simpler model's values as values of the wider one."""
        embedded = dict(values)
        for name, source in self.at.items():
            if isinstance(source, str):
                embedded[name] = values[source]
            else:
                embedded[name] = source(values) if callable(source) else source
        return embedded

    def project(self, values: Values) -> dict[str, float]:
        """The wider model's values, also under the simpler one's names for them."""
        return {**values, **{source: values[name] for name, source in self.at.items() if isinstance(source, str)}}


@dataclass(frozen=True, eq=False)
class CodonModel:
    """A mixture of site classes.

    `classes` takes the parameters by name and must use only +, -, *, / and **, for it is run on arrays, on
    derivatives and under JAX. Proportions are named p0, p1 and so on; a second set that adds up to 1 on its own
    takes another stem, such as q0, q1.
    """

    name: str
    parameters: Mapping[str, Parameter]
    classes: Callable[..., Rows]
    description: str = ""
    selected: tuple[str, ...] = ()  # the classes whose posterior, where omega > 1, is reported for each site
    prior: Mapping[str, Prior] = field(default_factory=dict)  # on every parameter, "p0,p1" jointly; none means no BEB
    nested: tuple[Nested, ...] = ()  # the search tries adding a class to the first
    fixed: Values = field(default_factory=dict)
    starts: Values = field(default_factory=dict)  # tried as well as the usual ones
    divergent: bool = False  # report the selected classes whatever their omega, as p_divergent
    label_per_branch: bool = False  # instead of the tree's labels
    label_numbers: tuple[int, ...] = ()  # the tree's label for each omega of a row, if these are not 0, 1, 2 and so on
    interchangeable: tuple[tuple[str, str], ...] = ()  # (proportion, omega) of classes to be sorted by omega

    def fix(self, **values: float) -> Self:
        return replace(self, fixed={**self.fixed, **values})

    def with_beta_classes(self, count: int) -> Self:
        """The same model with each beta distribution cut into `count` classes."""

        def classes(**values: Number) -> Rows:
            return {
                name: row._replace(omegas=[row.beta._replace(classes=count)]) if row.beta else row
                for name, row in self.class_rows(values).items()
            }

        return replace(self, classes=classes)

    def sorted_classes(self, values: Values) -> dict[str, float]:
        """The same mixture with its interchangeable classes in order of omega."""
        movable = [pair for pair in self.interchangeable if not set(pair) & set(self.fixed)]
        ordered = dict(values)
        for to, source in zip(movable, sorted(movable, key=lambda pair: values[pair[1]]), strict=True):
            ordered.update(zip(to, (values[name] for name in source), strict=True))
        return ordered

    @cached_property
    def space(self) -> ParameterSpace:
        return ParameterSpace(self.parameters, self.fixed)

    @cached_property
    def central_values(self) -> dict[str, float]:
        """Each parameter in the middle of its typical range."""
        lower, upper = self.space.typical_box()
        return self.space.settled_values((lower + upper) / 2)

    @cached_property
    def central_rows(self) -> dict[str, ClassRow]:
        """The classes at the central values, which show the table's shape."""
        return self.class_rows(self.central_values)

    @cached_property
    def n_classes(self) -> int:
        return sum(row.beta.classes if row.beta else 1 for row in self.central_rows.values())

    @cached_property
    def n_labels(self) -> int:
        """How many kinds of branch the model tells apart."""
        return max(len(row.omegas) for row in self.central_rows.values())

    @property
    def labels(self) -> tuple[int, ...]:
        """The labels that the model tells apart, in the order of a row's omegas."""
        return self.label_numbers or tuple(range(self.n_labels))

    @cached_property
    def label_of_omega(self) -> dict[str, int]:
        """The parameters that apply under one label alone, with that label."""
        if not self.needs_labels:
            return {}
        markers = {name: -1.0 - index for index, name in enumerate(self.space.omegas)}  # which no other omega can equal
        rows = [row.omegas for row in self.class_rows(self.central_values | markers).values() if len(row.omegas) > 1]
        found = {}
        for name, marker in markers.items():
            labels = {label for row in rows for label, omega in zip(self.labels, row, strict=True) if omega == marker}
            if len(labels) == 1:
                found[name] = labels.pop()
        return found

    @property
    def needs_labels(self) -> bool:
        return self.n_labels > 1 and not self.label_per_branch

    def branch_labels(self, tree_labels: Integers) -> Integers:
        """The column of the class table that applies on each branch."""
        if self.label_per_branch:
            return np.arange(len(tree_labels))
        return np.searchsorted(self.labels, tree_labels) if self.needs_labels else np.zeros_like(tree_labels)

    @cached_property
    def has_beta(self) -> bool:
        return any(row.beta for row in self.central_rows.values())

    @cached_property
    def is_mixture(self) -> bool:
        return self.has_beta or len(self.central_rows) > 1

    def grid_points(self, size: int) -> int:
        """How many points BEB's grid has, with `size` to an axis."""
        return int(size ** sum(prior.dimensions for prior in self.prior.values()))

    def _written_rows(self, values: Mapping[str, Number]) -> Rows:
        return self.classes(**{name: values[name] for name in self.parameters})

    def rows(self, values: Mapping[str, Number]) -> dict[str, Sequence[Number]]:
        """The classes at these values, each as (proportion, *omegas)."""
        return {
            name: (row.proportion, *row.omegas) if isinstance(row, ClassRow) else row
            for name, row in self._written_rows(values).items()
        }

    def class_rows(self, values: Mapping[str, Number]) -> dict[str, ClassRow]:
        """The classes at these values, with named fields."""
        return {
            name: row if isinstance(row, ClassRow) else ClassRow(row[0], row[1:])
            for name, row in self._written_rows(values).items()
        }

    def table(self, values: Mapping[str, Number], discretise: Discretise) -> ClassTable:
        """The classes at these values, as the likelihood, BEB and the simulator take them."""
        classes = {}
        for name, row in self.class_rows(values).items():
            if row.beta:
                for index, (share, omega) in enumerate(discretise(row.beta), start=1):
                    classes[name, str(index)] = row._replace(proportion=row.proportion * share, omegas=[omega])
            else:
                classes[name, ""] = row
        return ClassTable(
            names=["".join(parts) for parts in classes],
            proportions=[row.proportion for row in classes.values()],
            omegas=[
                [row.omegas[0]] * self.n_labels if len(row.omegas) == 1 else list(row.omegas)
                for row in classes.values()
            ],
        )
