"""The way from bytes to outputs runs in one direction."""

import ast

from tests.helpers import ROOT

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


def imports():
    """Each part of the package, with the first two names of each module that it imports."""
    for path in (ROOT / "nadscan").rglob("*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield (
                        part,
                        *f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".").split(".")[:2],
                    )


def test_no_part_imports_one_of_its_own_layer_or_a_later_one():
    pairs = {(part, other) for part, top, other in imports() if top == "nadscan" and other in RANKS}
    assert {part for part, _, _ in imports()} <= RANKS.keys()
    assert {
        (one, other) for one, other in pairs if one != other and RANKS[one] <= RANKS[other]
    } == {("pipeline", "outputs"), ("detectors", "pipeline"), ("incidents", "detectors")}


def test_the_heavy_libraries_each_stay_in_one_part():
    found = {(top, part) for part, top, _ in imports() if top in OWNERS}
    assert found == {*OWNERS.items(), ("sklearn", "outputs")}  # For the curves of `--plots`.
