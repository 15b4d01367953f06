"""The part of a Python file that one of its definitions depends on.

A plug-in runs from that part alone, and its fingerprint is that part's hash. So one file may hold
a measure and a loss, and editing the measure retrains nothing.
"""

import ast
import json
import symtable
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement, and the global names that tie it to the others."""

    node: ast.stmt
    defines: set[str]  # empty for one that runs only for its effect, such as TABLE.append(1)
    uses: set[str]
    calls_with: set[str]  # the names in the calls that it makes as the file loads


def statements_of(tree: ast.Module) -> list[Statement]:
    """The file's statements, with one for each imported name."""
    return [
        Statement(node, _defined_names(node), _global_names(node), _names_in_calls(node))
        for whole in tree.body
        if not _is_docstring(whole) and not _is_main_guard(whole)
        for node in _one_import_each(whole)
    ]


def needed_by(name: str, statements: list[Statement]) -> list[ast.stmt]:
    """The statements that define `name`, what they use, and whatever could change any of it."""
    variables = {
        variable
        for each in statements
        if isinstance(each.node, (*_ASSIGNMENTS, ast.ClassDef))
        for variable in each.defines
    }
    kept = {each for each in statements if not each.defines}
    while True:
        needed = _reachable({name}.union(*(each.uses for each in kept)), statements)
        # `LAST = TABLE.pop()` matters to whoever reads TABLE, even if nothing reads LAST.
        more = {
            each
            for each in set(statements) - kept
            if each.defines & needed or _reachable(each.calls_with, statements) & needed & variables
        }
        if not more:
            return [each.node for each in statements if each in kept]
        kept |= more


def digest_of(nodes: list[ast.stmt]) -> str:
    """A hash that comments, docstrings, layout and the version of Python leave alone."""
    return sha256(json.dumps(_as_data(nodes)).encode()).hexdigest()


def _reachable(names: set[str], statements: list[Statement]) -> set[str]:
    while True:
        grown = names.union(*(each.uses for each in statements if each.defines & names))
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


def _defined_names(node: ast.stmt) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        [alias] = node.names
        affects_everything = alias.name == "*" or getattr(node, "module", "") == "__future__"
        return set() if affects_everything else {alias.asname or alias.name.split(".")[0]}
    if isinstance(node, _ASSIGNMENTS):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        if not any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
            return _names_in(targets)
    return set()


def _global_names(node: ast.stmt) -> set[str]:
    def inside(scope: symtable.SymbolTable) -> set[str]:
        is_function = isinstance(scope, symtable.Function)
        own = {
            each.get_name() for each in scope.get_symbols() if each.is_global() or not is_function
        }
        return own.union(*map(inside, scope.get_children()))

    # Every name counts outside a definition, where versions of Python differ on what is local.
    names = inside(symtable.symtable(ast.unparse(node), "", "exec"))
    return names if isinstance(node, DEFINITIONS) else names | _names_in([node])


def _names_in_calls(node: ast.stmt) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return _names_in(node.decorator_list)
    makes_a_call = any(isinstance(part, ast.Call) for part in ast.walk(node))
    return _names_in([node]) - _defined_names(node) if makes_a_call else set()


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_main_guard(node: ast.stmt) -> bool:
    guards = isinstance(node, ast.If) and not node.orelse
    return guards and ast.unparse(node).startswith("if __name__ == '__main__':")


def _as_data(node: Any) -> Any:
    if isinstance(node, list):
        return [_as_data(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.JoinedStr):  # Some versions of Python put empty parts in an f-string.
        return [
            "JoinedStr",
            _as_data([each for each in node.values if getattr(each, "value", 0) != ""]),
        ]
    # Each version of Python adds fields, which stay empty in code that does not use them.
    fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, {name: _as_data(fields[name]) for name in sorted(fields)}]
