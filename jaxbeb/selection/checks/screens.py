"""What is wrong with a gene's data whatever the test: misaligned stretches, and recombination."""

from dataclasses import replace
from functools import cached_property

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Integers
from jaxbeb.selection.checks import misalignment, recombination
from jaxbeb.selection.checks.results import MisalignedStretch, RecordedSpan
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.spans import carried_labels, joined, recorded_spans

# Each span has its own matrix for every branch. With more, one check would need several times the fit's memory.
MOST_BRANCHES_IN_SPANS = 4000


class Screens:
    """Each screen is run once, when a test first needs it."""

    def __init__(self, one_ratio: Optimum, sequences: tuple[str, ...]) -> None:
        """The gene of `one_ratio` has a row for each of the `sequences` or, if the user gave spans, several."""
        self._one_ratio = one_ratio
        self.gene = one_ratio.objective.likelihood.gene
        self.sequences = sequences

    @cached_property
    def _stretches(self) -> list[misalignment.Stretch]:
        return misalignment.find_stretches(self._one_ratio)

    @cached_property
    def _masked(self) -> Alignment:
        return misalignment.masked(self.gene.alignment, self._stretches)

    @cached_property
    def recombination(self) -> recombination.Screen | None:
        """Nothing if the user has given each span its tree."""
        if len(self.gene.alignment.names) > len(self.sequences):
            return None
        return recombination.screen(self._masked, self.gene.tree)

    @property
    def misaligned(self) -> tuple[MisalignedStretch, ...]:
        columns = self.gene.alignment.columns.tolist()
        return tuple(
            MisalignedStretch(
                sequences=tuple(dict.fromkeys(self.sequences[row % len(self.sequences)] for row in one.rows)),
                first=columns[one.first],
                last=columns[one.last],
                kind=one.kind,
                log_odds=one.log_odds,
            )
            for one in self._stretches
        )

    @property
    def span_trees(self) -> tuple[RecordedSpan, ...]:
        return recorded_spans(self.recombination.spans if self.recombination else [], self.gene.alignment)

    @property
    def branches_in_spans(self) -> int:
        return sum(span.tree.n_branches for span in self.recombination.spans) if self.recombination else 0

    def masked_gene(self, labels: Integers) -> Gene:
        """The gene without its misaligned cells, and with these labels on its branches."""
        return replace(self.gene, alignment=self._masked, tree=replace(self.gene.tree, labels=labels))

    def gene_in_spans(self, labels: Integers) -> Gene | None:
        """The same with a tree for each span, if the screen found any and each label is a branch of one of them."""
        if not (self.recombination and self.recombination.spans):
            return None
        if self.branches_in_spans > MOST_BRANCHES_IN_SPANS:
            return None
        labelled = replace(self.gene.tree, labels=labels)
        spans = [span._replace(tree=carried_labels(labelled, span.tree)) for span in self.recombination.spans]
        alignment, tree = joined(self._masked, spans)
        if set(tree.labels.tolist()) != set(labels.tolist()):
            return None
        return replace(self.gene, alignment=alignment, tree=tree)
