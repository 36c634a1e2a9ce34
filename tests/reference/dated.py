"""Dated trees the slow, obvious way. It shares no code with the package."""

import numpy as np
from scipy import integrate, linalg, stats


def generator(frequencies, rates):
    """`rates` are in the order AC, AG, AT, CG, CT, GT."""
    exchanges = np.zeros((4, 4))
    exchanges[np.triu_indices(4, 1)] = rates
    matrix = (exchanges + exchanges.T) * frequencies
    matrix -= np.diag(matrix.sum(1))
    return matrix / -(frequencies @ np.diag(matrix))


def site_rates(alpha, categories, invariant=0.0):
    medians = stats.gamma.ppf((np.arange(categories) + 0.5) / categories, alpha)
    return np.append(medians / medians.mean() / (1 - invariant), 0), [
        *[(1 - invariant) / categories] * categories,
        invariant,
    ]


def log_likelihood(parents, lengths, allowed, weights, frequencies, rates, speeds, shares):
    """`allowed` is [tips, 4, patterns], and the root's parent is past the last node."""
    matrix = generator(frequencies, rates)

    def below(node, speed):
        if node < len(allowed):
            return allowed[node]
        children = np.flatnonzero(parents == node)
        return np.prod([linalg.expm(matrix * lengths[child] * speed) @ below(child, speed) for child in children], 0)

    (root,) = np.flatnonzero(parents >= len(parents))
    return weights @ np.log(
        sum(share * frequencies @ below(root, speed) for speed, share in zip(speeds, shares, strict=True))
    )


def branch_rate(clock, log_rate, sigma, branches):
    if clock == "strict":
        return np.ones_like(log_rate)
    rates = stats.expon() if clock == "uced" else stats.lognorm(sigma, scale=np.exp(-(sigma**2) / 2))
    return rates.ppf((np.floor(branches * rates.cdf(np.exp(log_rate))) + 0.5) / branches)


def log_coalescent(tips, nodes, size_at):
    """Interval by interval, with the intensity by quadrature."""
    events = sorted([(height, 1) for height in tips] + [(height, -1) for height in nodes])
    total, lineages, before = 0.0, 0, 0.0
    for height, change in events:
        total -= lineages * (lineages - 1) / 2 * integrate.quad(lambda t: 1 / size_at(t), before, height)[0]
        total -= np.log(size_at(height)) if change < 0 else 0
        lineages, before = lineages + change, height
    return total


def three_tip_evidence(sequences, tips, rate, size, relative_rates=(1.0,), points=60):
    """Under Jukes and Cantor's model and a constant size, by quadrature. Each branch takes any of `relative_rates`."""
    bases = np.array([["ACGT".index(base) for base in row] for row in sequences])
    patterns, counts = np.unique(bases, axis=1, return_counts=True)
    nodes, weights = np.polynomial.legendre.leggauss(points)

    def between(low, high):
        return low + (high - low) * (nodes + 1) / 2, (high - low) * weights / 2

    def changes(duration, relative):
        same = np.exp(-4 / 3 * rate * relative * duration)[..., None, None]
        return same * np.eye(4) + (1 - same) / 4

    total = 0.0
    for out in range(3):
        first, second = (tip for tip in range(3) if tip != out)
        floor, far = max(tips[first], tips[second]), max(tips) + 12 * size
        for low, high in ((floor, max(tips)), (max(tips), far)):
            inner, inner_weights = (own[:, None] for own in between(low, high))
            root, root_weights = between(np.maximum(inner, tips[out]), far + 12 * size)
            inner = inner + 0 * root
            spans = [(tips[first], inner), (tips[second], inner), (inner, root), (tips[out], root)]
            together = sum(
                np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0)
                for index, a in enumerate(spans)
                for b in spans[:index]
            )
            density = inner_weights * root_weights * np.exp(-together / size) / size**2
            for choice in np.ndindex(*[len(relative_rates)] * 4):
                a, b, stem, c = (
                    changes(top - bottom, relative_rates[k]) for (bottom, top), k in zip(spans, choice, strict=True)
                )
                site = (stem @ (a[..., patterns[first]] * b[..., patterns[second]]) * c[..., patterns[out]]).mean(-2)
                total += (density * (site**counts).prod(-1)).sum() / len(relative_rates) ** 4
    return np.log(total)
