"""The main file's account of a fit's frequency parameters."""

import numpy as np

from jaxbeb.codeml.control import CODON_FREQUENCIES, Control
from jaxbeb.codeml.files import names
from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import AMINO_ACIDS
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import BASES, CODONS, GeneticCode
from jaxbeb.selection.results import ModelFit


def main_section(fit: ModelFit, control: Control, code: GeneticCode) -> Lines:
    """Base frequencies, the codon frequencies that follow, and any fitnesses. Empty if none were estimated."""
    values = {name: parameter.estimate for name, parameter in fit.parameters.items()}
    if not any(name.startswith(("freq_", "fitness_")) for name in values):
        return []
    lines = _base_frequencies(values, control)
    lines += ["Equilibrium codon frequencies (evolver-style):", *names.codon_rows(fit.codon_frequencies), ""]
    model = CODON_FREQUENCIES[control.CodonFreq]
    if control.estFreq and model == "FMutSel0":
        letters = np.array(list(code.amino_acids))
        shares = [fit.codon_frequencies[letters == letter].sum() for letter in AMINO_ACIDS]
        lines += ["Equilibrium amino acid frequencies:", row(shares[:10], "11.8f"), row(shares[10:], "11.8f"), ""]
        fitnesses = _fitnesses(values, letters[code.sense].tolist())
        lines += [f"fitness for {len(fitnesses)} codons (amino acid G has fitness 0)", row(fitnesses, "9.6f"), ""]
    if control.estFreq and model == "FMutSel":
        fitnesses = _fitnesses(values, [CODONS[codon] for codon in np.flatnonzero(code.sense)])[:-1]
        lines += [f"fitness for {len(fitnesses)} codons (GGG has fitness 0)", row(fitnesses, "9.6f"), ""]
    return lines


def _base_frequencies(values: dict[str, float], control: Control) -> Lines:
    def shares(position: str) -> str:
        ratios = np.array([values.get(f"freq_{base}{position}", 1.0) for base in BASES])
        return "".join(f"{share:10.5f} ({base})" for share, base in zip(ratios / ratios.sum(), BASES, strict=True))

    if "freq_T" in values:
        return ["Frequency parameters:", shares("")]
    if "freq_T1" in values:
        lines = [f"Codon frequency model: {names.frequency_model(control)}", "Frequency parameters:"]
        return [*lines, *(f"Position {position}:  {shares(position)}" for position in "123"), ""]
    return []


def _fitnesses(values: dict[str, float], keys: list[str]) -> Floats:
    """Of the codons or amino acids in `keys`, less that of the last. The fit's own reference has no parameter."""
    logs = np.log([values.get(f"fitness_{key}", 1.0) for key in keys])
    return np.asarray(logs - logs[-1])
