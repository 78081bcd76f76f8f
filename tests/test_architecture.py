"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import graphlib
import inspect

from mypy import build, nodes
from mypy.find_sources import create_source_list
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions

import user_memory
from tests.support import REPOSITORY

SOURCE = REPOSITORY / "user_memory"
MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "update", "setdefault", "sort"}


def modules_that_change_a_ledger(sources):
    """Ledgers are told by their type, as mypy infers it, so no name of a variable hides one."""
    options = Options()
    options.export_types = options.preserve_asts = options.ignore_missing_imports = True
    options.incremental, options.python_executable = False, None
    checked = build.build(create_source_list(list(map(str, sources)), options), options)
    for name, module in checked.files.items():
        if not name.startswith(("user_memory", "planted")):
            continue
        fields_of_ledgers = {
            (node.line, node.column, node.name)
            for node in get_subexpressions(module)
            if isinstance(node, nodes.MemberExpr)
            if "core.ledger.Ledger" in str(checked.types.get(node.expr)).partition("[")[0]
        }
        with open(module.path, encoding="utf-8") as file:  # noqa: PTH123
            changed = map(changed_attribute, ast.walk(ast.parse(file.read())))
        if not fields_of_ledgers.isdisjoint(changed):
            yield name


def changed_attribute(node):
    """The place and name of the attribute that the node assigns to, deletes from or mutates."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in MUTATORS:
        node = node.func.value
    elif not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return None
    while isinstance(node, ast.Subscript):
        node = node.value
    return (node.lineno, node.col_offset, node.attr) if isinstance(node, ast.Attribute) else None


def test_only_an_edit_and_its_undoing_change_a_ledger(tmp_path):
    planted = tmp_path / "planted.py"
    planted.write_text(
        "from user_memory.engine import Engine\n"
        "def tidy(engine: Engine) -> None:\n"
        "    ours = engine.read()\n"
        "    ours.progress['x'] = 1\n"
    )
    writers = set(modules_that_change_a_ledger([SOURCE, planted]))
    # A store fills a new ledger as it reads one.
    outside_storage = {name for name in writers if not name.startswith("user_memory.storage")}
    assert outside_storage == {"planted", "user_memory.core.edit", "user_memory.core.undo"}


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(REPOSITORY).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
        if path.name != "__init__.py"
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imports[name] |= {node.module, *(f"{node.module}.{n.name}" for n in node.names)}
    order = graphlib.TopologicalSorter(imports).static_order()  # It raises at a cycle.
    assert paths.keys() <= set(order)


def test_every_public_name_and_verb_has_a_docstring():
    exported = [getattr(user_memory, name) for name in user_memory.__all__]
    classes = (user_memory.MemoryClient, user_memory.UserMemory, user_memory.MemoryBase)
    methods = [
        method
        for kind in (*classes, user_memory.BaseMemoryManager, user_memory.MemoryStore)
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    ]
    assert [each.__qualname__ for each in (*exported, *methods) if not each.__doc__] == []
