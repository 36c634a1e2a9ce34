"""Compare trees by their sites' log-likelihoods (Kishino and Hasegawa 1989; Shimodaira and Hasegawa 1999)."""

import numpy as np

from jaxbeb.core.arrays import Floats, Integers

REPLICATES = 10_000
_AT_ONCE = 100  # replicates drawn together
_TIE = 1e-5  # log-likelihoods this close are equal


def compare_trees(by_pattern: Floats, counts: Integers, seed: int = 0) -> Floats:
    """codeml's table [trees, 6] that compares trees, from log-likelihoods [trees, patterns].

    The columns are lnL, its difference from the best's, that difference's SE, pKH, pSH and pRELL.
    The best tree has no p-value, and gets -1.
    """
    from scipy.special import ndtr

    totals = by_pattern @ counts
    n_sites = counts.sum()
    rng = np.random.default_rng(seed)
    best = totals.argmax()
    deficits = totals[best] - totals
    errors = np.sqrt((by_pattern[best] - by_pattern - deficits[:, None] / n_sites) ** 2 @ counts)
    draws = (rng.multinomial(n_sites, counts / n_sites, _AT_ONCE) for _ in range(REPLICATES // _AT_ONCE))
    resampled = np.concatenate([draw @ by_pattern.T for draw in draws])
    winners = resampled > resampled.max(1, keepdims=True) - _TIE
    centred = resampled - resampled.mean(0)
    p_sh = (centred.max(1, keepdims=True) - centred > deficits - _TIE).mean(0)
    p_kh = np.where(errors > _TIE, ndtr(-deficits / np.maximum(errors, _TIE)), -1.0)
    p_sh[best] = -1.0
    p_rell = (winners / winners.sum(1, keepdims=True)).mean(0)
    return np.stack([totals, 0.0 - deficits, errors, p_kh, p_sh, p_rell], 1)
