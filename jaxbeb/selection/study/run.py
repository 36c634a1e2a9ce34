"""A simulation study, from settings to scores."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.errors import InputError
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.checkpoints import Store, defaults_of
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runner.mapping import Runner, SmallItems
from jaxbeb.runner.replicates import COMPILER_BYTES, study_store
from jaxbeb.runtime.memory import require_address_space, require_memory
from jaxbeb.selection.likelihood.memory import estimated_bytes, gpu_suits
from jaxbeb.selection.models.choice import select_models
from jaxbeb.selection.settings import FitRequest, own_models
from jaxbeb.selection.simulate.design import Design
from jaxbeb.selection.simulate.inputs import read_design
from jaxbeb.selection.study import scoring
from jaxbeb.selection.study.job import FEWEST_FOR_WORKERS, Job
from jaxbeb.selection.study.report import REPORT
from jaxbeb.selection.study.results import Replicate, StudyResults
from jaxbeb.selection.study.settings import StudyRequest

# The settings of `simulate` that the identity has by way of the design. Any other one counts as it is written.
_IN_THE_DESIGN = {
    *("tree", "tips", "tree_length", "foreground", "foreground_clade", "codons", "frequencies", "genetic_code"),
    *("model", "classes", "from_fit", "parameters", "from_prior", "priors"),
}


class _Checked(NamedTuple):
    job: Job
    bytes_each: float
    folder: OutputFolder
    store: Store | None
    notices: list[Notice]


def study(**settings: Any) -> StudyResults:
    """Simulate, fit and score replicates. The keywords are a study's settings, with dicts for `simulate` and `fit`."""
    return run_study(StudyRequest.checked(settings))


def check_study(request: StudyRequest) -> _Checked:
    read = read_design(request.simulate, request.seed)
    design = read.design
    tree = design.tree.unrooted()
    own = {"alignment": "a replicate", "tree": "the tree", "se": "none", "device": request.device}
    fit = FitRequest.checked(dict(request.fit) | own)
    if fit.branch_lengths == "proportional" and not tree.lengths.any():
        raise InputError("fit.branch_lengths: every branch has length 0.", "Give lengths that can be scaled.")
    selection = select_models(fit, tree.labels.tolist())
    job = Job(design, (request.seed,), tree, fit, selection, with_sites=True)
    each = estimated_bytes((len(tree.tips), design.n_codons), tree, selection.models, fit)
    scores = request.replicates * design.n_codons * (64 + 16 * len(selection.models))
    require_memory(each + scores, "The study", "Use fewer replicates, sequences or codons.")
    defaults = defaults_of(request.simulate, "simulate.") | defaults_of(request.fit, "fit.")
    defaults |= {"simulate.own_models": [], "fit.own_models": []}
    defaults["fit.checks"] = request.fit.checks  # a release without checks stored only what every choice of them shares
    store = study_store(request.out, _identity(request, job), defaults)
    folder = OutputFolder(request, "study", read.files, store)
    return _Checked(job, each, folder, store, read.notices + selection.notices)


def _identity(request: StudyRequest, job: Job) -> dict[str, Any]:
    """What decides a replicate: the files' contents rather than their paths, and neither the count nor the scoring."""
    design: Design = job.design
    fit = request.fit.model_dump(mode="json") | {"models": [model.name for model in job.selection.models]}
    mutation = design.mutation_frequencies
    simulate = request.simulate.model_dump(mode="json", exclude=_IN_THE_DESIGN) | {
        "tree": hashlib.sha256(job.design.tree.newick().encode()).hexdigest(),
        "codons": design.n_codons,
        "genetic_code": design.code.number,
        "model": design.model.name,
        "classes": None if design.model.parameters else design.model.rows({}),
        "parameters": dict(design.values),
        "priors": {key: str(prior) for key, prior in design.priors.items()},
        "frequencies": np.round(np.append(design.frequencies, [] if mutation is None else mutation), 12).tolist(),
    }
    simulate["own_models"] = own_models([request.simulate.model])
    fit["own_models"] = own_models(request.fit.models or ())
    parts = {"simulate": simulate, "fit": fit}
    return {"seed": request.seed} | {
        f"{part}.{key}": value for part, own in parts.items() for key, value in own.items()
    }


def run_study(request: StudyRequest, progress: Progress = silent) -> StudyResults:
    job, bytes_each, folder, store, notices = check_study(request)
    n_cells = len(job.tree.tips) * job.design.n_codons
    # Workers elsewhere use the GPUs that they were given.
    suits = bool(request.scheduler or request.batched) or gpu_suits(n_cells, repeated=True)
    with folder:
        with Runner(request, suits, progress, SmallItems(bytes_each + COMPILER_BYTES, FEWEST_FOR_WORKERS)) as runner:
            require_address_space()
            from jaxbeb.selection.study.replicates import fit_replicates

            replicates = fit_replicates(job, request.replicates, request.batched, runner, store, progress)
            made_by = runner.versions()
        results = _scored(replicates, job.design, request, notices, made_by)
        folder.save(results)
    return results


def _scored(
    replicates: Sequence[Replicate],
    design: Design,
    request: StudyRequest,
    notices: list[Notice],
    made_by: dict[str, str],
) -> StudyResults:
    fitted = [one for one in replicates if not one.failure]
    failures = [one for one in replicates if one.failure]
    if not fitted:
        raise InputError(f"No replicate could be fitted: {failures[0].failure}", "Change the settings under `fit`.")
    if failures:
        notices.append(
            Notice(
                "failed-replicates",
                f"{len(failures)} replicates could not be fitted, and were left out: {failures[0].failure}",
                "warning",
            )
        )
    if stopped := sum(not all(fit.converged for fit in one.fits.values()) for one in fitted):
        notices.append(
            Notice(
                "unconverged-fit",
                f"In {stopped} replicates a fit did not converge. They were scored as they were.",
                "warning",
            )
        )
    unjudged = [one for one in fitted if one.verdicts is None and any(test.of_selection for test in one.tests)]
    if unjudged and request.fit.checks != "none":
        notices.append(
            Notice(
                "no-verdicts",
                f"{len(unjudged)} of the {len(fitted)} replicates are from a release that had no checks, and are left "
                "out of the verdicts' scores. To fit them again, delete the folder replicates.",
            )
        )
    return StudyResults(
        schema=1,
        analysis="study",
        versions=made_by,
        settings=request.recorded(),
        tree=design.tree.newick(),
        codons=design.n_codons,
        replicates=len(fitted),
        tests=scoring.score_tests(fitted, request.alpha),
        sites=scoring.score_sites(fitted, request.cutoff, request.alpha),
        curves=scoring.score_curves(fitted),
        estimates=scoring.score_estimates(fitted, design.model),
        notices=tuple(notices),
        verdicts=scoring.score_verdicts(fitted) or None,
    )


STUDY = Analysis(StudyRequest, check_study, run_study, REPORT, resumes=lambda request: True)
