"""Read and write model files: zips of a JSON manifest and NumPy arrays. Loading runs no code."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.flow import Array
from nadscan.model.bundled import find_model
from nadscan.model.classifiers import Binary, GreedyVote, Hybrid, NoveltyFeatures, VoteWithNovelty
from nadscan.model.distances import Centres, KernelMachine, LocalOutlier, Mahalanobis, Neighbours
from nadscan.model.ensembles import Layer, Network, Scaled, Stack, Vote
from nadscan.model.model import Fit, Model
from nadscan.model.scorer import require
from nadscan.model.trees import Trees

FORMAT_VERSION = 2  # It adds a greedy vote's `min_score` to version 1.
MAX_MODEL_BYTES = 1 << 30  # Once unpacked.

_MANIFEST = "manifest.json"

# These names, and the fields of these classes, are the file format.
_KINDS: dict[str, Any] = {
    "fit": Fit,
    "binary": Binary,
    "greedy": GreedyVote,
    "hybrid": Hybrid,
    "guarded": VoteWithNovelty,
    "outline": NoveltyFeatures,
    "scaled": Scaled,
    "stack": Stack,
    "vote": Vote,
    "trees": Trees,
    "network": Network,
    "layer": Layer,
    "kernel": KernelMachine,
    "neighbours": Neighbours,
    "local-outlier": LocalOutlier,
    "centres": Centres,
    "ellipse": Mahalanobis,
}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_HEADINGS = ("dataset", "algorithm", "schema", "classes", "fits")


def write_model(model: Model, file: IO[bytes]) -> None:
    """The same model always gives the same bytes."""
    arrays: dict[str, Array] = {}
    manifest = {
        "format_version": FORMAT_VERSION,
        "card": model.card,
        **{heading: _encode(getattr(model, heading), arrays) for heading in _HEADINGS},
    }
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(manifest, indent=1, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), content.getvalue(), zipfile.ZIP_DEFLATED)


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"kind": "array", "file": name}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if type(value) in _KIND_NAMES:
        parts = {part.name: _encode(getattr(value, part.name), arrays) for part in fields(value)}
        return {"kind": _KIND_NAMES[type(value)], **parts}
    return value


def read_model(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive)
    except OSError as error:
        cause = error.strerror or "not a nadscan model"
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, SyntaxError):
        cause = "not a nadscan model, or a damaged one"
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, MemoryError) as error:
        cause = f"not a valid nadscan model ({error})"
    except ModelError as error:
        cause = str(error)
    raise ModelError(f"{path}: {cause}")


def _read_archive(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
        raise ModelError(f"the model unpacks to more than {MAX_MODEL_BYTES >> 20:,} MB")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ModelError(
            f"the model has format version {manifest['format_version']}, "
            f"and this nadscan reads up to version {FORMAT_VERSION}. Upgrade nadscan"
        )
    unread = set(archive.namelist())

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        kind = value.pop("kind")
        if kind == "array":
            # The size limit holds only if each array is read just once.
            require(value["file"] in unread, "an array is missing or used twice")
            unread.remove(value["file"])
            with archive.open(value["file"]) as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        require(kind in _KINDS, f"this nadscan has no scorer of the kind {kind}")
        return _KINDS[kind](**{name: decode(part) for name, part in value.items()})

    model = Model(card=manifest["card"], **{name: decode(manifest[name]) for name in _HEADINGS})
    model.check()
    return model


@dataclass(frozen=True)
class LoadedModel:
    name: str  # As the user gave it.
    model: Model
    content: bytes = field(repr=False)  # The model file.

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def open_model(name_or_path: str) -> LoadedModel:
    path = find_model(name_or_path)
    return LoadedModel(name_or_path, read_model(path), path.read_bytes())
