"""A kernel still runs when its cache is damaged or cannot be written."""

import os
import resource
import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT, saved

pytestmark = pytest.mark.slow
SCRIPT = """
from nadscan.engine.jit import kernel

@kernel
def doubled(number):
    return 2 * number

print(doubled(21), "cached" if doubled.stats.cache_hits else "compiled")
"""
DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed inside": lambda content: content[:200] + bytes(400) + content[600:],
}


@pytest.fixture
def run(tmp_path):
    script = saved(tmp_path, SCRIPT, "script.py")
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def output(max_file_bytes=resource.RLIM_INFINITY):
        return subprocess.check_output(
            [sys.executable, script],
            env=os.environ | variables,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes,) * 2),
            text=True,
        ).strip()

    return output


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path, run, ending, damage):
    run()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [run(), run()] == ["42 compiled", "42 cached"]


def test_a_full_disk_only_prevents_caching(tmp_path, run):
    assert [run(0), run(2000), run(), run()] == ["42 compiled"] * 3 + ["42 cached"]
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert run(0) == "42 compiled"


def test_numbas_version_has_an_upper_bound():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert "<" in next(name for name in dependencies if name.startswith("numba"))
