"""Record BEAST 1.10's log-likelihoods and log priors at fixed states: python -m scripts.record_beast

It simulates two small alignments, and writes them with BEAST's answers to tests/reference/beast-1.10.json, which
tests/dating/model/test_beast.py reads. It needs `apt-get install beast-mcmc libhmsbeagle-java`.
"""

import json
import math
import re
import tempfile
from itertools import cycle, product
from pathlib import Path

import dendropy
import numpy as np

from jaxbeb.core.tree import Tree
from jaxbeb.dating.model.parameters import CLOCKS, COALESCENTS, GTR_RATES, NUCLEOTIDES, parameters_of
from jaxbeb.dating.model.priors import read_prior
from jaxbeb.dating.simulate.genealogy import simulate_dated
from jaxbeb.dating.simulate.settings import DatedSimulation
from scripts import beast
from scripts.beast import ref

RECORD = Path(__file__).parents[1] / "tests/reference/beast-1.10.json"
TIPS = 10
FREQUENCIES = [0.34, 0.17, 0.22, 0.27]
GROUP_SIZES = [2, 4, 3]  # of a skyline's TIPS - 1 coalescences
# Each parameter's prior, and the value about which the cases scatter. These are the families that BEAST normalises.
PARAMETERS = {
    "clock_rate": ("lognormal(-6, 1.5)", 0.003),
    "ucld_sigma": ("exponential(0.4)", 0.6),
    "ucld_cv": ("gamma(2, 0.3)", 0.7),
    "kappa": ("lognormal(1, 1.25)", 5.0),
    "rate_ac": ("gamma(0.8, 0.5)", 0.15),
    "rate_ag": ("gamma(2, 0.7)", 1.4),
    "rate_at": ("lognormal(-1, 1)", 0.3),
    "rate_cg": ("exponential(0.25)", 0.07),
    "rate_gt": ("uniform(0, 3)", 0.5),
    "alpha": ("exponential(0.5)", 0.4),
    "p_invariant": ("beta(2, 3)", 0.3),
    "pop_size": ("lognormal(3, 2)", 25.0),
    "growth_rate": ("exponential(0.1)", 0.06),
    "ancestral_proportion": ("uniform(0.01, 0.9)", 0.2),
    "t50": ("gamma(2, 10)", 15.0),
}
_DEMOGRAPHIC_ELEMENTS = {
    "constant": "constantSize",
    "exponential": "exponentialGrowth",
    "expansion": "expansion",
    "logistic": "logisticGrowth",
}
_PARAMETER_ELEMENTS = {
    "pop_size": "populationSize",
    "growth_rate": "growthRate",
    "ancestral_proportion": "ancestralPopulationProportion",
    "t50": "t50",
    "kappa": "kappa",
    **{name: f"rate{name[-2:].upper()}" for name in GTR_RATES},
}


def simulated(name, sites, unclear, rng):
    """An alignment and its true tree. Each character of `unclear` replaces three bases."""
    truth = {key: PARAMETERS[key][1] for key in ("clock_rate", "kappa", "alpha", "pop_size")}
    design = {"tips": TIPS, "period": [1991, 2009], "sites": sites, "parameters": truth}
    made = simulate_dated(DatedSimulation.checked(design | {"substitution": {"frequencies": FREQUENCIES}}), rng)
    letters = np.array(list(NUCLEOTIDES))[made.bases]
    letters.flat[rng.choice(letters.size, 3 * len(unclear), replace=False)] = list(3 * unclear)
    names = [f"{name}{tip}" for tip in range(TIPS)]
    return {
        "sequences": dict(zip(names, map("".join, letters), strict=True)),
        "dates": dict(zip(names, made.dates.tolist(), strict=True)),
        "parents": made.genealogy.parents.tolist(),
        "heights": made.genealogy.heights.round(3).tolist(),
    }


