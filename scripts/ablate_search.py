"""What does each rule of the search for the best optimum gain? python -m scripts.ablate_search

Fits hard simulated genes with every rule, and again with one rule off at a time. Prints each fit that loses more than
0.01 in lnL, and then for each rule the losses and the work saved. Rules can stand in for each other, so turn off
together (--rules star+restarts) all those that you mean to delete.

Climbs and searches that a rule leaves as they were are recalled from the full run, so a rule costs little time on a
gene where it does not win. Each loss is confirmed by a run that recalls nothing.
"""

# The process is set up before NumPy is imported.
# ruff: noqa: E402

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from unittest.mock import patch

os.environ["JAXBEB_CORES"] = "1"  # the work is counted by one thread

from jaxbeb.runtime.process import claim_process

claim_process()

import numpy as np

from jaxbeb.selection.fit import explorer, fitting, search
from jaxbeb.selection.fit.explorer import Explorer
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.fit.search import Search
from jaxbeb.selection.fit.surrogate import SurrogateTable
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.settings import FitRequest
from tests.reference.simulate import hard_gene, write_gene

MARGIN = 0.01  # in lnL; as in check_optimum
SAME_CANDIDATE = 1e-3  # in lnL; ten times the search's tolerance

# Users ask for a test or for one model. With the whole catalog, each model would have more starts than it has then.
REQUESTS = (
    "M0,M1a,M2a,M7,M8a,M8",
    "A-null,A",
    "M3-2,B",
    "M2a-rel,C",
    "M3,D",
    "branch,free-ratio",
    "M8",
    "B",
    "C",
    "D",
    "M0,M3",
)


def returning(change):
    """Replaces a function by one that applies `change` to its result."""
    return lambda function: lambda *arguments, **keywords: change(function(*arguments, **keywords))


def _only_the_first_without_labels(surrogates_of):
    def fewer(self, likelihood):
        tables = surrogates_of(self, likelihood)
        return tables if likelihood.labels.any() else tables[:1]

    return fewer


# Each rule's patches: (owner, attribute, a function from the attribute to what replaces it).
# tests/selection/fit/test_hard_genes.py has a gene for each rule that has been seen to gain.
RULES = {
    "parsimony-lengths": [(fitting, "starting_lengths", returning(lambda sets: sets[1:]))],
    "file-lengths": [(fitting, "starting_lengths", returning(lambda sets: sets[:1]))],
    "star": [(fitting, "starts_for_a_wrong_tree", returning(lambda sets: []))],
    "root-ends": [(fitting, "root_placements", lambda _: lambda likelihood, lengths: [lengths])],
    "root-ends-in-mixtures": [(explorer, "root_placements", lambda _: lambda likelihood, lengths: [lengths])],
    "restarts": [(fitting, "RESTARTS", lambda _: 0)],
    "related-lengths": [(fitting, "_alike", returning(lambda fits: []))],
    "null-from-alternative": [(Fitter, "_learn_from", lambda _: lambda self, alternative, nested, null: null)],
    "at-least-nested": [(Fitter, "_at_least_nested", lambda _: lambda self, optimum, fitted: optimum)],
    "unrequested-nulls": [(explorer, "catalog", lambda _: dict)],
    "new-class": [(Search, "_with_new_class", lambda _: lambda self, point: [])],
    "rare-first-class": [(Search, "_with_rare_first_class", lambda _: lambda self: [])],
    "drawn-starts": [(search, "DRAWN_STARTS", lambda _: 1)],  # M7 has no other start
    "rivals": [(Search, "candidates", returning(lambda candidates: candidates[:1]))],
    "second-search": [(Search, "rivals", lambda _: lambda *arguments, **keywords: [])],
    "misfit": [(explorer, "MISFIT", lambda _: np.inf)],
    "largest-mean": [(explorer, "_LARGEST_MEAN", lambda _: np.inf)],
    "uncapped-mean": [(Explorer, "_surrogates_of", _only_the_first_without_labels)],
}
# The rules that act within a search, whose result therefore cannot be recalled when they are off.
WITHIN_SEARCH = {"new-class", "rare-first-class", "drawn-starts"}


@contextmanager
def patched(patches):
    with ExitStack() as stack:
        for owner, attribute, replacement in patches:
            stack.enter_context(patch.object(owner, attribute, replacement(getattr(owner, attribute))))
        yield


def without(rules):
    """A context in which these rules are off."""
    return patched(one for rule in rules for one in RULES[rule])


def fingerprint(value):
    """A key that is equal for arguments that lead to the same result, on one gene."""
    match value:
        case np.ndarray():
            return value.tobytes()
        case Mapping():
            return fingerprint(sorted(value.items()))
        case list() | tuple():
            return tuple(map(fingerprint, value))
        case Estimate():
            return fingerprint([value.values, value.lengths])
        case Optimum():
            return fingerprint([value.objective, value.point])
        case Objective():
            return value.model
        case Search():
            return fingerprint(vars(value))
        case SurrogateTable():
            return fingerprint(value.centre)
    return value


