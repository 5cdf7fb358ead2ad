"""Recognising the rows that a model learnt from, however their file was saved since.

A model's card keeps only the lowest fingerprints, which are a random sample and give no row away.
"""

from collections.abc import Iterable

import numpy as np

from nadscan.core.flow import KEY_COLUMNS, Array, Flows

_KEPT = 1000
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints_of(columns: Iterable[Array]) -> Array:
    """32 bits for each row of these whole numbers."""
    mixed = np.ones(1, np.uint64)
    for column in columns:
        mixed = (mixed ^ (mixed >> 29) ^ column.astype(np.uint64)) * _ODD_NUMBER
    return (mixed >> 32).astype(np.uint32)


def flow_fingerprints(flows: Flows) -> Array:
    return fingerprints_of(flows[name] for name in ("start_us", *KEY_COLUMNS))


def sketch_of(fingerprints: Array) -> str:
    return np.unique(fingerprints)[:_KEPT].astype(">u4").tobytes().hex()


def share_in(sketch: object, fingerprints: Array) -> float | None:
    """An estimate of the share of these rows that the sketch was made from. None if it has none."""
    try:
        kept = np.frombuffer(bytes.fromhex(str(sketch)), ">u4")
    except ValueError:
        return None
    sample = np.unique(fingerprints[fingerprints <= kept.max(initial=0)])
    return float(np.isin(sample, kept).mean()) if len(sample) else None
