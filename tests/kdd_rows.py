"""Simulate rows in NSL-KDD's layout, for tests that must run without the data set."""

import numpy as np

from nadscan.core.dataset_columns import KDD_COLUMNS, KDD_WINDOWS

HEADER = [*KDD_COLUMNS, "label", "difficulty"]

# Each label's share of the rows, and how its rows differ from normal ones.
KINDS = {
    "normal": (0.6, {}),
    "neptune": (0.2, {"service": "private", "flag": "S0", "count": 200, "serror_rate": 1}),
    "satan": (0.1, {"service": "other", "flag": "REJ", "diff_srv_rate": 1, "rerror_rate": 1}),
    "guess_passwd": (0.06, {"service": "telnet", "flag": "RSTO", "num_failed_logins": 1}),
    "rootkit": (0.04, {"service": "ftp", "root_shell": 1, "duration": 60}),
}
# These values are unlike any label above, normal or not.
OUTLIER = {"duration": 40_000, "src_bytes": 0, "dst_bytes": 900_000_000, "srv_count": 500}


def kdd_rows(count, seed=0, label=None, **changes):
    """Return rows as lists of strings. If `label` is given, every row has that label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(KINDS), count, p=[share for share, _ in KINDS.values()])
    rows = []
    for name in [label] * count if label else labels:
        row = dict.fromkeys(KDD_COLUMNS, 0) | {"protocol_type": "tcp", "flag": "SF", "logged_in": 1}
        row["service"] = rng.choice(["http", "smtp", "IRC"])
        row |= {size: int(rng.lognormal(6, 1)) for size in ("src_bytes", "dst_bytes")}
        row |= {n: rng.integers(1, 20) for n in KDD_WINDOWS if n.endswith("count")}
        row |= {n: rng.integers(30) / 100 for n in KDD_WINDOWS if n.endswith("rate")}
        row |= KINDS.get(name, (0, {}))[1] | changes
        rows.append([*map(str, row.values()), name, "21"])
    return rows


def kdd_text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)
