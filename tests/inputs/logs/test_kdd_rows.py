"""KDD rows are read however they were saved, and damaged or preprocessed rows are reported."""

import pandas as pd
import pytest

from nadscan.core.dataset_columns import KDD_COLUMNS, KDD_FROM_HEADERS
from nadscan.inputs.logs.syntax import text
from tests.helpers import cells, read, saved
from tests.kdd_rows import HEADER, kdd_rows, kdd_text

ROWS = kdd_rows(40)
CLEAN = kdd_text(ROWS)


def map_cells(change, rows=ROWS):
    return [[change(cell) for cell in row] for row in rows]


VARIANTS = {
    "header": kdd_text([HEADER, *ROWS]),
    "columns in another order": kdd_text([row[::-1] for row in [HEADER, *ROWS]]),
    "other names": kdd_text(
        [[*(n.upper().replace("_", " ") for n in KDD_COLUMNS), "Class", "x"], *ROWS]
    ),
    "no difficulty": kdd_text(row[:42] for row in ROWS),
    "KDD Cup 1999": kdd_text([*row[:41], row[41] + "."] for row in ROWS),
    "semicolons and decimal commas": kdd_text(map_cells(lambda cell: cell.replace(".", ",")), ";"),
    "quoted decimal commas": kdd_text(map_cells(lambda cell: f'"{cell.replace(".", ",")}"')),
    "tabs in UTF-16": kdd_text(ROWS, "\t").encode("utf-16"),
    "spaces": kdd_text(ROWS, " "),
    "padded cells": kdd_text(ROWS, ", "),
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "titles and empty rows": "NSL-KDD\n2009 edition\n\n" + CLEAN.replace("\n", "\r\n,,,\r\n\r\n"),
    "the header again": kdd_text([HEADER, *ROWS[:20], HEADER, *ROWS[20:]]),
    "from pandas": pd.DataFrame(ROWS).to_csv(),
    "as SciPy reads ARFF": kdd_text(map_cells(lambda c: f"b'{c}'" if c[0].isalpha() else c)),
    "an odd first row": CLEAN.replace("tcp", "\uff54cp.", 1),
    "ARFF": "@relation kdd\n@attribute 'protocol_type' {'tcp','udp'}\n@data\n" + CLEAN,
}


def rows_of(folder, content):
    loaded = read(saved(folder, content)).timed()
    (rows,) = loaded.feature_rows
    return cells(rows.table), rows.numbers.tolist(), loaded.problems


def test_the_real_file_reads_as_pandas_reads_it(nslkdd):
    expected = pd.read_csv(nslkdd / "KDDTest+.txt", names=HEADER).drop(columns="difficulty")
    (rows,) = read(nslkdd / "KDDTest+.txt").feature_rows
    found = pd.DataFrame(cells(rows.table))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_rows(tmp_path, variant):
    assert rows_of(tmp_path, VARIANTS[variant]) == rows_of(tmp_path, CLEAN)


def test_block_size_does_not_affect_the_rows(tmp_path, monkeypatch):
    whole = rows_of(tmp_path, CLEAN)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 500)
    assert rows_of(tmp_path, CLEAN) == whole
    assert whole[1:] == ([*range(1, 41)], [])


def test_rows_need_no_label(tmp_path):
    found, _, problems = rows_of(tmp_path, kdd_text(row[:41] for row in ROWS))
    assert (found, problems) == (rows_of(tmp_path, CLEAN)[0] | {"label": [None] * 40}, [])


@pytest.mark.parametrize("content", [[], [""] * 13], ids=["left out", "empty"])
def test_content_features_may_be_absent(tmp_path, content):
    found, _, _ = rows_of(tmp_path, kdd_text([*row[:9], *content, *row[22:]] for row in ROWS))
    whole = rows_of(tmp_path, CLEAN)[0]
    assert found == {name: whole[name] for name in (*KDD_FROM_HEADERS, "label")}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda row: row[:20], "wrong number of columns"),
        (lambda row: row + row, "wrong number of columns"),
        (lambda row: row[:40] + row[41:], "unreadable dst_host_srv_rerror_rate"),
        (lambda row: [*row[:4], "many", *row[5:]], 'unreadable src_bytes (line 3, "many")'),
    ],
)
def test_a_damaged_row_is_reported_and_keeps_its_number(tmp_path, damage, cause):
    _, numbers, (problem,) = rows_of(tmp_path, kdd_text([*ROWS[:2], damage(ROWS[2]), ROWS[3]]))
    assert numbers == [1, 2, 4]
    assert f"1 row skipped: {cause}" in problem


def test_a_damaged_first_row_is_not_taken_for_a_title(tmp_path):
    _, numbers, (problem,) = rows_of(tmp_path, CLEAN[20:])
    assert (numbers[0], "1 row skipped" in problem) == (2, True)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("service", "38", "a number in place of service"),
        ("srv_count", "0.0039", "scaled srv_count"),
        ("src_bytes", "-0.11", "scaled src_bytes"),
        ("serror_rate", "17", "scaled serror_rate"),
    ],
)
def test_rows_prepared_for_another_model_are_refused(tmp_path, column, value, cause):
    loaded = read(saved(tmp_path, kdd_text([HEADER, *kdd_rows(5, **{column: value}), ROWS[0]])))
    assert loaded.size == 0
    assert f'5 rows skipped: {cause} (first at line 2, "{value}")' in loaded.problems[0]
