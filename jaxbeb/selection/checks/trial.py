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
# Span trees multiply the branches. With more than this, the wider model on them would cost several default runs.
_MOST_BRANCHES_IN_EVERY_CHECK = 500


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
    def _in_spans(self) -> FittedPair | None:
        """The same with a tree for each span, if the screen found any that this test can use."""
        has_own_tree = self._pair.alternative.objective.model.label_per_branch  # its omegas belong to these branches
        gene = None if has_own_tree else self._screens.gene_in_spans(self._labels)
        return refitted(self._masked, gene) if gene else None

    @cached_property
    def _corrected(self) -> FittedPair:
        """The classical test from which the other checks start: with the masks, and with span trees that are small."""
        is_small = self._screens.branches_in_spans <= _MOST_BRANCHES_IN_EVERY_CHECK
        return (self._in_spans if is_small else None) or self._masked

    @cached_property
    def first_wide(self) -> FittedPair:
        """The test under the wider model with its fewest rate classes. It frees any shared parameter that was fixed."""
        return refitted(self._corrected, wider.widened(self._corrected.gene), fixed={}, like=self._like)

    @cached_property
    def _wide(self) -> FittedPair:
        return wider.with_enough_rate_classes(
            self.first_wide, lambda statistic: self._p_value(statistic, self._wider_df) < SIGNIFICANCE
        )

    def checks_of_the_data(self) -> Iterator[Check]:
        """The classical test with the masks, and then with a tree for each span too, if the screens call for them."""
        if self._screens.misaligned:
            yield self._check("misalignment", self._masked, self._df)
        if self._in_spans:
            yield self._check("recombination", self._in_spans, self._df)

    @property
    def skips_spans(self) -> bool:
        """Whether the screen found span trees that this test could not be refitted on."""
        return bool(self._screens.span_trees) and not self._in_spans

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

    def cause_in_wider_model(self) -> tuple[Check, list[Check]]:
        """The part of the wider model that explains a test which fails under it, and any refits that show this."""
        wide = self.wider_check()
        needed = wider.needed_additions(self._pair.gene, self._wide)
        if len(needed) < 2:
            return replace(wide, name=needed[0] if needed else "nucleotide rates"), []
        refits = []
        for name in needed:
            refits.append(self._check(name, wider.with_only(name, self._pair.gene, self._wide), self._wider_df))
            if refits[-1].outcome == "explains":
                return refits[-1], refits
        return wide, refits

    @cached_property
    def sequence_influence(self) -> Floats:
        return influence.sequence_influence(self._corrected, len(self._screens.sequences))

    def influence_checks(self) -> Iterator[Check]:
        """The classical test on the corrected data, without each small part that it depends on most."""
        sequences = self._screens.sequences
        for left_out in influence.without_sequences(self._corrected, self.sequence_influence):
            yield self._without("sequence", left_out, lambda one: explanations.without_sequence(one.sequences[0]))
        # If the test survives the loss of two codons, it would survive that of one.
        for count in (2, 1):
            if without := influence.without_top_codons(self._corrected, count):
                check = self._without("codons", without, lambda one: explanations.without_codons(one.columns))
                yield check
                if check.outcome == "holds":
                    break
        if without := influence.without_gapped_columns(self._corrected, len(sequences)):
            yield self._without("gapped columns", without, lambda one: DESCRIPTIONS[one.name])

    def _without(self, name: str, left_out: LeftOut, described: Callable[[Check], str]) -> Check:
        check = replace(
            self._check(name, left_out.pair, self._df),
            sequences=tuple(self._screens.sequences[row] for row in left_out.sequences),
            columns=tuple(self._screens.gene.alignment.columns[list(left_out.sites)].tolist()),
        )
        check = replace(check, description=described(check))
        lost = self._corrected.statistic - left_out.pair.statistic
        carries_it = lost > max(_NEARLY_ALL * self._corrected.statistic, _MORE_THAN_DIFFUSE)
        # True selection may act on just one or two codons, so they never do more than weaken a verdict.
        if check.outcome == "explains" and (name == "codons" or not carries_it):
            return replace(check, outcome="weakens")
        return check
