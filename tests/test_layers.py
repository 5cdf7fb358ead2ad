"""Check that imports between the packages run in one direction, from bytes to outputs."""

import ast
import graphlib

from tests.helpers import ROOT

SOURCES = list((ROOT / "nadscan").rglob("*.py"))

# A package may import only from the lines above its own.
LAYERS = """
    core
    engine
    inputs model
    features
    incidents
    detectors
    pipeline
    learning outputs
    api
    cli __init__
    __main__
"""
RANKS = {name: rank for rank, line in enumerate(LAYERS.splitlines()) for name in line.split()}
OWNERS = {"typer": "cli", "sklearn": "learning", "lightgbm": "learning", "xgboost": "learning"}
OWNERS |= {"torch": "learning", "distributed": "engine", "scapy": "inputs"}


def imported(path):
    """Yield the full name of each module or object that the file imports."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names
            )


def imports():
    """Yield each subpackage, with the first two name components of each module that it imports."""
    for path in SOURCES:
        package = path.relative_to(ROOT).parts[1].removesuffix(".py")
        yield from ((package, *f"{name}.".split(".")[:2]) for name in imported(path))


def test_packages_import_only_from_earlier_layers():
    pairs = {(own, other) for own, top, other in imports() if top == "nadscan" and other in RANKS}
    assert {package for package, _, _ in imports()} <= RANKS.keys()
    assert {(a, b) for a, b in pairs if a != b and RANKS[a] <= RANKS[b]} == set()


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type checking count too."""
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in SOURCES}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {
        name: {full if full in paths else full.rpartition(".")[0] for full in imported(path)}
        for name, path in paths.items()
        if name != "nadscan"  # It exports the API, lazily.
    }
    assert "nadscan.core.flow" in list(graphlib.TopologicalSorter(graph).static_order())


def test_each_heavy_library_stays_in_one_package():
    found = {(top, package) for package, top, _ in imports() if top in OWNERS}
    assert found == {*OWNERS.items(), ("sklearn", "outputs")}  # For the curves of `--plots`.
