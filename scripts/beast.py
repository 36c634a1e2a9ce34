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
_PRIOR_ELEMENTS = {  # for each of our families, BEAST's element and its attributes in the order of our values
    "lognormal": '<logNormalPrior mu="{}" sigma="{}" offset="0.0">{parameter}</logNormalPrior>',
    "exponential": '<exponentialPrior mean="{}" offset="0.0">{parameter}</exponentialPrior>',
    "gamma": '<gammaPrior shape="{}" scale="{}" offset="0.0">{parameter}</gammaPrior>',
    "uniform": '<uniformPrior lower="{}" upper="{}">{parameter}</uniformPrior>',
    "beta": '<betaPrior shape="{}" shapeB="{}">{parameter}</betaPrior>',
}


def ref(name, kind="parameter"):
    return f'<{kind} idref="{name}"/>'


def _parameter(tag, name, start):
    return f'<{tag}><parameter id="{name}" value="{start[name]}" lower="0.0"/></{tag}>'


def prior_element(name, prior):
    """From a prior as a setting, as in {"lognormal": {"mu": 1, "sigma": 2}}."""
    ((family, values),) = prior.items()
    return _PRIOR_ELEMENTS[family].format(*values.values(), parameter=ref(name))


def taxon_elements(dates):
    return "".join(
        f'<taxon id={quoteattr(name)}><date value="{date!r}" direction="forwards" units="years"/></taxon>\n'
        for name, date in dates.items()
    )


def sequence_elements(sequences):
    return "".join(f"<sequence><taxon idref={quoteattr(name)}/>{row}</sequence>\n" for name, row in sequences.items())


