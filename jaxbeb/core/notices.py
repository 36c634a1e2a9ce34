"""What an analysis tells its user beside the results."""

from collections.abc import Iterable
from typing import Any, Literal, Self

# "routine": done to most inputs. "note": a choice made for the user. "warning": a result may mislead.
Severity = Literal["routine", "note", "warning"]

# Results before 0.5.0 stored only the text. These are the kinds that anything depends on.
_KINDS_BY_OPENING = {"Tips with no sequence were pruned": "pruned-tips", "A final stop codon": "final-stops"}


class Notice(str):
    """A sentence for the user, with a record of what it is about.

    It is text, so that it prints and searches as such. Code should go by its `kind`, never by its words.
    """

    kind: str
    severity: Severity
    models: tuple[str, ...]  # the fits that it concerns, and so their tests; none means all
    columns: tuple[int, ...]  # the codons of the alignment that it concerns

    def __new__(
        cls, kind: str, text: str, severity: Severity = "note", models: Iterable[str] = (), columns: Iterable[int] = ()
    ) -> Self:
        notice = super().__new__(cls, text)
        notice.kind = kind
        notice.severity = severity
        notice.models = tuple(models)
        notice.columns = tuple(map(int, columns))
        return notice

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, str(self)

    @property
    def details(self) -> dict[str, Any]:
        """All but the text, as plain data."""
        return {"kind": self.kind, "severity": self.severity, "models": self.models, "columns": self.columns}

    @classmethod
    def from_text(cls, text: str) -> Self:
        """A notice that was stored without its details."""
        for opening, kind in _KINDS_BY_OPENING.items():
            if text.startswith(opening):
                return cls(kind, text, "routine")
        return cls("unclassified", text)
