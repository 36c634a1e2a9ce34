"""Read and check the sequences and dates of an evidence analysis, before anything heavy is loaded."""

from typing import NamedTuple

import numpy as np

from jaxbeb.api.prior_checks import require_representable, unused_priors
from jaxbeb.config.evidence import EvidenceRequest, EvidenceSettings
from jaxbeb.data.dated import ANY_BASE, DatedAlignment, compressed
from jaxbeb.data.limits import MAX_DATED_TIPS
from jaxbeb.io.alignment import read_nucleotides
from jaxbeb.io.date_table import listed
from jaxbeb.io.dates import dates_from_names, dates_from_table
from jaxbeb.io.text import read_source
from jaxbeb.results.records import InputFile

_ENGINE_BYTES = 2**30  # with the compiler


class DatedInputs(NamedTuple):
    alignment: DatedAlignment
    files: dict[str, InputFile]
    notices: list[str]


def read_dated_inputs(request: EvidenceRequest) -> DatedInputs:
    sources = {"alignment": read_source(request.alignment)}
    names, masks, notices = read_nucleotides(sources["alignment"])
    if len(names) > MAX_DATED_TIPS:
        raise sources["alignment"].error(
            f"{len(names):,} sequences is past the limit of {MAX_DATED_TIPS:,} for dated trees.", "Take a subsample."
        )
    if not request.use_ambiguities:
        masks = np.where(masks & (masks - 1), ANY_BASE, masks)
    if (masks == ANY_BASE).all():
        raise sources["alignment"].error("has nothing but gaps and ambiguities.", "Check that this is the right file.")
    dates = None
    if request.dates:
        sources["dates"] = read_source(request.dates)
        dates, about_dates = dates_from_table(sources["dates"], names, request.date_order)
        notices += about_dates
    elif request.dates_from_names:
        dates, about_dates = dates_from_names(sources["alignment"], names, request.dates_from_names, request.date_order)
        notices += about_dates
    if dates is not None and not np.ptp(dates) and "clock_rate" not in request.priors:
        notices.append("All the dates are equal, so the rate is fixed at 1 and time is in substitutions per site.")
    alignment = compressed(names, masks, dates, request.constant_sites)
    constant = alignment.weights @ alignment.allowed.min(0).any(0) / alignment.weights.sum()
    if constant < 0.1 and alignment.weights.sum() >= 30 and request.constant_sites is None:
        raise sources["alignment"].error(
            f"{1 - constant:.0%} of the sites vary, as in an alignment of SNPs. Rates from one would be far off.",
            "Count the constant sites that were left out, with --constant-sites A,C,G,T; if none were, give 0,0,0,0.",
        )
    if empty := [name for name, row in zip(names, masks, strict=True) if (row == ANY_BASE).all()]:
        notices.append(f"A sequence with no known base is placed by the prior alone: {listed(empty)}.")
    require_representable(request, float(alignment.heights.max()))
    files = {role: InputFile(str(source.path), source.sha256) for role, source in sources.items()}
    return DatedInputs(alignment, files, notices + unused_priors(request))


def evidence_bytes(tips: int, patterns: int, settings: EvidenceSettings, chains_at_once: int) -> float:
    """Partial likelihoods in double precision for the running chains, and every model's samples."""
    partials = 3 * tips * patterns * max(settings.substitution.gamma_categories, 1) * 36 + 4 * (2 * tips) ** 2
    samples = max(1024 * settings.runs, 8 * settings.target_ess) * 2 * tips * 28
    return (
        _ENGINE_BYTES
        + chains_at_once * partials
        + samples * (len(settings.named_models()) + 8 * min(chains_at_once, 2))
    )
