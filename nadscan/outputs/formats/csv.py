"""Write alerts as CSV rows for a spreadsheet, or as a pandas frame."""

import csv
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nadscan.outputs.alert import Alert
from nadscan.outputs.formats.fields import FIELDS, Field, as_text, values_for

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = [field for field in FIELDS if field.csv]
CSV_HEADER = ",".join(field.csv for field in _COLUMNS) + "\n"

# This also matches after a separator: a spreadsheet that expects semicolons splits despite quotes.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;,]))(?=[\s"]*[=+@-])')


def csv_line(alert: Alert) -> str:
    line = io.StringIO()
    cells = (_BEFORE_FORMULA.sub("'", as_text(one)) for one in values_for("csv", alert).values())
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def alerts_to_frame(alerts: Sequence[Alert]) -> "pd.DataFrame":
    import pandas as pd

    def column(field: Field) -> "pd.Series[Any]":
        values = map(field.value, alerts)
        cells = (as_text(one) or None if isinstance(one, tuple) else one for one in values)
        return pd.Series(cells, dtype=field.dtype)

    return pd.DataFrame({field.csv: column(field) for field in _COLUMNS})
