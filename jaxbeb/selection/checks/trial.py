"""Put one test through the checks: masks, span trees, the wider model, and leaving out what it depends on most."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.selection.checks import explanations, influence, wider
from jaxbeb.selection.checks.explanations import DESCRIPTIONS
from jaxbeb.selection.checks.influence import LeftOut
from jaxbeb.selection.checks.refits import FittedPair, refitted
from jaxbeb.selection.checks.results import Check, Outcome, WiderTest
from jaxbeb.selection.checks.screens import Screens
from jaxbeb.selection.fit.ratio_tests import distribution_name, p_value
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.results import SIGNIFICANCE, RatioTest

# Any test near its threshold fails without its best few cells. They explain it only if they leave less than this share.
_LITTLE_LEFT = 0.1


class Trial:
    """One test's refits, each made when it is first needed."""

    def __init__(self, screens: Screens, test: RatioTest, pair: FittedPair, labels: Integers, family: int = 1) -> None:
        """`labels` are the tree's for this test. Every p-value is multiplied by `family`, as Holm's method does."""
        assert pair.nested.test
        self._screens = screens
        self._pair = pair
        self._labels = labels
        self._family = family
        self._mixture = pair.nested.test.mixture
        self._df = test.df

    def _check(self, name: str, pair: FittedPair) -> Check:
        p = min(self._family * p_value(pair.statistic, self._df, self._mixture), 1.0)
        outcome: Outcome = "holds" if p < SIGNIFICANCE else "explains"
        return Check(name, DESCRIPTIONS.get(name, ""), outcome, p, pair.statistic, converged=pair.converged)

    @cached_property
    def _cleaning(self) -> dict[str, FittedPair]:
        """The classical test after each correction that the screens call for. Each includes those before it."""
        steps: dict[str, Gene | None] = {}
        if self._screens.misaligned:
            steps["misalignment"] = self._screens.masked_gene(self._labels)
        if not self._pair.alternative.objective.model.label_per_branch:  # whose omegas belong to one tree
            steps["recombination"] = self._screens.gene_in_spans(self._labels)
        pairs = {}
        pair = self._pair
        for name, gene in steps.items():
            if gene:
                pair = pairs[name] = refitted(pair, gene)
        return pairs

    @cached_property
    def _cleaned(self) -> FittedPair:
        """The classical test on the corrected data, with free branch lengths."""
        if self._cleaning:
            return list(self._cleaning.values())[-1]
        gene = self._screens.masked_gene(self._labels)
        is_as_fitted = self._pair.null.objective.n_lengths and (self._pair.gene.tree.labels == self._labels).all()
        return self._pair if is_as_fitted else refitted(self._pair, gene)

    @cached_property
    def _wide(self) -> FittedPair:
        return refitted(self._cleaned, wider.widened(self._cleaned.gene))

    def cleaning_checks(self) -> list[Check]:
        return [self._check(name, pair) for name, pair in self._cleaning.items()]

    def wider_check(self) -> Check:
        return self._check("wider model", self._wide)

    def wider_test(self, branch: int | None, grid_size: int | None) -> WiderTest:
        """The record of the test under the wider model. With a `grid_size` it has BEB, if the model does."""
        null, alternative = self._wide.null, self._wide.alternative
        values = alternative.estimate.values
        record = WiderTest(
            null=null.objective.model.name,
            alternative=alternative.objective.model.name,
            statistic=self._wide.statistic,
            p_value=self.wider_check().p_value,
            null_distribution=distribution_name(self._df, self._mixture),
            null_lnL=null.lnL,
            alternative_lnL=max(alternative.lnL, null.lnL),
            estimates={**values, **self._wide.gene.modifiers.derived(values)},
            converged=self._wide.converged,
            branch=branch,
        )
        if not (grid_size and alternative.objective.model.prior):
            return record
        beb = wider.finer_beb(alternative, grid_size)
        return replace(record, p_positive=beb.p_positive, mean_omega=beb.mean_omega, sd_omega=beb.sd_omega)

    def checks_of_each_addition(self) -> list[Check]:
        """The test with each part of the wider model alone, the part that the data most need first."""
        parts = wider.parts_of_wider_model(self._cleaned, self._wide)

        def akaike(name: str) -> float:
            null = parts[name].null
            return len(null.point) - null.lnL

        return [self._check(name, parts[name]) for name in sorted(parts, key=akaike)]

    @cached_property
    def sequence_influence(self) -> Floats:
        return influence.sequence_influence(self._cleaned, len(self._screens.sequences))

    def influence_checks(self) -> Iterator[Check]:
        """The classical test on the corrected data, without each small part that it depends on most."""
        sequences = self._screens.sequences
        for left_out in influence.without_sequences(self._cleaned, self.sequence_influence):
            yield self._without("sequence", left_out, lambda one: explanations.without_sequence(one.sequences[0]))
        # If the test survives the loss of two codons, it would survive that of one.
        for count in (2, 1):
            if without := influence.without_top_codons(self._cleaned, count):
                check = self._without("codons", without, lambda one: explanations.without_codons(one.columns))
                yield check
                if check.outcome == "holds":
                    break
        if without := influence.without_gapped_columns(self._cleaned, len(sequences)):
            yield self._without("gapped columns", without, lambda one: DESCRIPTIONS[one.name])

    def _without(self, name: str, left_out: LeftOut, described: Callable[[Check], str]) -> Check:
        check = replace(
            self._check(name, left_out.pair),
            sequences=tuple(self._screens.sequences[row] for row in left_out.sequences),
            columns=tuple(self._screens.gene.alignment.columns[list(left_out.sites)].tolist()),
        )
        check = replace(check, description=described(check))
        if check.outcome == "explains" and left_out.pair.statistic > _LITTLE_LEFT * self._cleaned.statistic:
            return replace(check, outcome="weakens")
        return check
