"""Whether a significant test rests on very little of the alignment."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxbeb.core.arrays import Flags, Floats


def caveats(by_site: Floats, site_names: Sequence[str], gapped: Flags, passes: Callable[[float], bool]) -> list[str]:
    """A sentence for each small part of the alignment without which the statistic no longer `passes`.

    `by_site` adds up to the statistic, and `gapped` marks the columns that most sequences lack. The parts are taken at
    the estimates; nothing is refitted.
    """
    found = []
    total = by_site.sum()
    ranked = np.argsort(-by_site, kind="stable")
    for count in (1, 2):
        if not passes(total - by_site[ranked[:count]].sum()):
            named = " and ".join(site_names[site] for site in np.sort(ranked[:count]))
            found.append(
                f"rests on {'one codon' if count == 1 else 'two codons'}, {named}: without "
                f"{'its' if count == 1 else 'their'} part of the statistic it is not significant. Check the alignment "
                "and the sequences there."
            )
            break
    if gapped.any() and not passes(total - by_site[gapped].sum()):
        found.append(
            "rests on columns that are gaps in most sequences: without their part of the statistic it is not "
            "significant. Such columns are often misaligned."
        )
    return found
