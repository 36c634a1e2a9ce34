"""What the results of every analysis share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from pydantic import Field, GetPydanticSchema, InstanceOf, PlainSerializer, computed_field, model_validator
from pydantic_core import core_schema

from jaxbeb.core import arrays
from jaxbeb.core.notices import Notice
from jaxbeb.errors import InputError
from jaxbeb.output.analysis import report_of
from jaxbeb.output.page import notebook_html
from jaxbeb.output.summary import summary

if TYPE_CHECKING:
    import pandas


def _as_lists(dtype: type) -> GetPydanticSchema:
    schema = core_schema.no_info_plain_validator_function(
        lambda values: np.array(values, dtype),
        serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist),
    )
    return GetPydanticSchema(lambda *_: schema)


Floats = Annotated[arrays.Floats, _as_lists(float)]
Integers = Annotated[arrays.Integers, _as_lists(int)]
Notices = tuple[Annotated[InstanceOf[Notice], PlainSerializer(str)], ...]
T = TypeVar("T")
IfAny = Annotated[
    T | None, Field(exclude_if=lambda value: value is None)
]  # left out of the JSON when it does not apply


@dataclass(frozen=True)
class InputFile:
    path: str
    sha256: str


class Results:
    """How the results of any analysis show themselves."""

    notices: Notices

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notice_details(self) -> list[dict[str, Any]]:
        """results.json keeps `notices` as plain text, with these beside them in the same order."""
        return [notice.details for notice in self.notices]

    @model_validator(mode="before")
    @classmethod
    def _rejoin_notices(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and "notices" in stored):
            return stored
        if "notice_details" not in stored:
            return stored | {"notices": [Notice.from_text(str(text)) for text in stored["notices"]]}
        pairs = zip(stored["notices"], stored["notice_details"], strict=True)
        return stored | {"notices": [Notice(text=text, **details) for text, details in pairs]}

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def to_frame(self, table: str) -> "pandas.DataFrame":
        """One of the tables that an output folder holds, by its name without .tsv. It needs pandas."""
        tables = report_of(self).tables
        if table not in tables:
            raise InputError(f"There is no table {table!r}.", f"Choose from {', '.join(tables)}.")
        try:
            import pandas
        except ImportError:
            raise ImportError("Data frames need pandas: pip install pandas") from None
        header, rows = tables[table](self)
        return pandas.DataFrame(list(rows), columns=list(header))
