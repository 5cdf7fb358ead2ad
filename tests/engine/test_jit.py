"""A kernel is never stale, and still runs when its cache is damaged or cannot be written."""

import ast
import os
import resource
import subprocess
import sys
import tomllib

import pytest

from nadscan.engine import jit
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


def files_compiled_into(path):
    """Yield the package's files from which this file's compiled functions take a name."""
    body, origins = ast.parse(path.read_text()).body, {}
    for node in body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nadscan."):
            module = ROOT / node.module.replace(".", "/")
            for name in node.names:
                origin = module / name.name if module.is_dir() else module
                origins[name.asname or name.name] = origin.with_suffix(".py")
    for node in body:
        if {"kernel", "inlined"} & set(map(ast.unparse, getattr(node, "decorator_list", []))):
            parts = (part for statement in node.body for part in ast.walk(statement))
            names = {part.id for part in parts if isinstance(part, ast.Name)}
            yield from (origins[name] for name in names & origins.keys())


def test_the_caches_checksum_covers_every_file_that_kernels_import_from():
    package = ROOT / "nadscan"
    used = {file for path in package.rglob("*.py") for file in files_compiled_into(path)}
    assert package / "core/flow.py" in used
    assert used <= {package / name for name in jit._SHARED_FILES}


def test_numbas_version_has_an_upper_bound():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert "<" in next(name for name in dependencies if name.startswith("numba"))
