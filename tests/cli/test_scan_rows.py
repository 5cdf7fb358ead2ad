"""Test scanning KDD rows and raw traffic with the papers' models."""

import json
import os

import pytest

from nadscan.core.dataset_columns import KDD_CONTENT
from nadscan.learning.names import Algorithm
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, NOON, events, nadscan, saved
from tests.kdd_rows import HEADER, KINDS, OUTLIER, kdd_rows, kdd_text

NORMAL, NEPTUNE, SATAN = (
    kdd_rows(1, label=name, src_bytes=400, dst_bytes=400)[0] for name in list(KINDS)[:3]
)
ROWS = [NORMAL, NEPTUNE, NORMAL, SATAN, NEPTUNE]


def scanned(folder, *arguments):
    result = nadscan("scan", *arguments, "--format", "json", "--summary", folder / "summary")
    return result, json.loads((folder / "summary").read_text())


@pytest.mark.slow
def test_rows_are_reported_by_class_and_service_with_their_row_numbers(kdd_model, tmp_path):
    path = saved(tmp_path, kdd_text([HEADER, *ROWS]))
    os.utime(path, (NOON, NOON))
    result, summary = scanned(tmp_path, path, "--model", kdd_model("greedy"), "--fail-on", "low")
    assert [
        (e["rule"]["id"], e["nadscan"]["service"], e["nadscan"]["rows"], e["@timestamp"])
        for e in events(result.stdout)
    ] == [
        ("dos", "private", [2, 5], "2025-03-04T12:00:00.000000Z"),
        ("probe", "other", [4], "2025-03-04T12:00:00.000000Z"),
    ]
    assert [summary[key] for key in ("flows", "flagged_flows", "exit_status")] == [5, 3, 1]
    assert nadscan("scan", path, "--model", kdd_model("greedy")).stdout.startswith(
        "The model flagged 3 of 5 rows.\n\n"
        "Severity  Class  Service  Rows\n"
        "low       dos    private     2\n"
        "    rows 2, 5\n"
        "low       probe  other       1\n"
        "    row 4\n"
    )


def test_rows_on_a_pipe_get_the_nslkdd_model():
    assert nadscan("scan", "-", input=kdd_text(ROWS)).stdout.count("\nModel      nslkdd ")


def test_escapes_and_markup_in_a_service_are_not_interpreted(tmp_path):
    rows = kdd_rows(3, label="normal", **OUTLIER, service="\x1b[31m[bold]x")
    output = nadscan("scan", saved(tmp_path, kdd_text(rows))).stdout
    assert ("\x1b" in output, "\\x1b[31m[bold]x" in output) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["scan", "--model", "traffic"], 3), (["scan", EXAMPLE_CSV], 4), (["flows"], 3)],
)
def test_kdd_rows_are_refused_where_flows_are_needed(tmp_path, arguments, status):
    result = nadscan(*arguments, saved(tmp_path, kdd_text(ROWS)))
    assert result.exit_code == status
    assert "it holds KDD features, not flows" in result.stderr


@pytest.mark.parametrize("column", ["duration", "service"])
def test_a_missing_column_is_named(tmp_path, column):
    index = HEADER.index(column)
    content = kdd_text(row[:index] + row[index + 1 :] for row in [HEADER, *ROWS])
    result = nadscan("scan", saved(tmp_path, content))
    assert (result.exit_code, result.stderr.endswith(f"not available: {column}\n")) == (3, True)


def test_exported_features_get_the_verdicts_of_their_traffic(tmp_path):
    nadscan("flows", EXAMPLE_PCAP, "--schema", "kdd", "--output", tmp_path / "rows.csv")
    _, from_rows = scanned(tmp_path, tmp_path / "rows.csv")
    _, from_traffic = scanned(tmp_path, EXAMPLE_PCAP, "--model", "nslkdd")
    assert from_rows["flagged_flows"] == from_traffic["flagged_flows"] < from_rows["flows"]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", Algorithm)
def test_every_algorithm_trains_and_scans_traffic(kdd_model, algorithm, tmp_path):
    if algorithm in (Algorithm.NEURAL_NETWORK, Algorithm.LSTM):
        pytest.importorskip("torch")
    result, summary = scanned(tmp_path, EXAMPLE_CSV, "--model", kdd_model(algorithm))
    assert (result.exit_code, summary["flows"]) == (0, 3053)
    assert summary["lacking_features"] == list(KDD_CONTENT)
    assert summary["assumed_features"] == ["wrong_fragment", "urgent"]


def test_the_summary_says_when_the_input_is_far_from_what_was_learnt(
    kdd_model, kdd_folder, tmp_path
):
    model = ("--model", kdd_model("greedy"))
    result, summary = scanned(tmp_path, kdd_folder / "KDDTest+.txt", *model)
    assert (summary["far_outside_training"], result.stderr) == (False, "")

    outliers = saved(tmp_path, kdd_text(kdd_rows(40, label="normal", **OUTLIER)))
    result, summary = scanned(tmp_path, outliers, *model)
    assert (summary["far_outside_training"], summary["unfamiliar_share"]) == (True, 1)
    assert "100% of the rows lie far outside" in result.stderr
    assert "Caution    100% of the rows lie far outside" in nadscan("scan", outliers, *model).stdout
