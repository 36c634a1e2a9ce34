"""Standard errors of a few parameters that allow for many others, and which of them the data leave open."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.optimize.ascent import Curvature

RESIDUAL = 5e-3  # in any variance, relatively; after the last correction an SE is within about 0.1%
MAX_PRODUCTS = 80
# Added to that budget. Under free-ratio each omega is tied to its own branch's length, and takes about one product.
PRODUCTS_PER_PARAMETER = 2
_NO_BEND = 1e-9  # as a share of the curvature that was guessed
_TIGHTEST_RESIDUAL = 0.1  # the share of RESIDUAL that is allowed where the kept coordinates are loosely held
_COLLINEAR = 1e-8  # nuisance scores with a smaller singular value than this, relatively, repeat the others
_KNOWN_OVER_UNKNOWN = 10  # how many times its part from flat directions a variance must be


class Profiled(NamedTuple):
    information: Floats  # [kept, kept]
    ridges: Floats  # [kept, coordinates]; how the best point moves with each kept coordinate
    converged: bool  # if not, the information is too high, and errors from it are too small


def profile_information(
    product: Callable[[Floats], Floats], kept: Flags, nuisance: Flags, guesses: Sequence[Curvature], flat: float
) -> Profiled:
    """The Schur complement of an information matrix that is known only through `product`.

    The `nuisance` coordinates first follow each `kept` one as the first of the `guesses` at the matrix expects, and
    then move within a subspace that grows along the worst preconditioned residual. The error is the square of that
    residual, so a few products suffice however many nuisance coordinates there are. A guess that is too stiff in some
    direction hides the residual there, so all must find it small.
    """
    guess = guesses[0]
    units = 1.0 * (np.flatnonzero(kept)[:, None] == np.arange(len(kept)))
    ridges = units - guess.solve(nuisance, guess.times(units))
    images = np.reshape([product(ridge) for ridge in ridges], units.shape)
    conjugates: list[tuple[Floats, Floats]] = []
    converged = not kept.any()
    for _ in range(MAX_PRODUCTS + PRODUCTS_PER_PARAMETER * len(units) if kept.any() else 0):
        strengths, axes = np.linalg.eigh(ridges @ images.T)
        residuals = (axes / np.sqrt(np.maximum(strengths, flat))).T @ images
        size, direction = max((_worst(residuals, one.solve(nuisance, residuals)) for one in guesses), key=itemgetter(0))
        # Where the kept coordinates are loosely held the others tend to be too, and every guess is then too stiff.
        if size < RESIDUAL * np.clip(strengths[0], _TIGHTEST_RESIDUAL, 1.0):
            ridges = ridges - guess.solve(nuisance, images)  # the last correction, as the guess sees it
            converged = True
            break
        direction = direction / np.sqrt(size)
        image = product(direction)
        for earlier, earlier_image in conjugates:
            overlap = earlier_image @ direction
            direction, image = direction - overlap * earlier, image - overlap * earlier_image
        bend = direction @ image
        if bend < _NO_BEND:  # the nuisance coordinates have no peak in this direction, so the residual must stay
            break
        direction, image = direction / np.sqrt(bend), image / np.sqrt(bend)
        conjugates.append((direction, image))
        coupling = images @ direction
        ridges, images = ridges - np.outer(coupling, direction), images - np.outer(coupling, image)
    information = ridges @ images.T
    return Profiled((information + information.T) / 2, ridges, converged)


def _worst(residuals: Floats, corrections: Floats) -> tuple[float, Floats]:
    """The most that any mixture of the rows' corrections promises, and that mixture."""
    sizes, mixtures = np.linalg.eigh(corrections @ residuals.T)
    return sizes[-1], mixtures[:, -1] @ corrections


def corrected(guess: Curvature, kept: Flags, profiled: Profiled, flat: float) -> Curvature:
    """The guess, made to agree with what was measured."""
    strengths, axes = np.linalg.eigh(profiled.information)
    columns, block = guess.components(profiled.ridges.T)
    measured = np.zeros_like(columns)
    measured[kept] = axes * np.sqrt(np.maximum(np.abs(strengths), flat))
    return guess.plus(columns, -block).plus(measured)


def profile_scores(interest: Floats, nuisance: Floats) -> Floats:
    """The Schur complement of the outer product of per-site scores, which are given as [parameters, sites]."""
    norms = np.linalg.norm(nuisance, axis=1, keepdims=True)
    nuisance = nuisance / np.where(norms > 0, norms, 1.0)
    residuals = interest - np.linalg.lstsq(nuisance.T, interest.T, rcond=_COLLINEAR)[0].T @ nuisance
    return residuals @ residuals.T


def standard_errors(information: Floats, jacobian: Floats, flat: float) -> list[float | None]:
    """The SE of each function whose gradient is a row of `jacobian`; None if it changes along a flat direction."""
    strengths, axes = np.linalg.eigh(information)
    known = strengths > flat
    errors: list[float | None] = []
    for loadings in jacobian @ axes:
        variance = float((loadings[known] ** 2 / strengths[known]).sum())
        # Rounding tilts a flat direction a little, so it counts only if it would matter at the threshold itself.
        unknown = float((loadings[~known] ** 2).sum() / flat)
        errors.append(variance**0.5 if variance > _KNOWN_OVER_UNKNOWN * unknown else None)
    return errors
