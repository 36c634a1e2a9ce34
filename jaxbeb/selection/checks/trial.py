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
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.fit.ratio_tests import distribution_name, p_value
from jaxbeb.selection.results import SIGNIFICANCE, RatioTest

# Any test near its threshold fails without its best few cells, and that only weakens it. They explain it if they carry
# nearly all of the statistic, and more than the best few cells of a diffuse signal do.
_NEARLY_ALL = 0.9
_MORE_THAN_DIFFUSE = 10.0


class Trial:
    """One test's refits, each made when it is first needed."""

    def __init__(
        self, screens: Screens, test: RatioTest, pair: FittedPair, labels: Integers, family: int, like: Optimum | None
    ) -> None:
        """`labels` are the tree's for this test. Every p-value is multiplied by `family`, as Holm's method does.

        `like` is another test's null under the wider model, if there is one, from which this one's starts.
        """
        assert pair.nested.test
        self._screens = screens
        self._pair = pair
        self._labels = labels
        self._family = family
        self._like = like
        self._mixture = pair.nested.test.mixture
        self._df = test.df
        self._wider_df = min(test.df, pair.nested.test.wider_df or test.df)

    def _p_value(self, statistic: float, df: int) -> float:
        return min(self._family * p_value(statistic, df, self._mixture), 1.0)

    def _check(self, name: str, pair: FittedPair, df: int) -> Check:
        p = self._p_value(pair.statistic, df)
        outcome: Outcome = "holds" if p < SIGNIFICANCE else "explains"
        return Check(name, DESCRIPTIONS.get(name, ""), outcome, p, pair.statistic, converged=pair.converged)

    @cached_property
    def _masked(self) -> FittedPair:
        """The classical test without the misaligned cells, and with free branch lengths."""
        is_as_fitted = self._pair.null.objective.n_lengths and (self._pair.gene.tree.labels == self._labels).all()
        if is_as_fitted and not self._screens.misaligned:
            return self._pair
        return refitted(self._pair, self._screens.masked_gene(self._labels))

    @cached_property
    def first_wide(self) -> FittedPair:
        """The test under the wider model, with the masks and the fewest rate classes."""
        return refitted(self._masked, wider.widened(self._masked.gene), like=self._like)

    @cached_property
    def _wide(self) -> FittedPair:
        return wider.with_enough_rate_classes(
            self.first_wide, lambda statistic: self._p_value(statistic, self._wider_df) < SIGNIFICANCE
        )

    def checks_of_the_data(self) -> Iterator[Check]:
        """The classical test with the masks, and then with a tree for each span too, if the screens call for them."""
        if self._screens.misaligned:
            yield self._check("misalignment", self._masked, self._df)
        has_own_tree = self._pair.alternative.objective.model.label_per_branch  # its omegas belong to these branches
        if not has_own_tree and (gene := self._screens.gene_in_spans(self._labels)):
            yield self._check("recombination", refitted(self._masked, gene), self._df)

    def wider_check(self) -> Check:
        return self._check("wider model", self._wide, self._wider_df)

    def wider_test(self, branch: int | None, grid_size: int | None) -> WiderTest:
        """The record of the test under the wider model. With a `grid_size` it has BEB, if the model does."""
        null, alternative = self._wide.null, self._wide.alternative
        values = alternative.estimate.values
        record = WiderTest(
            null=null.objective.model.name,
            alternative=alternative.objective.model.name,
            statistic=self._wide.statistic,
            p_value=self.wider_check().p_value,
            null_distribution=distribution_name(self._wider_df, self._mixture),
            null_lnL=null.lnL,
            alternative_lnL=max(alternative.lnL, null.lnL),
            estimates={**values, **self._wide.gene.modifiers.derived(values)},
            converged=self._wide.converged,
            rate_classes=self._wide.gene.modifiers.rate_classes,
            branch=branch,
        )
        if not (grid_size and alternative.objective.model.prior):
            return record
        beb = wider.finer_beb(alternative, grid_size)
        return replace(record, p_positive=beb.p_positive, mean_omega=beb.mean_omega, sd_omega=beb.sd_omega)

    def checks_of_each_addition(self) -> Iterator[Check]:
        """The test with each part of the wider model alone, until one explains it."""
        for name, pair in wider.with_each_addition(self._pair.gene, self._wide):
            check = self._check(name, pair, self._wider_df)
            yield check
            if check.outcome == "explains":
                break

    @cached_property
    def sequence_influence(self) -> Floats:
        return influence.sequence_influence(self._masked, len(self._screens.sequences))

    def influence_checks(self) -> Iterator[Check]:
        """The classical test with the masks, without each small part that it depends on most."""
        sequences = self._screens.sequences
        for left_out in influence.without_sequences(self._masked, self.sequence_influence):
            yield self._without("sequence", left_out, lambda one: explanations.without_sequence(one.sequences[0]))
        # If the test survives the loss of two codons, it would survive that of one.
        for count in (2, 1):
            if without := influence.without_top_codons(self._masked, count):
                check = self._without("codons", without, lambda one: explanations.without_codons(one.columns))
                yield check
                if check.outcome == "holds":
                    break
        if without := influence.without_gapped_columns(self._masked, len(sequences)):
            yield self._without("gapped columns", without, lambda one: DESCRIPTIONS[one.name])

    def _without(self, name: str, left_out: LeftOut, described: Callable[[Check], str]) -> Check:
        check = replace(
            self._check(name, left_out.pair, self._df),
            sequences=tuple(self._screens.sequences[row] for row in left_out.sequences),
            columns=tuple(self._screens.gene.alignment.columns[list(left_out.sites)].tolist()),
        )
        check = replace(check, description=described(check))
        lost = self._masked.statistic - left_out.pair.statistic
        carries_it = lost > max(_NEARLY_ALL * self._masked.statistic, _MORE_THAN_DIFFUSE)
        # True selection may act on just one or two codons, so they never do more than weaken a verdict.
        if check.outcome == "explains" and (name == "codons" or not carries_it):
            return replace(check, outcome="weakens")
        return check