class Memory:
    """Recalls the climbs and searches on one gene, and counts the work that they would have taken."""

    def __init__(self):
        self.work = Counter()
        self._results = {}
        self._candidates = defaultdict(list)

    def patches(self, rules):
        """What to patch for a run without these rules."""

        def searches(method):
            method = self._as_first_found(method)
            return self._recalled(method) if WITHIN_SEARCH.isdisjoint(rules) else method

        return [
            (MixtureLikelihood, "value_and_gradient", self._counted("gradients", lambda mixture: 1)),
            (Search, "_by_pattern", self._counted("table points", len)),
            (MixtureLikelihood, "class_log_likelihoods", self._recalled),
            (fitting, "refine", self._recalled),
            (explorer, "refine", self._recalled),
            (Search, "candidates", searches),
            (Search, "rivals", searches),
        ]

    def _counted(self, unit, amount):
        def replacement(method):
            def counted(owner, argument):
                self.work[unit] += amount(argument)
                return method(owner, argument)

            return counted

        return replacement

    def _recalled(self, function):
        def recalled(*arguments, **keywords):
            key = fingerprint([function.__name__, arguments, keywords])
            if key in self._results:
                self.work += self._results[key][1]
            else:
                before = self.work.copy()
                self._results[key] = function(*arguments, **keywords), self.work - before
            return self._results[key][0]

        return recalled

    def _as_first_found(self, method):
        """Other starts reach the same optimum at a slightly different point, from which nothing could be recalled."""

        def first_found(candidate, earlier):
            return next((one for one in earlier if abs(one.lnL - candidate.lnL) < SAME_CANDIDATE), candidate)

        @wraps(method)
        def replacement(searcher, *arguments, **keywords):
            earlier = self._candidates[method.__name__, fingerprint(searcher)]
            found = [first_found(candidate, earlier) for candidate in method(searcher, *arguments, **keywords)]
            earlier += found
            return found

        return replacement


def ablate(request, rule_sets):
    """For each set of rules: the lnL that each model loses without them, and the work with and without them."""
    inputs = read_inputs(request)
    models = inputs.selection.models
    unused = Fitter(Gene(inputs.alignment, inputs.tree))
    for model in models:
        unused.likelihood(model)  # made now, so that every run shares it

    def fit(rules):
        with without(rules):
            return {name: optimum.lnL for name, optimum in unused.forked(unused.labels).fit_all(models).items()}

    memory = Memory()

    def fit_from_memory(rules):
        memory.work.clear()
        with patched(memory.patches(rules)):
            return fit(rules), memory.work.copy()

    full, full_work = fit_from_memory(())
    for rules in rule_sets:
        found, work = fit_from_memory(rules)
        if any(full[name] - found[name] > MARGIN for name in full):
            found = fit(rules)
        yield rules, {name: full[name] - found[name] for name in full}, full_work, work


def requests(options, folder):
    """(a name, what to fit)"""
    if options.gene:
        for models in options.models or REQUESTS:
            yield options.gene[0].name, FitRequest(alignment=options.gene[0], tree=options.gene[1], models=models)
        return
    choices = options.models or REQUESTS
    for seed in range(options.first_seed, options.first_seed + options.genes):
        tree, sequences = hard_gene(seed)
        alignment, newick = write_gene(folder, tree, sequences)
        name = f"gene {seed} ({len(sequences)} x {len(sequences['t1']) // 3})"
        yield name, FitRequest(alignment=alignment, tree=newick, models=choices[seed % len(choices)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=110)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--gene", nargs=2, type=Path, metavar=("ALIGNMENT", "TREE"), help="in place of simulated ones")
    parser.add_argument("--models", nargs="+", help="lists such as M1a,M2a, which the genes take in turn")
    parser.add_argument("--rules", nargs="+", default=list(RULES), help="of " + ", ".join(RULES))
    options = parser.parse_args()
    rule_sets = [tuple(rules.split("+")) for rules in options.rules]
    if unknown := {rule for rules in rule_sets for rule in rules} - RULES.keys():
        parser.error(f"there is no rule {min(unknown)}")

    losses, work_with, work_without = defaultdict(list), defaultdict(Counter), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for name, request in requests(options, Path(folder)):
            for rules, lost, full_work, work in ablate(request, rule_sets):
                worst = max(lost, key=lambda model: abs(lost[model]))
                if abs(lost[worst]) > MARGIN:
                    place = f"{name}, {','.join(lost)}"
                    print(f"{place}: without {'+'.join(rules)}, {worst} loses {lost[worst]:.3f}", flush=True)
                if work != full_work or lost[worst]:
                    losses[rules].append(lost[worst])
                    work_with[rules].update(full_work)
                    work_without[rules].update(work)
    print_table(rule_sets, losses, work_with, work_without)


def print_table(rule_sets, losses, work_with, work_without):
    """The work is summed over the runs that a rule changes."""
    print(
        "\n| Rule off | Runs that it changes | Worse | Better | Most lnL lost | Gradients saved | Table points saved |"
    )
    print("|---|---|---|---|---|---|---|")
    for rules in rule_sets:
        lost = np.array(losses[rules])
        cells = [
            "+".join(rules),
            len(lost),
            (lost > MARGIN).sum(),
            (lost < -MARGIN).sum(),
            f"{lost.max(initial=0):.3f}",
        ]
        for unit in ("gradients", "table points"):
            total = work_with[rules][unit]
            cells.append(f"{total - work_without[rules][unit]} of {total}")
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
