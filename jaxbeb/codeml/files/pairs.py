"""Pairwise comparisons."""

from collections.abc import Sequence

import numpy as np

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.files import names
from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import DataSetResults
from jaxbeb.core.arrays import Floats


def main_section(results: DataSetResults, control: Control) -> Lines:
    sequences, n_bases = results.alignment.names, 3 * len(results.alignment.columns)
    lines = [f"pairwise comparison, codon frequencies: {names.frequency_model(control)}."]
    for pair in results.pairs:
        lines += [
            "",
            "",
            f"{pair.later + 1} ({sequences[pair.later]}) ... {pair.earlier + 1} ({sequences[pair.earlier]})",
        ]
        lines += [f"lnL = {pair.lnL:11.6f}", row(pair.vector, "8.5f")]
        if pair.errors is not None:
            lines += ["SEs for parameters:", row(pair.errors[:-2], "8.5f")]
        lines += [
            "",
            f"t= {pair.t:6.4f}  S= {pair.synonymous_sites:7.1f}  N= {n_bases - pair.synonymous_sites:7.1f}  "
            f"dN/dS= {pair.omega:7.4f}  dN = {pair.dN:6.4f}  dS = {pair.dS:6.4f}",
        ]
        if pair.errors is not None:
            dn, ds = pair.errors[-2:]
            with_errors = f"dN = {pair.dN:7.5f} +- {dn:7.5f}   dS = {pair.dS:7.5f} +- {ds:7.5f}"
            # codeml's two methods differ in their parameters, and agree when the derivatives are exact.
            lines += [f"{with_errors} (by method 1)", f"{with_errors} (by method 2)"]
    return lines


def rst_section(results: DataSetResults) -> Lines:
    n_bases = 3 * len(results.alignment.columns)
    lines = ["", "pairwise comparison (Goldman & Yang 1994)"]
    lines.append("seq seq        N       S       dN       dS     dN/dS   Paras.")
    for pair in results.pairs:
        lines.append(
            f"{pair.later + 1:3d} {pair.earlier + 1:3d}"
            + row((n_bases - pair.synonymous_sites, pair.synonymous_sites), "8.1f")
            + row((pair.dN, pair.dS, pair.omega, *pair.vector), "8.4f")
            + ("" if pair.errors is None else f" +-{pair.errors[-3]:6.4f}")
            + f" {pair.lnL:9.3f}"
        )
    return lines


def as_rows(results: DataSetResults, measure: str) -> list[Floats]:
    values = np.array([getattr(pair, measure) for pair in results.pairs])
    return np.split(values, np.cumsum(np.arange(len(results.alignment.names) - 1)))


def matrix(sequences: Sequence[str], rows: Sequence[Floats], width: int) -> Lines:
    """A lower triangle, as PHYLIP reads it."""
    lines = (
        f"{name:<{width}}" + " %7.4f" * len(own) % tuple(own.tolist())
        for name, own in zip(sequences, rows, strict=True)
    )
    return [f"{len(sequences):6d}", *lines]