def new_case(alignment, clock, coalescent, substitution, frequencies, rng, spread="ucld_sigma", **settings):
    """The settings of `jaxbeb evidence` for one model, and a state's parameters under it."""
    model, *extras = substitution.split("+")
    names = parameters_of(clock, coalescent, model, *(f"+{extra[0]}" for extra in extras))
    names = [spread if name == "ucld_sigma" else name for name in names]
    values = {name: float(f"{PARAMETERS[name][1] * rng.uniform(0.5, 1.5):.3g}") for name in names}
    if coalescent == "skyline":
        values |= {f"pop_size_{group}": round(rng.uniform(5, 60), 1) for group in range(2, len(GROUP_SIZES) + 1)}
    settings |= {
        "clock": clock,
        "coalescent": coalescent,
        "substitution": {
            "model": model,
            "gamma_categories": 4 if "G4" in extras else 1,
            "invariant_sites": "I" in extras,
            "frequencies": frequencies,
        },
    }
    return {
        "name": f"{clock} {coalescent} {substitution}",
        "alignment": alignment,
        "settings": settings,
        "values": values,
    }


def cases(rng):
    """Every clock with every coalescent, with the substitution options in turn; and then some special cases.

    The tests compile a sampler for each alignment and number of rate categories, so the gene always has gamma rates
    and the genome never has. Only the genome has empirical frequencies, since BEAST counts ambiguous bases in them.
    """
    substitutions = cycle(["HKY+G4", "GTR+G4", "HKY+G4+I", "GTR+G4+I"])
    frequencies = cycle([FREQUENCIES, "equal", "estimated"])
    for clock, coalescent in product(CLOCKS, COALESCENTS):
        yield new_case("gene", clock, coalescent, next(substitutions), next(frequencies), rng)
    plain = "gene", "strict", "constant", "HKY+G4", FREQUENCIES, rng
    yield new_case(*plain, use_ambiguities=True) | {"name": "ambiguities"}
    yield new_case(*plain, use_dates=False) | {"name": "no dates"}
    extreme = new_case(*plain)
    yield extreme | {"name": "small alpha", "values": extreme["values"] | {"alpha": 0.02}}
    yield new_case("gene", "ucld", "constant", "HKY+G4", FREQUENCIES, rng, spread="ucld_cv") | {"name": "ucld_cv"}
    for substitution, clock in zip(["HKY", "GTR", "HKY+I", "GTR+I"], cycle(CLOCKS), strict=False):
        constant_sites = [30_000, 15_000, 20_000, 25_000]
        case = new_case("genome", clock, "constant", substitution, "empirical", rng, constant_sites=constant_sites)
        case["values"]["clock_rate"] /= 128  # so few of its sites vary
        yield case


