"""The package's modules import each other in one direction only."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dask_frf"


def imports_in(node):
    """Yield the import statements at any depth, but for those that only a type checker follows."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports_in(child)


def import_graph(package):
    """Map each module of a package to those of its modules that it imports."""
    paths = {}
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        paths[name.removesuffix(".__init__")] = path
    graph = {}
    for module, path in paths.items():
        imported = set()
        for statement in imports_in(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(statement, ast.Import):
                imported.update(alias.name for alias in statement.names)
                continue
            assert statement.level == 0, f"{module} has a relative import, which this test cannot follow."
            for alias in statement.names:
                submodule = f"{statement.module}.{alias.name}"
                imported.add(submodule if submodule in paths else statement.module)
        graph[module] = imported & paths.keys()
    return graph


def find_cycle(package):
    try:
        TopologicalSorter(import_graph(package)).prepare()
    except CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


def test_there_is_no_import_cycle():
    assert find_cycle(PACKAGE) is None


@pytest.mark.parametrize(
    ("source", "is_cycle"),
    [
        ("import toy.a", True),
        ("from toy import a", True),
        ("def f():\n    from toy.a import g", True),
        ("if TYPE_CHECKING:\n    from toy.a import g", False),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    from toy.a import g", True),
    ],
)
def test_local_imports_count_and_those_for_types_do_not(source, is_cycle, tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "a.py").write_text("from toy.b import f")
    (package / "b.py").write_text(source)
    assert (find_cycle(package) is not None) == is_cycle