def xml(sequences, dates, newick, start, settings, clock, iterations, per_power=0, steps=50):
    """HKY+G4 with fixed frequencies; exponential growth if `start` has a growth_rate. It starts from `newick`."""
    tree = ref("tree", "treeModel")
    count = len(sequences)
    grows = "growth_rate" in start
    size = _parameter("populationSize", "pop_size", start)
    demography = "exponentialGrowth" if grows else "constantSize"
    rates = f'<strictClockBranchRates id="rates">{_parameter("rate", "clock_rate", start)}</strictClockBranchRates>'
    moves = [
        *(
            f'<scaleOperator scaleFactor="0.75" weight="{6 if name == "clock_rate" else 3}">{ref(name)}</scaleOperator>'
            for name in start
        ),
        f'<scaleOperator scaleFactor="0.75" weight="4">{ref("root_height")}</scaleOperator>',
        f'<upDownOperator scaleFactor="0.75" weight="6"><up>{ref("heights")}{ref("pop_size")}</up>'
        f"<down>{ref('clock_rate')}{ref('growth_rate') if grows else ''}</down></upDownOperator>",
        f'<subtreeLeap size="5.0" weight="{count}">{tree}</subtreeLeap>',
        f'<narrowExchange weight="{count / 2.5}">{tree}</narrowExchange>',
        f'<wideExchange weight="2">{tree}</wideExchange><wilsonBalding weight="2">{tree}</wilsonBalding>',
        f'<uniformOperator weight="{count}">{ref("inner_heights")}</uniformOperator>',
    ]
    if clock == "ucld":  # rates of mean 1, times the clock rate, so that the SD is the coefficient of variation
        rates = f"""<compoundBranchRateModel id="rates">{rates.replace('"rates"', '"mean"')}
<discretizedBranchRates>{tree}<distribution><logNormalDistributionModel meanInRealSpace="true">
<mean><parameter value="1.0"/></mean>{_parameter("stdev", "ucld_cv", start)}</logNormalDistributionModel></distribution>
<rateCategories><parameter id="categories"/></rateCategories></discretizedBranchRates></compoundBranchRateModel>"""
        moves += [
            f'<swapOperator size="1" weight="{count / 3}" autoOptimize="false">{ref("categories")}</swapOperator>',
            f'<uniformIntegerOperator weight="{count / 1.5}">{ref("categories")}</uniformIntegerOperator>',
        ]
    priors = "\n".join(prior_element(name, settings["priors"][name]) for name in start)
    frequencies = " ".join(map(str, settings["substitution"]["frequencies"]))
    ladder = f"""<marginalLikelihoodEstimator chainLength="{per_power}" pathSteps="{steps}" pathScheme="betaquantile" alpha="0.3">
<samplers>{ref("mcmc", "mcmc")}</samplers>
<pathLikelihood id="path"><source>{ref("joint", "joint")}</source><destination>{ref("prior", "prior")}</destination></pathLikelihood>
<log logEvery="{max(per_power // SAMPLES, 1)}" fileName="ladder.log">{ref("path", "pathLikelihood")}</log>
</marginalLikelihoodEstimator>"""
    return f"""<?xml version="1.0" standalone="yes"?>
<beast>
<taxa id="taxa">{taxon_elements(dates)}</taxa>
<alignment id="alignment" dataType="nucleotide">{sequence_elements(sequences)}</alignment>
<patterns id="patterns" from="1" strip="false">{ref("alignment", "alignment")}</patterns>
<newick id="start" usingDates="true">{newick}</newick>
<treeModel id="tree">{ref("start", "newick")}<rootHeight><parameter id="root_height"/></rootHeight>
<nodeHeights internalNodes="true"><parameter id="inner_heights"/></nodeHeights>
<nodeHeights internalNodes="true" rootNode="true"><parameter id="heights"/></nodeHeights></treeModel>
<{demography} id="demography" units="years">{size}{_parameter("growthRate", "growth_rate", start) if grows else ""}</{demography}>
<coalescentLikelihood id="coalescent"><model>{ref("demography", demography)}</model>
<populationTree>{tree}</populationTree></coalescentLikelihood>
{rates}
<HKYModel id="hky"><frequencies><frequencyModel dataType="nucleotide"><frequencies><parameter value="{frequencies}"/>
</frequencies></frequencyModel></frequencies>{_parameter("kappa", "kappa", start)}</HKYModel>
<siteModel id="sites"><substitutionModel>{ref("hky", "HKYModel")}</substitutionModel>
<gammaShape gammaCategories="4"><parameter id="alpha" value="{start["alpha"]}" lower="0.0"/></gammaShape></siteModel>
<treeDataLikelihood id="sequences" useAmbiguities="false"><partition>{ref("patterns", "patterns")}{ref("sites", "siteModel")}
</partition>{tree}{ref("rates", rates[1:].split()[0])}</treeDataLikelihood>
<operators id="moves" optimizationSchedule="default">{chr(10).join(moves)}</operators>
<mcmc id="mcmc" chainLength="{iterations}" autoOptimize="true">
<joint id="joint"><prior id="prior">{priors}{ref("coalescent", "coalescentLikelihood")}</prior>
<likelihood id="log_likelihood">{ref("sequences", "treeDataLikelihood")}</likelihood></joint>
{ref("moves", "operators")}
<log logEvery="{max(iterations // SAMPLES, 1)}" fileName="posterior.log">{ref("log_likelihood", "likelihood")}
{"".join(map(ref, ["root_height", *start]))}</log>
</mcmc>
{ladder if per_power else ""}
</beast>
"""


def run(folder, text, seed):
    """Run BEAST on this XML, on one core, and return its usage."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "beast.xml").write_text(text)
    return measure(["beast-mcmc", *FLAGS, "-seed", str(seed), "beast.xml"], folder, JAVA_TOOL_OPTIONS=ONE_CORE)


def read_log(path):
    """A trace log's columns by name."""
    header, *rows = (line.split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return dict(zip(header, np.array(rows, float).T, strict=True))


def read_ladder(path):
    """The powers, rising, and the log-likelihoods as [powers, 1, samples]."""
    log = read_log(path)
    betas, values = (next(column for name, column in log.items() if name.endswith(end)) for end in (".theta", ".delta"))
    rungs = [values[betas == power] for power in np.unique(betas)]
    return np.unique(betas), np.array([rung[-min(map(len, rungs)) :] for rung in rungs])[:, None]