class CaseElements:
    """The XML of one case. Every id starts with its prefix, so that one run of BEAST serves all the cases."""

    def __init__(self, prefix, case, alignment):
        self.prefix = prefix
        self.settings = case["settings"]
        self.values = case["values"]
        self.alignment = alignment
        self.tree = ref(f"{prefix}tree", "treeModel")

    def _parameter(self, name):
        return ref(self.prefix + name)

    def _wrapped(self, names):
        return "".join(
            f"<{_PARAMETER_ELEMENTS[name]}>{self._parameter(name)}</{_PARAMETER_ELEMENTS[name]}>" for name in names
        )

    def data(self):
        prefix = self.prefix
        heights = np.array(self.alignment["heights"])
        parents = np.array(self.alignment["parents"])
        dates = list(self.alignment["dates"].values())
        if not self.settings.get("use_dates", True):
            heights[:TIPS] = 0
            dates = [max(dates)] * TIPS
        names = [f"{prefix}{tip}" for tip in range(TIPS)]
        newick = Tree.from_parents(parents, names + [""] * (TIPS - 1), heights[parents] - heights).newick()
        rows = dict(zip(names, self.alignment["sequences"].values(), strict=True))
        alignment = ref(f"{prefix}alignment", "alignment")
        constant = ""
        if counts := self.settings.get("constant_sites"):
            constant = f"<constantPatterns>{alignment}<counts>{_numbers(*counts)}</counts></constantPatterns>"
        return f"""<taxa id="{prefix}taxa">{beast.taxon_elements(dict(zip(names, dates, strict=True)))}</taxa>
<alignment id="{prefix}alignment" dataType="nucleotide">{beast.sequence_elements(rows)}</alignment>
<mergePatterns id="{prefix}patterns"><patterns from="1" strip="false">{alignment}</patterns>{constant}</mergePatterns>
<treeModel id="{prefix}tree"><newick usingDates="true">{newick}</newick>
<rootHeight><parameter id="{prefix}root"/></rootHeight>
<nodeHeights internalNodes="true"><parameter id="{prefix}heights"/></nodeHeights></treeModel>
{"".join(f'<parameter id="{prefix}{name}" value="{value!r}"/>' for name, value in self.values.items())}"""

    def clock(self, rng):
        mean = f"<mean>{self._parameter('clock_rate')}</mean>"
        if self.settings["clock"] == "strict":
            rate = f"<rate>{self._parameter('clock_rate')}</rate>"
            return f'<strictClockBranchRates id="{self.prefix}rates">{rate}</strictClockBranchRates>'
        if self.settings["clock"] == "uced":
            density = f"<exponentialDistributionModel>{mean}</exponentialDistributionModel>"
        elif "ucld_cv" in self.values:
            stdev = f"<stdev>{_numbers(self.values['ucld_cv'] * self.values['clock_rate'])}</stdev>"
            density = f'<logNormalDistributionModel meanInRealSpace="true">{mean}{stdev}</logNormalDistributionModel>'
        else:
            mu = math.log(self.values["clock_rate"]) - self.values["ucld_sigma"] ** 2 / 2
            both = f"<mean>{_numbers(mu)}</mean><stdev>{self._parameter('ucld_sigma')}</stdev>"
            density = f'<logNormalDistributionModel meanInRealSpace="false">{both}</logNormalDistributionModel>'
        categories = _numbers(*rng.integers(2 * TIPS - 2, size=2 * TIPS - 2).tolist())
        return f"""<discretizedBranchRates id="{self.prefix}rates" keepRates="true" randomizeRates="false">{self.tree}
<distribution>{density}</distribution><rateCategories>{categories}</rateCategories></discretizedBranchRates>"""

    def likelihood(self):
        prefix = self.prefix
        substitution = self.settings["substitution"]
        patterns = ref(f"{prefix}patterns", "patterns")
        if substitution["frequencies"] == "empirical":
            frequencies = f'{patterns}<frequencies><parameter dimension="4"/></frequencies>'
        else:
            numbers = " ".join(map(str, [0.25] * 4 if substitution["frequencies"] == "equal" else FREQUENCIES))
            frequencies = f'<frequencies><parameter id="{prefix}frequencies" value="{numbers}"/></frequencies>'
        element = {"HKY": "HKYModel", "GTR": "gtrModel"}[substitution["model"]]
        site_rates = ""
        if "alpha" in self.values:
            categories = substitution["gamma_categories"]
            site_rates += f'<gammaShape gammaCategories="{categories}">{self._parameter("alpha")}</gammaShape>'
        if "p_invariant" in self.values:
            site_rates += f"<proportionInvariant>{self._parameter('p_invariant')}</proportionInvariant>"
        uses_ambiguities = json.dumps(self.settings.get("use_ambiguities", False))
        return f"""<siteModel id="{prefix}sites"><substitutionModel><{element}>
<frequencies><frequencyModel dataType="nucleotide">{frequencies}</frequencyModel></frequencies>
{self._wrapped(parameters_of(substitution["model"]))}</{element}></substitutionModel>{site_rates}</siteModel>
<treeDataLikelihood id="{prefix}log_likelihood" useAmbiguities="{uses_ambiguities}">
<partition>{patterns}{ref(f"{prefix}sites", "siteModel")}</partition>
{self.tree}{ref(f"{prefix}rates", "branchRates")}</treeDataLikelihood>"""

    def prior(self):
        prefix = self.prefix
        kind = self.settings["coalescent"]
        tree = f"<populationTree>{self.tree}</populationTree>"
        terms = [
            beast.prior_element(prefix + name, read_prior(name, PARAMETERS[name][0]).as_setting())
            for name in self.values
            if name in PARAMETERS
        ]
        if kind == "skyline":
            sizes = " ".join(repr(value) for name, value in self.values.items() if name.startswith("pop_size"))
            terms.append(f"""<generalizedSkyLineLikelihood id="{prefix}log_coalescent" linear="false">
<populationSizes><parameter id="{prefix}sizes" value="{sizes}" lower="0.0"/></populationSizes>
<groupSizes>{_numbers(*GROUP_SIZES)}</groupSizes>{tree}</generalizedSkyLineLikelihood>
<exponentialMarkovLikelihood jeffreys="false"><chainParameter>{self._parameter("sizes")}</chainParameter>
</exponentialMarkovLikelihood>""")
        else:
            element = _DEMOGRAPHIC_ELEMENTS[kind]
            curve = f'<model><{element} units="years">{self._wrapped(parameters_of(kind))}</{element}></model>'
            terms.append(f'<coalescentLikelihood id="{prefix}log_coalescent">{curve}{tree}</coalescentLikelihood>')
        if self.settings["clock"] != "strict":
            terms.append(ref(f"{prefix}rates", "discretizedBranchRates"))
        if self.settings["substitution"]["frequencies"] == "estimated":
            terms.append(f'<dirichletPrior alpha="1.0" sumsTo="1.0">{self._parameter("frequencies")}</dirichletPrior>')
        return f'<prior id="{prefix}log_prior">{"".join(terms)}</prior>'

    def logs(self):
        """Those of the first state, before any move."""
        prefix = self.prefix
        columns = "".join(
            ref(prefix + name, "likelihood") for name in ("log_likelihood", "log_prior", "log_coalescent")
        )
        rates = f'<trait name="rate" tag="rate">{ref(f"{prefix}rates", "branchRates")}</trait>'
        return f"""<log logEvery="1" fileName="{prefix}log">{columns}</log>
<logTree logEvery="1" nexusFormat="true" fileName="{prefix}trees">{self.tree}{rates}</logTree>"""


