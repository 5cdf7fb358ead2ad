"""Give the caller of a scan its incidents, summary and problems."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from nadscan.core.errors import InputError, UsageError
from nadscan.core.formatting import printable
from nadscan.outputs.alert import Alert, to_alerts
from nadscan.outputs.options import Format, TableOptions
from nadscan.outputs.render import render
from nadscan.outputs.summary import summarise
from nadscan.outputs.verdict import verdict_on
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import choice

if TYPE_CHECKING:
    import pandas as pd


class Report:
    def __init__(self, result: ScanResult) -> None:
        self.result = result  # This is internal, and may change in any release.

    def __repr__(self) -> str:
        return f"Report(incidents={self.result.counts.reported.total()}, flows={self.result.size})"

    def _repr_html_(self) -> str:
        from nadscan.outputs.html import render_for_notebook

        return render_for_notebook(self.result)

    @property
    def verdict(self) -> str:
        """The sentences with which the report opens."""
        return str(verdict_on(self.result))

    @cached_property
    def incidents(self) -> list[Alert]:
        """The incidents, with the most severe first."""
        return to_alerts(self.result)

    @property
    def summary(self) -> dict[str, Any]:
        """The counts that `--summary` writes."""
        return summarise(self.result)

    @property
    def problems(self) -> list[str]:
        """The reasons why some traffic was not scanned. Empty if every input was read in full."""
        return self.result.inputs.problems

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per incident, with the columns of `--format csv`."""
        from nadscan.outputs.formats.csv import alerts_to_frame

        return alerts_to_frame(self.incidents)

    def flagged_flows(self) -> "pd.DataFrame":
        """Return one row per flow of each incident, with the columns of `--flagged`."""
        from nadscan.outputs.flows import flagged_tables, tables_to_frame

        if self.result.lag or self.result.row_incidents:
            raise UsageError("neither a live scan nor a scan of KDD rows has flows to list")
        return tables_to_frame(flagged_tables(self.result))

    def render(self, format: str = "table", *, block_unverified: bool = False) -> str:
        """Return the text that `nadscan scan --format` prints."""
        return render(self.result, choice(Format, format), TableOptions(), block_unverified)


class NoFlowsError(InputError):
    """No input contained a flow. This is an error, so that it is not mistaken for clean traffic."""

    def __init__(self, report: Report) -> None:
        report.result.inputs.explain_emptiness()
        super().__init__(printable("; ".join(report.problems)))
        self.report = report
