"""Notices of the numbers in a fit that should not be taken as they stand."""

from collections.abc import Mapping

from jaxbeb.core.notices import Notice
from jaxbeb.selection.results import ModelFit
from jaxbeb.selection.settings import FitRequest

_SATURATED_DS = 5.0
_MOST_NAMED = 8  # in one notice


def doubts(fits: Mapping[str, ModelFit]) -> list[Notice]:
    """A notice for each kind of number in these fits that should not be taken as it stands."""
    found = []
    if stopped := [name for name, fit in fits.items() if not fit.converged]:
        found.append(
            Notice(
                "unconverged-fit",
                f"The fit did not converge for {', '.join(stopped)}; do not rely on those estimates or tests.",
                "warning",
                models=stopped,
            )
        )
    if stopped := [name for name, fit in fits.items() if fit.beb and fit.beb.held_converged is False]:
        found.append(
            Notice(
                "unconverged-beb",
                f"The refit of branch lengths for the site probabilities did not converge for {_first_few(stopped)}; "
                "do not rely on those probabilities.",
                "warning",
                models=stopped,
            )
        )
    if rough := [name for name, fit in fits.items() if not all(one.se_converged for one in fit.parameters.values())]:
        found.append(
            Notice(
                "unconverged-errors",
                f"The standard errors did not converge for {_first_few(rough)}, and may be too small. Use the omegas' "
                "intervals, or --se scores.",
                "warning",
                models=rough,
            )
        )
    if short := [
        f"{parameter} in {name} ({' and '.join(one.interval.unconverged_ends)})"
        for name, fit in fits.items()
        for parameter, one in fit.parameters.items()
        if one.interval and one.interval.unconverged_ends
    ]:
        found.append(
            Notice(
                "unconverged-interval",
                f"The search for an end of the 95% interval did not converge for {_first_few(short)}. The true "
                "interval may be wider; to check a value, refit with --fix and compare lnL.",
                "warning",
            )
        )
    # dS, not length: with omega at 999, a long branch is a sign of selection rather than of saturation.
    if saturated := [name for name, fit in fits.items() if fit.dS.max() > _SATURATED_DS]:
        found.append(
            Notice(
                "saturation",
                f"A branch has dS above {_SATURATED_DS:g} under {_first_few(saturated)}. Check the alignment, and the "
                "units of any fixed lengths; saturated synonymous changes make omega unreliable.",
                "warning",
                models=saturated,
            )
        )
    return found


def narrow_priors(fits: Mapping[str, ModelFit], request: FitRequest) -> list[Notice]:
    """A notice for each of the user's priors that leaves out an estimate."""
    notices = []
    for key in request.priors:
        if missed := [
            f"{axis.estimate_outside:.3g} in {name}"
            for name, fit in fits.items()
            if fit.beb and (axis := (fit.beb.grid or {}).get(key)) and axis.estimate_outside is not None
        ]:
            notices.append(
                Notice(
                    "narrow-prior",
                    f"Your prior for {key}, {request.priors[key]}, was used as given, but leaves out the estimate "
                    f"({_first_few(missed)}), so BEB's probabilities may be far off. Widen it, or leave out --prior.",
                    "warning",
                )
            )
    return notices


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
