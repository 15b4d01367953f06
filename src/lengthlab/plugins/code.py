"""A plug-in's code: running it once, and a hash that stands for it."""

import ast
import json
import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.plugins.seeding import (
    Generators,
    restoring_global_generators,
    seed_global_generators,
)

_MODULE_PREFIX = "lengthlab_plugin_"


@dataclass(frozen=True, eq=False)
class Code:
    """The statements of a user's file."""

    path: str
    source: str  # as it was when the run began
    statements: list[ast.stmt]

    @cached_property
    def digest(self) -> str:
        return digest_of(self.statements)

    def nodes(self) -> list[ast.AST]:
        """Every node of its syntax tree."""
        return [node for statement in self.statements for node in ast.walk(statement)]

    @cached_property
    def imports(self) -> set[str]:
        """The top-level names of the modules that it imports, inside functions too."""
        return _imports_in(self.nodes())

    @cached_property
    def imported(self) -> tuple[ModuleType, Generators]:
        """The module, and the global random generators as it left them. This runs the code."""
        module = ModuleType(_MODULE_PREFIX + self.digest)
        module.__file__ = self.path
        sys.modules[module.__name__] = module  # Dataclasses and pydantic look it up.
        # Tracebacks must quote the text that runs, whatever the file holds by now.
        linecache.cache[self.path] = (0, None, self.source.splitlines(True), self.path)
        if "torch" in _imports_in(self.statements):
            import_module("torch")  # so that it is seeded too
        try:
            with restoring_global_generators():
                seed_global_generators(0)  # A table drawn as the file loads is one in every job.
                exec(compile(ast.Module(self.statements, []), self.path, "exec"), vars(module))
                return module, Generators.now()
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise LengthlabError(f"{place_in_plugin(error)}{cause}") from error


def _imports_in(nodes: Iterable[ast.AST]) -> set[str]:
    modules = []
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def plugin_path(frame: FrameType) -> str | None:
    """The file of the plug-in whose code this frame runs, if it runs any."""
    is_plugin = str(frame.f_globals.get("__name__")).startswith(_MODULE_PREFIX)
    return frame.f_code.co_filename if is_plugin else None


def place_in_plugin(error: BaseException) -> str:
    """Such as "ideas.py, line 7: ", if the error came through a plug-in; otherwise nothing."""
    places = [
        f"{path}, line {line}: "
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (path := plugin_path(frame))
    ]
    return places[-1] if places else ""


def digest_of(nodes: list[ast.stmt]) -> str:
    """A hash that comments, docstrings, layout and the version of Python leave alone."""
    return sha256(json.dumps(_as_data(nodes)).encode()).hexdigest()


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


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
