"""Write BEAST 1.10's XML for one of our models, run it, and read its logs.

It needs `apt-get install beast-mcmc libhmsbeagle-java`.
The moves are the mix that samples Dengue-4 best, with the tree's weights grown with the tips, as BEAUti does.
"""

from xml.sax.saxutils import quoteattr

import numpy as np

from scripts.timing import measure

FLAGS = ["-overwrite", "-threads", "0", "-beagle_SSE", "-beagle_double", "-beagle_threading_off"]
ONE_CORE = "-XX:+UseSerialGC -XX:ActiveProcessorCount=1 -Djava.awt.headless=true"
SAMPLES = 2000  # of the posterior, and at each power


def _ref(name, kind="parameter"):
    return f'<{kind} idref="{name}"/>'


def _parameter(tag, name, start):
    return f'<{tag}><parameter id="{name}" value="{start[name]}" lower="0.0"/></{tag}>'


def _prior(name, prior):
    ((family, values),) = prior.items()
    tag = {"lognormal": "logNormalPrior", "exponential": "exponentialPrior"}[family]
    return f'<{tag} {" ".join(f"{key}={quoteattr(str(value))}" for key, value in values.items())} offset="0.0">{_ref(name)}</{tag}>'


def xml(sequences, dates, newick, start, settings, clock, iterations, per_power=0, steps=50):
    """HKY+G4 with fixed frequencies; exponential growth if `start` has a growth_rate. It starts from `newick`."""
    tree, count, grows = _ref("tree", "treeModel"), len(sequences), "growth_rate" in start
    taxa = "".join(
        f'<taxon id={quoteattr(name)}><date value="{date!r}" direction="forwards" units="years"/></taxon>\n'
        for name, date in dates.items()
    )
    rows = "".join(f"<sequence><taxon idref={quoteattr(name)}/>{row}</sequence>\n" for name, row in sequences.items())
    size = _parameter("populationSize", "pop_size", start)
    demography = "exponentialGrowth" if grows else "constantSize"
    rates = f'<strictClockBranchRates id="rates">{_parameter("rate", "clock_rate", start)}</strictClockBranchRates>'
    moves = [
        *(
            f'<scaleOperator scaleFactor="0.75" weight="{6 if name == "clock_rate" else 3}">{_ref(name)}</scaleOperator>'
            for name in start
        ),
        f'<scaleOperator scaleFactor="0.75" weight="4">{_ref("root_height")}</scaleOperator>',
        f'<upDownOperator scaleFactor="0.75" weight="6"><up>{_ref("heights")}{_ref("pop_size")}</up>'
        f"<down>{_ref('clock_rate')}{_ref('growth_rate') * grows}</down></upDownOperator>",
        f'<subtreeLeap size="5.0" weight="{count}">{tree}</subtreeLeap>',
        f'<narrowExchange weight="{count / 2.5}">{tree}</narrowExchange>',
        f'<wideExchange weight="2">{tree}</wideExchange><wilsonBalding weight="2">{tree}</wilsonBalding>',
        f'<uniformOperator weight="{count}">{_ref("inner_heights")}</uniformOperator>',
    ]
    if clock == "ucld":  # rates of mean 1, times the clock rate, so that the SD is the coefficient of variation
        rates = f"""<compoundBranchRateModel id="rates">{rates.replace('"rates"', '"mean"')}
<discretizedBranchRates>{tree}<distribution><logNormalDistributionModel meanInRealSpace="true">
<mean><parameter value="1.0"/></mean>{_parameter("stdev", "ucld_cv", start)}</logNormalDistributionModel></distribution>
<rateCategories><parameter id="categories"/></rateCategories></discretizedBranchRates></compoundBranchRateModel>"""
        moves += [
            f'<swapOperator size="1" weight="{count / 3}" autoOptimize="false">{_ref("categories")}</swapOperator>',
            f'<uniformIntegerOperator weight="{count / 1.5}">{_ref("categories")}</uniformIntegerOperator>',
        ]
    priors = "\n".join(_prior(name, settings["priors"][name]) for name in start)
    frequencies = " ".join(map(str, settings["substitution"]["frequencies"]))
    ladder = f"""<marginalLikelihoodEstimator chainLength="{per_power}" pathSteps="{steps}" pathScheme="betaquantile" alpha="0.3">
<samplers>{_ref("mcmc", "mcmc")}</samplers>
<pathLikelihood id="path"><source>{_ref("joint", "joint")}</source><destination>{_ref("prior", "prior")}</destination></pathLikelihood>
<log logEvery="{max(per_power // SAMPLES, 1)}" fileName="ladder.log">{_ref("path", "pathLikelihood")}</log>
</marginalLikelihoodEstimator>"""
    return f"""<?xml version="1.0" standalone="yes"?>
<beast>
<taxa id="taxa">{taxa}</taxa>
<alignment id="alignment" dataType="nucleotide">{rows}</alignment>
<patterns id="patterns" from="1" strip="false">{_ref("alignment", "alignment")}</patterns>
<newick id="start" usingDates="true">{newick}</newick>
<treeModel id="tree">{_ref("start", "newick")}<rootHeight><parameter id="root_height"/></rootHeight>
<nodeHeights internalNodes="true"><parameter id="inner_heights"/></nodeHeights>
<nodeHeights internalNodes="true" rootNode="true"><parameter id="heights"/></nodeHeights></treeModel>
<{demography} id="demography" units="years">{size}{_parameter("growthRate", "growth_rate", start) if grows else ""}</{demography}>
<coalescentLikelihood id="coalescent"><model>{_ref("demography", demography)}</model>
<populationTree>{tree}</populationTree></coalescentLikelihood>
{rates}
<HKYModel id="hky"><frequencies><frequencyModel dataType="nucleotide"><frequencies><parameter value="{frequencies}"/>
</frequencies></frequencyModel></frequencies>{_parameter("kappa", "kappa", start)}</HKYModel>
<siteModel id="sites"><substitutionModel>{_ref("hky", "HKYModel")}</substitutionModel>
<gammaShape gammaCategories="4"><parameter id="alpha" value="{start["alpha"]}" lower="0.0"/></gammaShape></siteModel>
<treeDataLikelihood id="sequences" useAmbiguities="false"><partition>{_ref("patterns", "patterns")}{_ref("sites", "siteModel")}
</partition>{tree}{_ref("rates", rates[1:].split()[0])}</treeDataLikelihood>
<operators id="moves" optimizationSchedule="default">{chr(10).join(moves)}</operators>
<mcmc id="mcmc" chainLength="{iterations}" autoOptimize="true">
<joint id="joint"><prior id="prior">{priors}{_ref("coalescent", "coalescentLikelihood")}</prior>
<likelihood id="log_likelihood">{_ref("sequences", "treeDataLikelihood")}</likelihood></joint>
{_ref("moves", "operators")}
<log logEvery="{max(iterations // SAMPLES, 1)}" fileName="posterior.log">{_ref("log_likelihood", "likelihood")}
{"".join(map(_ref, ["root_height", *start]))}</log>
</mcmc>
{ladder if per_power else ""}
</beast>
"""


def run(folder, text, seed):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "beast.xml").write_text(text)
    return measure(["beast-mcmc", *FLAGS, "-seed", str(seed), "beast.xml"], folder, JAVA_TOOL_OPTIONS=ONE_CORE)


def read_log(path):
    header, *rows = (line.split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return dict(zip(header, np.array(rows, float).T, strict=True))


def read_ladder(path):
    """The powers, rising, and the log-likelihoods as [powers, 1, samples]."""
    log = read_log(path)
    betas, values = (next(column for name, column in log.items() if name.endswith(end)) for end in (".theta", ".delta"))
    rungs = [values[betas == power] for power in np.unique(betas)]
    return np.unique(betas), np.array([rung[-min(map(len, rungs)) :] for rung in rungs])[:, None]
