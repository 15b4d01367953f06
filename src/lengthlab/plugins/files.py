"""The user's plug-in files: what they define, running them once, and their hashes."""

import ast
import json
import linecache
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from importlib.util import decode_source
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.migration.slicing import needed_by
from lengthlab.plugins.seeding import (
    Generators,
    restoring_global_generators,
    seed_global_generators,
)

ROLES = ("measure", "decoder", "view", "loss")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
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
    """Where an error came through a plug-in, as in "ideas.py, line 7: "; otherwise nothing."""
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
        parts = [part for part in node.values if getattr(part, "value", None) != ""]
        return ["JoinedStr", _as_data(parts)]
    # Each version of Python adds fields, which stay empty in code that does not use them.
    fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, {name: _as_data(fields[name]) for name in sorted(fields)}]


@dataclass(frozen=True, eq=False)
class Plugin:
    """One decorated function or class of a user's file."""

    role: str
    name: str
    line: int
    whole_code: Code  # of its file
    # What else its results depend on: see store/plugin_inputs.py.
    inputs: Mapping[str, Any] = field(default_factory=dict)
    is_sliced: bool = False  # True runs it as release 70a08d9 did, for the work made then.

    @cached_property
    def code(self) -> Code:
        """The statements that run."""
        if not self.is_sliced:
            return self.whole_code
        part = needed_by(self.name, ast.Module(self.whole_code.statements, []))
        return replace(self.whole_code, statements=part)

    @property
    def path(self) -> str:
        return self.code.path

    @property
    def digest(self) -> str:
        """What stands for it in fingerprints."""
        if self.is_sliced:
            return self.code.digest
        covered = json.dumps([self.code.digest, self.inputs], sort_keys=True)
        return sha256(covered.encode()).hexdigest()

    @property
    def definition(self) -> Any:
        """The function or class itself. This imports the user's file."""
        module, _ = self.code.imported
        return getattr(module, self.name)

    def fault(self, cause: str) -> LengthlabError:
        """An error that points at its definition."""
        return LengthlabError(f"{self.path}, line {self.line}: the {self.role} {self.name} {cause}")


class Plugins:
    """Everything that a run's plug-in files define. Finding it runs none of their code."""

    def __init__(
        self,
        sources: Mapping[str, str],
        inputs: Mapping[str, Mapping[str, Any]] | None = None,
        sliced: Collection[str] = (),
    ) -> None:
        """`sources` and `inputs` are by each file's path. `sliced` has items like `loss focal`."""
        self.sources, self.inputs, self.sliced = dict(sources), dict(inputs or {}), sorted(sliced)
        self.files = {
            path: Code(path, source, _parsed(path, source).body) for path, source in sources.items()
        }
        self._by_role: dict[str, dict[str, Plugin]] = {role: {} for role in ROLES}
        for path, code in self.files.items():
            for plugin in _plugins_in(code, self.inputs.get(path, {})):
                if other := self._by_role[plugin.role].get(plugin.name):
                    raise plugin.fault(f"is already defined in {other.path}, line {other.line}")
                is_sliced = f"{plugin.role} {plugin.name}" in self.sliced
                self._by_role[plugin.role][plugin.name] = replace(plugin, is_sliced=is_sliced)

    def __iter__(self) -> Iterator[Plugin]:
        return (plugin for of_role in self._by_role.values() for plugin in of_role.values())

    @classmethod
    def read(cls, paths: Iterable[str]) -> "Plugins":
        """Read the files as they are now."""
        sources = {}
        for path in paths:
            file = Path(path).expanduser()
            try:
                sources[path] = decode_source(file.read_bytes())
            except OSError as error:
                cause = f"{error.strerror} (looked in {file.absolute().parent})"
                raise LengthlabError(f"config: plugins: {path}: {cause}") from None
            except (SyntaxError, UnicodeDecodeError):
                raise LengthlabError(f"{path}: not UTF-8 text; save as UTF-8") from None
            _refuse_neighbours(path, sources[path], file.parent)
        return cls(sources)

    def of(self, role: str) -> dict[str, Plugin]:
        """The plug-ins of one role, by name."""
        return self._by_role[role]


def _parsed(path: str, source: str) -> ast.Module:
    try:
        compile(source, path, "exec")  # It finds faults that parsing alone does not.
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise LengthlabError(f"{path}, line {line}: {type(error).__name__}: {cause}") from None
    return ast.parse(source, path)


def _plugins_in(code: Code, inputs: Mapping[str, Any]) -> Iterator[Plugin]:
    tree = ast.Module(code.statements, [])
    roles = _decorator_spellings(tree)
    for node in ast.walk(tree):
        if not isinstance(node, _DEFINITIONS):
            continue
        for decorator in node.decorator_list:
            spelling = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if spelling not in roles:
                continue
            plugin = Plugin(roles[spelling], node.name, node.lineno, code, inputs)
            if isinstance(decorator, ast.Call):
                raise plugin.fault(f"needs a plain @{spelling}, with no brackets")
            if node not in tree.body:
                raise plugin.fault("must be defined at the top level of the file")
            if sum(node.name in _names_bound(statement) for statement in tree.body) > 1:
                raise plugin.fault("has a name that the file defines twice")
            yield plugin


def _names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name for alias in statement.names]
    return list(map(ast.unparse, statement.targets)) if isinstance(statement, ast.Assign) else []


def _decorator_spellings(tree: ast.Module) -> dict[str, str]:
    """Each way that this file can write a decorator, such as `ll.measure`, and its role."""
    spellings = {f"lengthlab.{role}": role for role in ROLES}
    for node in tree.body:
        if isinstance(node, ast.Import):
            aliases = [alias.asname for alias in node.names if alias.name == "lengthlab"]
            spellings |= {f"{alias}.{role}": role for alias in aliases for role in ROLES}
        elif isinstance(node, ast.ImportFrom) and node.module == "lengthlab":
            names = {alias.asname or alias.name: alias.name for alias in node.names}
            spellings |= {role: role for role in ROLES if "*" in names}
            spellings |= {alias: name for alias, name in names.items() if name in ROLES}
    return spellings


def _refuse_neighbours(path: str, source: str, folder: Path) -> None:
    """Refuse the import of a user's own module: an edit to it would leave stale results."""
    for node in ast.walk(_parsed(path, source)):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = [node.module] if node.module else []
            modules = [*package, *(".".join([*package, alias.name]) for alias in node.names)]
        elif isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path":
            raise LengthlabError(
                f"{path}, line {node.lineno}: edits to a module found through sys.path would "
                "rerun nothing; move what you need from it into this file"
            )
        else:
            continue
        for module in modules:
            stem = module.replace(".", "/")
            files = (f"{stem}.py", f"{stem}/__init__.py")
            if any((home / file).is_file() for home in (folder, Path()) for file in files):
                raise LengthlabError(
                    f"{path}, line {node.lineno}: edits to your module {module} would rerun "
                    "nothing; move what you need from it into this file"
                )
