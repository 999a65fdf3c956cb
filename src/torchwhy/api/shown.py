"""Results that show themselves: as text when printed, as HTML in a notebook."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import msgspec

import torchwhy.results.explain  # noqa: F401 - loaded here, while other cores decode
from torchwhy.errors import TorchwhyError
from torchwhy.render import formats
from torchwhy.render.efficiency_text import efficiency_text
from torchwhy.render.explanation_text import explanation_text
from torchwhy.render.style import Style
from torchwhy.render.table_text import table_text
from torchwhy.results import efficiency, explanation, table

if TYPE_CHECKING:
    import polars as pl

    from torchwhy.results.explain import Examined


class Shown:
    """What every result can do."""

    __slots__ = ()

    @classmethod
    def of(cls, result: msgspec.Struct) -> Self:
        return cls(**msgspec.structs.asdict(result))

    def to_json(self) -> str:
        return formats.to_json(self)

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])


class Explanation(explanation.Explanation, Shown, frozen=True, kw_only=True, dict=True):
    """Why a job is slow. Its attributes are the keys of `explain --json`."""

    @classmethod
    def of(cls, result: msgspec.Struct, examine: "Callable[[], Examined] | None" = None) -> Self:
        """`examine` fetches the evidence again when a notebook shows the report, so a result need not hold it."""
        shown = super().of(result)
        shown.__dict__["examine"] = examine
        return shown

    def to_markdown(self) -> str:
        from torchwhy.render.explanation_markdown import explanation_markdown

        return explanation_markdown(self)

    def __repr__(self) -> str:
        return explanation_text(self, Style())

    def _repr_html_(self) -> str:
        from torchwhy.render.page import framed
        from torchwhy.render.report_html import report_html
        from torchwhy.results.report.contents import contents_of

        contents = None
        with suppress(TorchwhyError):  # the trace is gone, so the first screen is all there is
            examine = self.__dict__.get("examine")
            if examine and Explanation.of((examined := examine()).explanation) == self:
                contents = contents_of(examined)
        return framed(report_html(self, contents))


class _Rows(Shown):
    """What every table can do."""

    __slots__ = ()
    if TYPE_CHECKING:
        columns: dict[str, list[Any]]

    @property
    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.columns, strict=False)

    def to_csv(self) -> str:
        return formats.table_csv(self.columns)


class Table(table.Table, _Rows, frozen=True):
    """Time by name. `frame` has the columns of `table --format csv`."""

    def to_json(self) -> str:
        return formats.table_json(self)

    def __repr__(self) -> str:
        return table_text(self, Style())


class Efficiency(efficiency.EfficiencyTable, _Rows, frozen=True):
    """Rates by operator and shape. `frame` has the columns of `efficiency --format csv`."""

    def to_json(self) -> str:
        return formats.table_json(self)

    def __repr__(self) -> str:
        return efficiency_text(self, Style())
