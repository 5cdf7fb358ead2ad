"""The way from bytes to outputs runs in one direction."""

import ast
import graphlib

from tests.helpers import ROOT

SOURCES = list((ROOT / "nadscan").rglob("*.py"))

# Each may import only from the lines above its own.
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
    """The full name of each module or object that the file imports."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                f"{getattr(node, 'module', '')}.{one.name}".lstrip(".") for one in node.names
            )


def imports():
    """Each part of the package, with the first two names of each module that it imports."""
    for path in SOURCES:
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        yield from ((part, *f"{name}.".split(".")[:2]) for name in imported(path))


def test_no_part_imports_one_of_its_own_layer_or_a_later_one():
    pairs = {(part, other) for part, top, other in imports() if top == "nadscan" and other in RANKS}
    assert {part for part, _, _ in imports()} <= RANKS.keys()
    assert {
        (one, other) for one, other in pairs if one != other and RANKS[one] <= RANKS[other]
    } == set()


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


def test_the_heavy_libraries_each_stay_in_one_part():
    found = {(top, part) for part, top, _ in imports() if top in OWNERS}
    assert found == {*OWNERS.items(), ("sklearn", "outputs")}  # For the curves of `--plots`.
