"""Null distributions of likelihood-ratio statistics, and corrections for multiple tests."""

from collections.abc import Sequence

import numpy as np


def p_value(statistic: float, df: int, mixture: bool) -> float:
    """The chi-square tail. With `mixture`, half the null's mass has one degree fewer (Self and Liang 1987)."""
    from scipy.special import chdtrc

    if statistic <= 0:
        return 1.0
    tail = float(chdtrc(df, statistic))
    if not mixture:
        return tail
    with_one_fewer = float(chdtrc(df - 1, statistic)) if df > 1 else 0.0
    return (tail + with_one_fewer) / 2


def distribution_name(df: int, mixture: bool) -> str:
    if not mixture:
        return f"chi-square({df})"
    return f"50:50 mixture of {f'chi-square({df - 1})' if df > 1 else '0'} and chi-square({df})"


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjusted p-values, which bound the chance of any false positive in the family."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()
