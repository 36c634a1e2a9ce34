"""The codon options of a codeml control file, with codeml's defaults. docs/codeml.md lists them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jaxbeb.core.genetic_code import NCBI_OF_ICODE
from jaxbeb.core.notices import Notice
from jaxbeb.selection.settings import BebLengths, FitRequest

CODON_FREQUENCIES = ("Fequal", "F1x4", "F3x4", "F61", "F1x4MG", "F3x4MG", "FMutSel0", "FMutSel")
SITE_MODELS = (0, 1, 2, 3, 7, 8, 22)
PAIRWISE = -2

TreeUse = Literal["same", "separate_trees", "maintree", "maintree 0"]  # how `ndata` alignments get their trees

# Options with the values that are supported, and what another value would ask for.
_CHOICES: dict[str, tuple[tuple[float, ...], str]] = {
    "seqtype": ((1,), "only codon data, seqtype = 1, can be analysed"),
    "runmode": ((0, PAIRWISE), "there is no tree search or Bayesian pairwise estimate; use 0 or -2"),
    "model": ((0, 1, 2, 3), "use 0 to 3"),
    "CodonFreq": (tuple(range(len(CODON_FREQUENCIES))), "use 0 to 7"),
    "icode": (tuple(range(len(NCBI_OF_ICODE))), "use 0 to 10"),
    "fix_blength": ((-1, 0, 1, 2, 3), "use -1 to 3"),
    "getSE": ((0, 1, 2), "use 0 or 1"),
    "fix_kappa": ((0, 1), "use 0 or 1"),
    "hkyREV": ((0,), "the mutation model is HKY, with one kappa"),
    "clock": ((0,), "there are no clock models for codons"),
    "aaDist": ((0,), "omega cannot depend on the amino acids"),
    "alpha": ((0,), "there are no gamma rates; use NSsites"),
    "NShmm": ((0,), "sites are independent"),
    "bootstrap": ((0,), "no resampled alignments are written"),
}
_SWITCHES = ("estFreq", "fix_omega", "cleandata")  # codeml takes any number but 0 for "on"
# Options that need something which is refused in its own right, with the reason why they do nothing without it.
_ALWAYS_IDLE = {
    "Mgene": "the alignment is one gene",
    "TipDate": "there is no clock",
    **dict.fromkeys(("fix_rho", "rho"), "there are no gamma rates to correlate"),
}


@dataclass(frozen=True)
class Control:
    """The fields are named as codeml names them."""

    seqfile: Path | None = None
    treefile: Path | None = None
    outfile: Path | None = None
    seqtype: int = 2
    runmode: int = 0
    model: int = 3
    NSsites: tuple[int, ...] = (0,)
    ncatG: int = 4
    CodonFreq: int = 0
    estFreq: int = 0
    icode: int = 0
    fix_kappa: int = 0
    kappa: float = 1.0
    fix_omega: int = 0
    omega: float = 2.1
    cleandata: int = 0
    fix_blength: int = 0
    ndata: tuple[int, TreeUse] = (1, "same")
    getSE: int = 0
    verbose: int = 1
    RateAncestor: int = 0
    # Supported only at these values, or where they are idle.
    hkyREV: int = 0
    clock: int = 0
    TipDate: int = 0
    aaDist: int = 0
    Mgene: int = 0
    fix_alpha: int = 1
    alpha: float = 0.0
    fix_rho: int = 1
    rho: float = 0.0
    NShmm: int = 0
    bootstrap: int = 0

    @property
    def is_pairwise(self) -> bool:
        return self.runmode == PAIRWISE

    @property
    def only_prunes(self) -> bool:
        return self.ndata[1] == "maintree 0" and not self.is_pairwise

    @property
    def is_batch(self) -> bool:
        return len(self.NSsites) > 1

    @property
    def fixes_omega(self) -> bool:
        """M1a and M7 have no omega to fix, and ignore the option."""
        return bool(self.fix_omega) and self.NSsites not in ((1,), (7,))

    def idle_options(self) -> set[str]:
        """The options whose values change none of codeml's numbers under the other settings."""
        idle = {*_ALWAYS_IDLE, "verbose", "RateAncestor"}
        if self.is_pairwise:
            idle |= {"treefile", "clock", "fix_blength"}
        if not self.fix_kappa:
            idle.add("kappa")
        if not self.fixes_omega:
            idle.add("omega")
        if self.model or self.NSsites not in ((3,), (7,), (8,)):
            idle.add("ncatG")
        if not self.CodonFreq:
            idle.add("estFreq")
        return idle

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each option that cannot be honoured, and why. Idle ones are among them."""
        for name, (supported, reason) in _CHOICES.items():
            if getattr(self, name) not in supported:
                yield name, reason
        for name in ("seqfile", "outfile", "treefile"):
            if not getattr(self, name):
                yield name, "name the file"
        if not self.fix_alpha:
            yield "fix_alpha", "there are no gamma rates; use NSsites"
        if self.fix_kappa and not 1e-4 <= self.kappa <= 999:
            yield "kappa", "fix it between 0.0001 and 999"
        if self.fix_omega and not 0 <= self.omega <= 999:
            yield "omega", "fix it between 0 and 999"
        if not set(self.NSsites) <= set(SITE_MODELS):
            yield "NSsites", "the site models are 0, 1, 2, 3, 7, 8 and 22"
        elif self.is_pairwise:
            yield from self._pairwise_problems()
        else:
            yield from self._model_problems()

    def _pairwise_problems(self) -> Iterator[tuple[str, str]]:
        if self.NSsites != (0,):
            yield "NSsites", "runmode = -2 needs NSsites = 0"
        if self.estFreq:
            yield "estFreq", "runmode = -2 counts its frequencies; use 0"
        if self.CodonFreq in (6, 7):
            yield "CodonFreq", "runmode = -2 counts its frequencies; use CodonFreq 0 to 5"

    def _model_problems(self) -> Iterator[tuple[str, str]]:
        sites = self.NSsites[0]
        if self.is_batch and (self.model or self.fix_omega):
            yield "model" if self.model else "fix_omega", "a list of NSsites needs model = 0 and fix_omega = 0"
        elif sites not in {1: (0,), 2: (0, 2, 3), 3: (2, 3)}.get(self.model, SITE_MODELS):
            yield "model", f"it does not go with NSsites = {sites}; for the same omegas on all branches, set model = 0"
        elif self.model == 0 and not self.is_batch:
            if sites in (3, 7, 8) and not 2 <= self.ncatG <= 40:
                yield "ncatG", "use 2 to 40 classes"
            if sites == 3 and self.fix_omega:
                yield "fix_omega", "the discrete model, NSsites = 3, has no omega to fix"

    def notices(self) -> list[Notice]:
        notices = [
            Notice("idle-option", f"{name} = {getattr(self, name):g} changes nothing, as in codeml: {reason}.")
            for name, reason in _ALWAYS_IDLE.items()
            if getattr(self, name) != getattr(Control, name)
        ]
        notices += [
            Notice("option-changed", f"{name} = {getattr(self, name)} was read as 1, as in codeml.")
            for name in _SWITCHES
            if getattr(self, name) not in (0, 1)
        ]
        if self.RateAncestor:
            notices.append(
                Notice(
                    "option-changed",
                    "RateAncestor was ignored: no ancestral sequences are written. The fit is the same.",
                )
            )
        if self.getSE == 2:
            notices.append(
                Notice("option-changed", "getSE = 2 was read as 1: no errors of dN and dS, and no rst2, are written.")
            )
        if not (self.is_batch or self.is_pairwise) and self.NSsites[0] in (7, 8) and self.ncatG < 10:
            notices.append(
                Notice("few-classes", f"The beta distribution has {self.ncatG} classes (ncatG), where 10 are usual.")
            )
        return notices

    def request(self, beb_lengths: BebLengths, device: str | None) -> FitRequest:
        """All but the models, which depend on each tree's labels."""
        lengths = {2: "fixed", 3: "proportional"}.get(self.fix_blength, "estimate")
        return FitRequest.checked({
            "alignment": self.seqfile,
            "tree": self.treefile,
            "codon_freq": CODON_FREQUENCIES[self.CodonFreq],
            "estimate_freq": bool(self.estFreq and self.CodonFreq),
            "genetic_code": NCBI_OF_ICODE[self.icode],
            "branch_lengths": "estimate" if self.is_pairwise else lengths,
            "device": device,
            "drop_gap_columns": bool(self.cleandata or self.is_pairwise),
            "fix": {"kappa": self.kappa} if self.fix_kappa else {},
            "se": "none" if not self.getSE else "hessian" if self.is_pairwise else "scores",
            "beb_lengths": beb_lengths,
        })  # fmt: skip
