"""A model, with what tells it apart from others in a report."""

import hashlib
from dataclasses import dataclass

from nadscan.model.bundled import find_model
from nadscan.model.file import read_model
from nadscan.model.model import Model


@dataclass(frozen=True)
class NamedModel:
    name: str  # As the user gave it.
    sha256: str  # Of its file.
    model: Model


def named_model(name_or_path: str) -> NamedModel:
    path = find_model(name_or_path)
    model = read_model(path)
    with path.open("rb") as file:
        return NamedModel(name_or_path, hashlib.file_digest(file, "sha256").hexdigest(), model)
