"""The part of a plug-in's file that release 70a08d9 ran, and hashed, for one definition.

A model that was trained with such a part is kept, and goes on reading its sources through it.
"""

import ast
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement, and the global names that tie it to the others."""

    node: ast.stmt
    defines: set[str]
    uses: set[str]
    acts_on: set[str]  # the names that it may change through a call, as the file loads
    always_counts: bool  # Its effect has no name, as with `sys.setrecursionlimit(9000)`.


def _statements_of(tree: ast.Module) -> list[Statement]:
    """The file's statements, with one for each imported name. Its own checks are left out."""
    return [
        _statement(node)
        for whole in tree.body
        if not (_is_docstring(whole) or _is_main_guard(whole) or isinstance(whole, ast.Assert))
        for node in _one_import_each(whole)
    ]


def needed_by(name: str, tree: ast.Module) -> list[ast.stmt]:
    """The statements that define `name`, what they use, and whatever could change any of it."""
    statements = _statements_of(tree)
    changeable = {name for statement in statements for name in _changeable_names(statement)}
    kept = {statement for statement in statements if statement.always_counts}
    while True:
        needed = _reachable({name}.union(*(statement.uses for statement in kept)), statements)
        # `LAST = TABLE.pop()` matters to whoever reads TABLE, even if nothing reads LAST.
        more = {
            statement
            for statement in set(statements) - kept
            if statement.defines & needed
            or _reachable(statement.acts_on, statements) & needed & changeable
        }
        if not more:
            return [statement.node for statement in statements if statement in kept]
        kept |= more


def leaves_out_a_call(part: list[ast.stmt], tree: ast.Module) -> bool:
    """Whether the whole file might behave otherwise: it calls something that the part does not."""
    kept = set(map(ast.dump, part))
    left_out = (node for node in tree.body if ast.dump(node) not in kept)
    return any(
        isinstance(inner, ast.Call)
        for node in left_out
        if not _is_main_guard(node)
        for inner in _run_on_load(node, into_classes=True)
    )


def _reachable(names: set[str], statements: list[Statement]) -> set[str]:
    while True:
        grown = names.union(
            *(statement.uses for statement in statements if statement.defines & names)
        )
        if grown == names:
            return names
        names = grown


def _one_import_each(node: ast.stmt) -> Iterator[ast.stmt]:
    if isinstance(node, ast.Import):
        yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
    else:
        yield node


def _statement(node: ast.stmt) -> Statement:
    on_load = list(_run_on_load(node, into_classes=True))
    defines = {name for part in _run_on_load(node, into_classes=False) for name in _bound(part)}
    names = {part.id for part in on_load if isinstance(part, ast.Name)}
    return Statement(
        node=node,
        defines=defines,
        uses=_global_names(node),
        acts_on=names if any(map(_makes_a_call, on_load)) else set(),
        always_counts=not defines or any(map(_has_a_nameless_effect, on_load)),
    )


def _run_on_load(node: ast.AST, into_classes: bool) -> Iterator[ast.AST]:
    """The node and all in it, but for the bodies of functions, and perhaps of classes."""
    yield node
    for field, value in ast.iter_fields(node):
        has_own_scope = isinstance(node, ast.FunctionDef) or (
            isinstance(node, ast.ClassDef) and not into_classes
        )
        is_loop_variable = field == "target" and isinstance(node, ast.comprehension)
        if not (is_loop_variable or (field == "body" and has_own_scope)):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _run_on_load(child, into_classes)


def _bound(node: ast.AST) -> list[str]:
    if isinstance(node, _DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.split(".")[0]]
    return [node.id] if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else []


def _makes_a_call(node: ast.AST) -> bool:
    """A decorator or a base class may register what it is given, and `+=` may work in place."""
    hidden = getattr(node, "decorator_list", None) or getattr(node, "bases", None)
    return isinstance(node, ast.Call | ast.AugAssign) or bool(hidden)


def _has_a_nameless_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.ImportFrom):
        return node.module == "__future__" or node.names[0].name == "*"
    return isinstance(node, ast.Expr) and not _is_docstring(node)


def _changeable_names(statement: Statement) -> set[str]:
    """What it defines, unless that is a module, a plain function or a literal such as 1e-6."""
    node = statement.node
    rebound = {
        name for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names
    }
    is_fixed = (
        isinstance(node, _IMPORTS)
        or (isinstance(node, ast.FunctionDef) and not node.decorator_list)
        or (isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant))
    )
    return rebound if is_fixed else rebound | statement.defines


def _global_names(node: ast.stmt) -> set[str]:
    def inside(scope: symtable.SymbolTable) -> set[str]:
        is_function = isinstance(scope, symtable.Function)
        names = {
            symbol.get_name()
            for symbol in scope.get_symbols()
            if symbol.is_global() or not is_function
        }
        return names.union(*map(inside, scope.get_children()))

    names = inside(symtable.symtable(ast.unparse(node), "", "exec"))
    if isinstance(node, _DEFINITIONS):
        return names
    # Every name counts outside a definition, where versions of Python differ on what is local.
    return names | {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_main_guard(node: ast.stmt) -> bool:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in guards