def _numbers(*values):
    return f'<parameter value="{" ".join(map(repr, values))}"/>'


def document(elements, rng):
    """A chain of one step, which moves a parameter that no case has."""
    models = "\n".join(part for one in elements for part in (one.data(), one.clock(rng), one.likelihood(), one.prior()))
    return f"""<?xml version="1.0" standalone="yes"?>
<beast>
{models}
<parameter id="idle" value="1.0" lower="0.0"/>
<operators id="moves"><scaleOperator scaleFactor="0.75" weight="1">{ref("idle")}</scaleOperator></operators>
<mcmc id="mcmc" chainLength="1">
<joint><prior>{beast.prior_element("idle", {"exponential": {"mean": 1.0}})}</prior></joint>{ref("moves", "operators")}
{"".join(one.logs() for one in elements)}
</mcmc>
</beast>
"""


def branch_rates(path, prefix, parents):
    """The rate that BEAST gave the branch above each of our nodes but the root, which is the last."""
    tree = dendropy.Tree.get(path=path, schema="nexus", preserve_underscores=True, extract_comment_metadata=True)
    numbers = {}
    for node in tree.postorder_node_iter():
        is_tip = node.is_leaf()
        numbers[node] = (
            int(node.taxon.label.removeprefix(prefix)) if is_tip else parents[numbers[node.child_nodes()[0]]]
        )
    return [float(node.annotations.get_value("rate")) for node in sorted(numbers, key=numbers.get)[:-1]]


def main():
    rng = np.random.default_rng(1)
    alignments = {"gene": simulated("gene", 300, "RYKMSWBV-N", rng), "genome": simulated("genome", 150, "-N", rng)}
    recorded = list(cases(rng))
    elements = [CaseElements(f"c{index}.", case, alignments[case["alignment"]]) for index, case in enumerate(recorded)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        beast.run(folder, document(elements, rng), 1)
        for case, one in zip(recorded, elements, strict=True):
            log = beast.read_log(folder / f"{one.prefix}log")
            case["beast"] = {name.removeprefix(one.prefix): log[name][0] for name in log if name != "state"}
            if case["settings"]["clock"] != "strict":
                rates = branch_rates(folder / f"{one.prefix}trees", one.prefix, one.alignment["parents"])
                case["branch_rates"] = [float(f"{rate:.4g}") for rate in rates]  # enough to tell their categories
        version = re.search(r"BEAST v\S+", (folder / "c0.log").read_text())[0]
    header = {
        "program": version,
        "priors": {name: prior for name, (prior, _) in PARAMETERS.items()},
        "estimated_frequencies": FREQUENCIES,
        "group_sizes": GROUP_SIZES,
        "alignments": alignments,
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in header.items()]
    lines.append('"cases": [\n' + ",\n".join(map(json.dumps, recorded)) + "\n]")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
