import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.errors import ModelError
from nadscan.core.table import Table
from nadscan.features import behaviour
from nadscan.model import file as model_file
from nadscan.model.bundled import find_model
from nadscan.model.file import read_model, write_model
from nadscan.outputs.models.card import render_card
from tests.helpers import saved

BUNDLED = find_model("traffic")


def tampered(folder, change):
    """The bundled model after `change(manifest, first_trees, arrays)`."""
    with zipfile.ZipFile(BUNDLED) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in names}
    change(manifest, manifest["fits"][0]["classifier"]["members"][1]["members"][0], arrays)
    with zipfile.ZipFile(folder / "model", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w") as file:
                np.save(file, array)
    return folder / "model"


def array_change(name, function):
    def change(manifest, trees, arrays):
        arrays[trees[name]["file"]] = function(arrays[trees[name]["file"]])

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (array_change("left", np.zeros_like), "child does not follow"),
        (array_change("right", lambda right: right + 10**6), "child does not follow"),
        (array_change("roots", np.zeros_like), "two parents"),
        (array_change("roots", lambda roots: roots - 1), "root is not a node"),
        (array_change("feature", lambda feature: feature + 500), "unknown feature"),
        (array_change("value", lambda value: value * np.nan), "not a number"),
        (array_change("threshold", lambda values: values[1:]), "wrong type or size"),
        (array_change("value", lambda value: value.astype(object)), "allow_pickle"),
        (lambda manifest, trees, arrays: trees.update(kind="eval"), "no scorer of the kind"),
        (lambda manifest, trees, arrays: trees.update(left=trees["right"]), "used twice"),
        (lambda manifest, trees, arrays: manifest.update(classes=["normal"]), "class is unknown"),
        (lambda manifest, trees, arrays: manifest.update(format_version=3), "Upgrade nadscan"),
        (lambda manifest, trees, arrays: manifest.pop("fits"), "not a valid nadscan model"),
    ],
)
def test_an_invalid_model_is_refused(tmp_path, change, cause):
    with pytest.raises(ModelError, match=cause):
        read_model(tampered(tmp_path, change))


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(tmp_path, share):
    content = BUNDLED.read_bytes()
    with pytest.raises(ModelError, match="not a nadscan model"):
        read_model(saved(tmp_path, content[: int(share * len(content))]))


def test_the_size_limit_is_checked_before_unpacking(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", BUNDLED.stat().st_size)
    with pytest.raises(ModelError, match="unpacks to more than"):
        read_model(BUNDLED)


def test_saving_a_loaded_model_loses_nothing(model):
    file = io.BytesIO()
    write_model(model, file)
    with zipfile.ZipFile(file) as again, zipfile.ZipFile(BUNDLED) as original:
        assert {m.filename: m.CRC for m in again.filelist} == {
            m.filename: m.CRC for m in original.filelist
        }


def test_missing_features_are_named(model):
    with pytest.raises(ModelError, match=r"not available: is_tcp$"):
        model.fit_for(Table(dict.fromkeys(behaviour.NAMES[1:], np.zeros(1))))


def test_a_damaged_array_header_is_refused(tmp_path):
    with zipfile.ZipFile(BUNDLED) as source, zipfile.ZipFile(tmp_path / "model", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b",), }", b",(, }", 1))
    with pytest.raises(ModelError, match="a damaged one"):
        read_model(tmp_path / "model")


def test_a_card_with_a_number_past_any_float_is_still_shown(tmp_path):
    def change(manifest, trees, arrays):
        manifest["card"]["fits"][0]["validation"]["f1"] = 10**400

    assert "does not say how" in render_card("model", read_model(tampered(tmp_path, change)))
