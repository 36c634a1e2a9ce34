"""Write configs/paper/htlv-analogue.fasta and .nwk: python -m scripts.make_htlv_analogue

The alignment of Yang, Wong and Nielsen (2005) is not available. This one has what they describe: 20 sequences of 181
codons on a star tree, and 23 singleton changes of the kinds, at the sites and from the amino acids that they list.
The other codons, and which sequence has each change, are drawn at random.
"""

from pathlib import Path

import numpy as np

from jaxbeb.core.genetic_code import CODONS, find_genetic_code

# (synonymous, a transition): sites
CHANGES = {
    (True, True): "33L 38E",
    (False, True): "4P 39D 43I 53V 60S 62L 81G 85I 92D 101S 108K 115H 146S 152K 154A 157N 161P 166G 181V",
    (False, False): "2C 69L",
}
RESIDUE = {
    codon: letter for codon, letter in zip(CODONS, find_genetic_code(1).amino_acids, strict=True) if letter != "*"
}


def single_changes(letter, synonymous, transition):
    return [
        (before, after)
        for before in RESIDUE
        for after in RESIDUE
        if len(differing := [a + b for a, b in zip(before, after, strict=True) if a != b]) == 1
        and RESIDUE[before] == letter
        and (RESIDUE[after] == letter) == synonymous
        and (differing[0] in ("TC", "CT", "AG", "GA")) == transition
    ]


def main():
    rng, names = np.random.default_rng(1), [f"analogue{number:02d}" for number in range(1, 21)]
    rows = np.tile(rng.choice(list(RESIDUE), 181), (len(names), 1))
    for kind, sites in CHANGES.items():
        for site in sites.split():
            column = int(site[:-1]) - 1
            rows[:, column], rows[rng.integers(1, len(names)), column] = rng.choice(single_changes(site[-1], *kind))
    stem = Path(__file__).parents[1] / "configs" / "paper" / "htlv-analogue"
    stem.with_suffix(".fasta").write_text(
        "".join(f">{n}\n{''.join(row)}\n" for n, row in zip(names, rows, strict=True))
    )
    stem.with_suffix(".nwk").write_text(f"({','.join(names)});\n")


if __name__ == "__main__":
    main()
