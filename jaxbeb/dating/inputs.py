"""Read and check the sequences and dates of an evidence analysis, before anything heavy is loaded."""

from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.core.limits import MAX_DATED_TIPS
from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.dating.alignment import ANY_BASE, DatedAlignment, compressed
from jaxbeb.dating.dates.reading import DateOptions, ReadDates, dates_from_names, dates_from_table
from jaxbeb.dating.prior_checks import require_representable, unused_priors
from jaxbeb.dating.settings import EvidenceRequest, EvidenceSettings
from jaxbeb.io.alignment import read_nucleotides
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.text import Source, read_source
from jaxbeb.output.results import InputFile

_ENGINE_BYTES = 2**30  # with the compiler
_MOST_VARIABLE = 0.9  # the share of sites, in an alignment that has its constant ones
_FEWEST_SITES_TO_JUDGE = 30


class DatedInputs(NamedTuple):
    alignment: DatedAlignment
    files: dict[str, InputFile]
    notices: list[Notice]


def read_dated_inputs(request: EvidenceRequest) -> DatedInputs:
    sources = {"alignment": read_source(request.alignment)}
    names, masks, notices = read_nucleotides(sources["alignment"])
    if request.name_map:
        sources["name_map"] = read_source(request.name_map)
        names, notice = NameMap(sources["name_map"]).renamed(names)
        notices.append(notice)
    if not request.use_ambiguities:
        masks = np.where(masks & (masks - 1), ANY_BASE, masks)
    if request.dates:
        sources["dates"] = read_source(request.dates)
    all_masks = masks
    dates = None
    if dated := _read_dates(request, sources, names):
        masks = masks[np.isin(names, dated.names)]
        names = dated.names
        dates = dated.dates
        notices += dated.notices
    if len(names) > MAX_DATED_TIPS:
        raise sources["alignment"].error(
            f"{len(names):,} sequences is past the limit of {MAX_DATED_TIPS:,} for dated trees.", "Take a subsample."
        )
    if (masks == ANY_BASE).all():
        raise sources["alignment"].error("has nothing but gaps and ambiguities.", "Check that this is the right file.")
    if request.constant_sites is None:
        # Judged on every sequence: leaving some out makes sites constant even in an alignment of SNPs.
        _refuse_snps(sources["alignment"], all_masks)
    if dates is not None and not np.ptp(dates) and "clock_rate" not in request.priors:
        notices.append(
            Notice(
                "equal-dates",
                "All the dates are equal, so the rate is fixed at 1 and time is in substitutions per site.",
                "warning",
            )
        )
    alignment = compressed(names, masks, dates, request.constant_sites)
    if empty := [name for name, row in zip(names, masks, strict=True) if (row == ANY_BASE).all()]:
        notices.append(
            Notice(
                "empty-sequence",
                f"A sequence with no known base is placed by the prior alone: {listed(empty)}.",
                "warning",
            )
        )
    require_representable(request, float(alignment.heights.max()))
    files = {role: InputFile(str(source.path), source.sha256) for role, source in sources.items()}
    return DatedInputs(alignment, files, notices + unused_priors(request))


def _read_dates(request: EvidenceRequest, sources: dict[str, Source], names: tuple[str, ...]) -> ReadDates | None:
    options = DateOptions(request.date_order, request.drop_undated, request.allow_outlying_dates)
    if request.dates:
        return dates_from_table(sources["dates"], names, options, request.date_column)
    if request.dates_from_names:
        return dates_from_names(sources["alignment"], names, request.dates_from_names, options)
    return None


def _refuse_snps(source: Source, masks: Integers) -> None:
    """Refuse an alignment from which the constant sites seem to have been left out."""
    shared_bases = np.bitwise_and.reduce(masks, axis=0)
    is_variable = shared_bases[shared_bases != ANY_BASE] == 0
    if len(is_variable) >= _FEWEST_SITES_TO_JUDGE and is_variable.mean() > _MOST_VARIABLE:
        raise source.error(
            f"{is_variable.mean():.0%} of the sites vary, as in an alignment of SNPs. Rates from one would be far off.",
            "Count the constant sites that were left out, with --constant-sites A,C,G,T; if none were, give 0,0,0,0.",
        )


def evidence_bytes(tips: int, patterns: int, settings: EvidenceSettings, chains_at_once: int) -> float:
    """Partial likelihoods in double precision for the running chains, and every model's samples."""
    partials = 3 * tips * patterns * max(settings.substitution.gamma_categories, 1) * 36 + 4 * (2 * tips) ** 2
    samples = max(1024 * settings.runs, 8 * settings.target_ess) * 2 * tips * 28
    return (
        _ENGINE_BYTES
        + chains_at_once * partials
        + samples * (len(settings.named_models()) + 8 * min(chains_at_once, 2))
    )
