"""Read and check what a simulation names. No JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import CODON_BASES, GeneticCode, find_genetic_code
from jaxbeb.core.input_paths import is_newick
from jaxbeb.core.limits import MAX_SEQUENCES
from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree, random_tree
from jaxbeb.errors import InputError
from jaxbeb.io.text import Source, read_source
from jaxbeb.io.tree import read_tree_alone
from jaxbeb.output.storage import RESULTS_FILE, load_results
from jaxbeb.selection.foreground import mark_foreground
from jaxbeb.selection.inputs import require_lengths
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.checks import check_model, check_priors
from jaxbeb.selection.models.choice import check_labels, check_values
from jaxbeb.selection.models.frequencies import corrected_for_stops
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import Modifiers, option_for, site_rate_values
from jaxbeb.selection.models.parameters import LONGEST_BRANCH, Positive
from jaxbeb.selection.models.priors import Prior, parse_prior
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.settings import name_of
from jaxbeb.selection.simulate.design import Design, default_priors, design_of_fit, table_model
from jaxbeb.selection.simulate.settings import Simulation

DEFAULT_CODONS = 300
DEFAULT_KAPPA = 2.0
DEFAULT_BRANCH = 0.1  # the mean length in a random tree
_MOST_NAMES = 30  # in a message; free-ratio has an omega for each branch


@dataclass(frozen=True)
class ReadDesign:
    design: Design
    files: list[Path]
    notices: list[Notice]


def read_design(settings: Simulation, seed: int) -> ReadDesign:
    """`seed` draws the tree, if that is random."""
    fitted, estimates = _read_fit(settings) if settings.from_fit else (None, {})
    source, tree = _read_tree(settings, fitted, seed)
    code = find_genetic_code(settings.genetic_code or (fitted.code.number if fitted else 1))
    if fitted and code != fitted.code and not settings.frequencies:
        raise InputError("genetic_code differs from the fit's.", "Leave it out, or give frequencies too.")
    model = _model(settings, fitted, tree)
    if fitted and model.label_per_branch and tree.parents.tolist() != fitted.tree.parents.tolist():
        raise InputError(f"The omegas of {model.name} belong to the fitted tree's branches.", "Give no other tree.")
    check_labels(str(source.path), model, tree.labels.tolist())
    modifiers = _modifiers(settings, fitted)
    if fitted and modifiers.rate_classes != fitted.modifiers.rate_classes:  # its classes are not these
        estimates = {name: value for name, value in estimates.items() if name not in modifiers.site_rate_names}
    values, priors = _parameters(settings, model, modifiers, estimates)
    design = Design(tree, settings.codons or DEFAULT_CODONS, code, model, values, *_frequencies(settings, code))
    if fitted:
        design = replace(design, n_codons=settings.codons or fitted.n_codons)
    if fitted and not settings.frequencies:
        design = replace(fitted, tree=tree, n_codons=design.n_codons, model=model, values=values)
    files = [source.path] if source.sha256 else []
    files += [settings.from_fit, settings.from_fit / RESULTS_FILE] if settings.from_fit else []
    notices = []
    if tree.labels.any() and model.n_labels == 1:
        notices.append(Notice("labels-unused", f"The tree has labels, but {model.name} is the same on every branch."))
    return ReadDesign(replace(design, priors=priors, modifiers=modifiers), files, notices)


def _read_fit(settings: Simulation) -> tuple[Design, dict[str, float]]:
    path = settings.from_fit
    results = load_results(path or "")
    if not isinstance(results, FitResults) or not results.fits:
        raise InputError(f"{path}: holds no fitted model.", "Give the output folder of `jaxbeb fit`.")
    if getattr(results, "spans", None):
        raise InputError(
            f"{path}: each span of this fit has its own tree, and a simulation takes one tree.",
            "Fit the gene with one tree, or give a model, its parameters and a tree in place of from_fit.",
        )
    names = list(results.fits)
    name = name_of(settings.model) if settings.model else names[0] if len(names) == 1 or settings.classes else None
    if name not in results.fits:
        raise InputError(
            f"{path}: has {'no fit of ' + name if name else 'several fits'}.",
            f"Give one of {', '.join(names)} as the model.",
        )
    fit, codon_freq = results.fits[name], results.settings["codon_freq"]
    if fit.mutation_frequencies is None and ("MG" in codon_freq or "MutSel" in codon_freq):
        raise InputError(f"{path}: lacks the mutation frequencies of {codon_freq}.", "Fit it again with this release.")
    tree = read_tree_alone(Source(Path(path or ""), fit.tree, ""))
    code = find_genetic_code(results.settings["genetic_code"])
    estimates = {key: parameter.estimate for key, parameter in fit.parameters.items()}
    modifiers = _as_set(Modifiers(), results.settings)
    return design_of_fit(name, fit, tree, len(results.sites.column), code, codon_freq, modifiers), estimates


def _as_set(modifiers: Modifiers, settings: Mapping[str, Any]) -> Modifiers:
    """The modifiers, changed as far as these settings have a value for them. Older results have none."""
    given = {field.name: settings.get(field.name) for field in fields(Modifiers)}
    return replace(modifiers, **{name: value for name, value in given.items() if value is not None})


def _modifiers(settings: Simulation, fitted: Design | None) -> Modifiers:
    modifiers = _as_set(fitted.modifiers if fitted else Modifiers(), dict(settings))
    return replace(modifiers, rate_classes=len(settings.site_rates)) if settings.site_rates else modifiers


def _read_tree(settings: Simulation, fitted: Design | None, seed: int) -> tuple[Source, Tree]:
    source = Source(Path("tree"), settings.tree or "", "")
    if settings.tree:
        source = source if is_newick(settings.tree) else read_source(Path(settings.tree))
        tree = read_tree_alone(source)
    elif fitted and not settings.tips:
        tree = fitted.tree
    else:
        tree = random_tree(settings.tips or 2, DEFAULT_BRANCH, np.random.default_rng([seed, 0, 0, 1]))
    if not 2 <= len(tree.tips) <= MAX_SEQUENCES:
        raise source.error(f"has {len(tree.tips):,} tips.", f"Give 2 to {MAX_SEQUENCES:,}.")
    if settings.foreground or settings.foreground_clade:
        tree = mark_foreground(source, tree, settings.foreground, settings.foreground_clade).unrooted(False)
    tree = tree.without_single_children()
    if settings.tree_length and np.isnan(tree.lengths).all():
        tree = replace(tree, lengths=np.ones(tree.n_branches))
    require_lengths(source, tree, "Unless tree_length makes them all equal, a simulation", bool(settings.tree_length))
    if settings.tree_length:
        tree = replace(tree, lengths=tree.lengths * settings.tree_length / tree.lengths.sum())
    if tree.lengths.max() > LONGEST_BRANCH * (1 + 1e-9):
        raise source.error(
            f"a branch is {tree.lengths.max():g} long, past the limit of {LONGEST_BRANCH:g} substitutions per codon.",
            "Scale the tree with tree_length.",
        )
    return source, tree


def _model(settings: Simulation, fitted: Design | None, tree: Tree) -> CodonModel:
    if settings.classes:
        return table_model("the table of classes", {str(index): row for index, row in enumerate(settings.classes)})
    chosen, known = settings.model or (fitted.model.name if fitted else ""), catalog(tuple(tree.labels.tolist()))
    if fitted and isinstance(chosen, str) and chosen not in known:  # a user's own, of which only the classes are stored
        return fitted.model
    model = known[chosen] if isinstance(chosen, str) else chosen
    check_model(model)
    return model


def _parameters(
    settings: Simulation, model: CodonModel, modifiers: Modifiers, estimates: Mapping[str, float]
) -> tuple[dict[str, float], dict[str, Prior]]:
    """The values that every replicate has, and the priors from which it draws the others."""
    shared = modifiers.parameters
    names = [*shared, *model.space.free]
    tabled = site_rate_values(settings.site_rates) if settings.site_rates else {}
    if unknown := [name for name in settings.parameters if name not in names]:
        raise InputError(
            f"{model.name} has no parameter {unknown[0]!r:.60}.",
            f"It has {' '.join(names[:_MOST_NAMES])}.{option_for(unknown[0])}",
        )
    if twice := [name for name in (*settings.parameters, *settings.priors) if name in tabled]:
        raise InputError(f"{twice[0]} is already set by site_rates.", "Give rate_classes in place of site_rates.")
    values = {"kappa": DEFAULT_KAPPA} if "kappa" in shared else {}
    # A fit may have fixed a parameter that the catalog's model fixes at another value.
    values |= {name: estimates[name] for name in (*shared, *model.parameters) if name in estimates}
    values |= tabled | settings.parameters
    check_values(model, values, "parameters:")
    priors = default_priors(model) if settings.from_prior else {}
    may_be_drawn = [*(name for name, kind in shared.items() if isinstance(kind, Positive)), *priors]
    for key, text in settings.priors.items():
        if key not in may_be_drawn:
            raise InputError(
                f"{model.name} has no prior on {key!r:.60}.", f"It has {' '.join(may_be_drawn[:_MOST_NAMES])}."
            )
        priors[key] = parse_prior(text)
    priors = {key: prior for key, prior in priors.items() if not set(key.split(",")) <= set(settings.parameters)}
    drawn = {name for key in priors for name in key.split(",")}
    if drawn & set(settings.parameters):
        raise InputError("The proportions share one prior.", "Give values for all of them, or for none.")
    check_priors(model, priors)
    if missing := [name for name in names if name not in values and name not in drawn]:
        otherwise = "" if missing[0] in shared else ", or draw them with from_prior"
        raise InputError(
            f"{model.name} needs a value for {', '.join(missing[:_MOST_NAMES])}.",
            f"Give each, as in --parameter {missing[0]}=0.5 or under `parameters`{otherwise}.",
        )
    if not priors:
        check_model(replace(model.fix(**values), prior={}))
    return values, priors


def _frequencies(settings: Simulation, code: GeneticCode) -> tuple[Floats, Floats | None]:
    """Of the codons [64] and, if a rate follows the new base rather than the new codon, of the bases [3, 4]."""
    given = np.array(settings.frequencies or [1.0] * 4)
    codons = _codon_frequencies(given, code)
    if settings.codon_freq == "F3x4":
        return codons, None
    if len(given) not in (4, 12):
        raise InputError(
            f"frequencies: {settings.codon_freq} takes those of bases, not of codons.",
            "Give 4 for the bases TCAG, or 12 by codon position.",
        )
    bases = np.resize(given / given.max(), (3, 4))
    bases /= bases.sum(1, keepdims=True)
    if settings.codon_freq == "CF3x4":
        bases = corrected_for_stops(bases, code.sense)
    return _codon_frequencies(bases.ravel(), code), bases


def _codon_frequencies(given: Floats, code: GeneticCode) -> Floats:
    weights = np.zeros(len(CODON_BASES))
    given = given / (given.max() or 1.0)
    if len(given) in (4, 12):
        weights = np.resize(given, (3, 4))[np.arange(3), CODON_BASES].prod(1)
    elif len(given) in (code.sense.sum(), len(weights)):
        weights[code.sense if len(given) < len(weights) else slice(None)] = given
    weights = weights * code.sense
    if not weights.any():
        raise InputError(
            f"frequencies: these {len(given)} numbers give no sense codon a frequency.",
            f"Give 4 for the bases TCAG, 12 by codon position, or {code.sense.sum()} or 64 for the codons from TTT on.",
        )
    return weights / weights.sum()
