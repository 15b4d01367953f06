"""The user's plug-in files, and what they define."""

import ast
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.migration.slicing import needed_by
from lengthlab.plugins.code import Code

ROLES = ("measure", "decoder", "view", "loss")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


@dataclass(frozen=True, eq=False)
class Plugin:
    """One decorated function or class of a user's file."""

    role: str
    name: str
    line: int
    whole_code: Code  # of its file
    # What else its results depend on: see pipeline/plugin_inputs.py.
    inputs: Mapping[str, Any] = field(default_factory=dict)
    is_sliced: bool = False  # True runs it as release 70a08d9 did, for the work made then.

    @cached_property
    def code(self) -> Code:
        """What runs."""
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
        """`sources` and `inputs` are by each file's path. `sliced` holds such as `loss focal`."""
        self.sources, self.inputs, self.sliced = dict(sources), dict(inputs or {}), sorted(sliced)
        self.files = {
            path: Code(path, source, _parsed(path, source).body) for path, source in sources.items()
        }
        self._found: dict[str, dict[str, Plugin]] = {role: {} for role in ROLES}
        for path, code in self.files.items():
            for plugin in _plugins_in(code, self.inputs.get(path, {})):
                if other := self._found[plugin.role].get(plugin.name):
                    raise plugin.fault(f"is already defined in {other.path}, line {other.line}")
                is_sliced = f"{plugin.role} {plugin.name}" in self.sliced
                self._found[plugin.role][plugin.name] = replace(plugin, is_sliced=is_sliced)

    def __iter__(self) -> Iterator[Plugin]:
        return (plugin for of_role in self._found.values() for plugin in of_role.values())

    @classmethod
    def read(cls, paths: Iterable[str]) -> "Plugins":
        """From the files as they are now."""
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
        return self._found[role]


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
            aliases = [each.asname for each in node.names if each.name == "lengthlab"]
            spellings |= {f"{alias}.{role}": role for alias in aliases for role in ROLES}
        elif isinstance(node, ast.ImportFrom) and node.module == "lengthlab":
            names = {each.asname or each.name: each.name for each in node.names}
            spellings |= {role: role for role in ROLES if "*" in names}
            spellings |= {alias: name for alias, name in names.items() if name in ROLES}
    return spellings


def _refuse_neighbours(path: str, source: str, folder: Path) -> None:
    """A neighbouring module is in no fingerprint, so an edit to it would leave stale results."""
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
