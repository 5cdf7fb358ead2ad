from types import SimpleNamespace

import numpy as np
import pytest

from nadscan.engine import memory
from nadscan.engine.store import MemoryBuffer, SpillStore

MB = 1 << 20


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(free_mb, groups="", limits=()):
        (tmp_path / "own").write_text(groups)
        for name, text in limits:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(
            "psutil.virtual_memory", lambda: SimpleNamespace(available=free_mb * MB)
        )
        monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
        monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")

    return set_up


@pytest.mark.parametrize(("free_mb", "stored_mb"), [(700, 64), (2400, 300), (64_000, 512)])
def test_the_store_follows_free_memory(machine, free_mb, stored_mb):
    machine(free_mb)
    assert memory.bytes_to_store() == stored_mb * MB


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/\n", [("memory.max", 2400 * MB)]),
        ("0::/a/b\n", [("a/b/memory.max", "max"), ("a/memory.max", 2400 * MB)]),
        ("5:cpu:/a\n4:memory:/a\n0::/\n", [("memory/a/memory.limit_in_bytes", 2400 * MB)]),
    ],
)
def test_a_control_groups_limit_counts(machine, groups, limits):
    machine(64_000, groups, limits)
    assert memory.bytes_to_store() == 300 * MB


@pytest.mark.parametrize(("free_mb", "is_in_memory"), [(700, False), (64_000, True)])
def test_an_array_spills_only_if_memory_is_short(machine, tmp_path, free_mb, is_in_memory):
    machine(free_mb)
    stored = SpillStore(tmp_path).put(rows := np.arange(70 * MB // 8))
    assert isinstance(stored.buffer, MemoryBuffer) == is_in_memory
    assert np.array_equal(stored.read(), rows)
