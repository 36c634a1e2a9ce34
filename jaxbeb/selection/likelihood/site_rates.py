"""Classes of site rate, which scale every change on every branch and are independent of the omega classes."""

from typing import Any, NamedTuple

import numpy as np


class SiteRates(NamedTuple):
    """A discrete distribution of rates. Gradients and directions have the same form."""

    shares: Any  # [rate classes]
    rates: Any  # [rate classes]


ONE_RATE = SiteRates(np.ones(1), np.ones(1))
