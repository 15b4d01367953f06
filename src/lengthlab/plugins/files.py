"""The user's plug-in files: what they define, and loading one definition."""

import ast
import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.plugins.seeding import restoring_global_generators, seed_global_generators
from lengthlab.plugins.slicing import DEFINITIONS, digest_of, needed_by, statements_of

ROLES = ("measure", "decoder", "view", "loss")
_MODULE_PREFIX = "lengthlab_plugin_"


@dataclass(frozen=True, eq=False)
class Plugin:
    """One decorated function or class of a user's file."""

    role: str
    name: str
    path: str
    line: int
    source: str  # of the whole file, as it was when the run began
    code: list[ast.stmt]  # the part of the file that it depends on

    @cached_property
    def digest(self) -> str:
        """What stands for it in fingerprints."""
        return digest_of(self.code)

    @property
    def lines(self) -> list[int]:
        """The first line of each statement that the digest covers."""
        return sorted({node.lineno for node in self.code})

    def fault(self, cause: str) -> LengthlabError:
        """An error that points at its definition."""
        return LengthlabError(f"{self.path}, line {self.line}: the {self.role} {self.name} {cause}")

    @cached_property
    def definition(self) -> Any:
        """The function or class itself. This runs the user's code."""
        module = ModuleType(_MODULE_PREFIX + self.digest)
        module.__file__ = self.path
        sys.modules[module.__name__] = module  # Dataclasses and pydantic look it up.
        # Tracebacks must quote the text that runs, whatever the file holds by now.
        linecache.cache[self.path] = (0, None, self.source.splitlines(True), self.path)
        try:
            with restoring_global_generators():
                seed_global_generators(0)  # A table drawn as the file loads is one in every job.
                exec(compile(ast.Module(self.code, []), self.path, "exec"), vars(module))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise LengthlabError(f"{place_in_plugin(error)}{cause}") from error
        return getattr(module, self.name)


class Plugins:
    """Everything that a run's plug-in files define. Finding it runs none of their code."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = dict(sources)  # each file's text, by its path
        self._found: dict[str, dict[str, Plugin]] = {role: {} for role in ROLES}
        for path, source in sources.items():
            for plugin in _plugins_in(path, source):
                if other := self._found[plugin.role].get(plugin.name):
                    raise plugin.fault(f"is already defined in {other.path}, line {other.line}")
                self._found[plugin.role][plugin.name] = plugin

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


def place_in_plugin(error: BaseException) -> str:
    """Such as "ideas.py, line 7: ", if the error came through a plug-in; otherwise nothing."""
    places = [
        f"{frame.f_code.co_filename}, line {line}: "
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX)
    ]
    return places[-1] if places else ""


def _parsed(path: str, source: str) -> ast.Module:
    try:
        compile(source, path, "exec")  # It finds faults that parsing alone does not.
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise LengthlabError(f"{path}, line {line}: {type(error).__name__}: {cause}") from None
    return ast.parse(source, path)


def _plugins_in(path: str, source: str) -> Iterator[Plugin]:
    tree = _parsed(path, source)
    statements, roles = statements_of(tree), _decorator_spellings(tree)
    for node in ast.walk(tree):
        if not isinstance(node, DEFINITIONS):
            continue
        for decorator in node.decorator_list:
            spelling = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if spelling not in roles:
                continue
            code = needed_by(node.name, statements)
            plugin = Plugin(roles[spelling], node.name, path, node.lineno, source, code)
            if isinstance(decorator, ast.Call):
                raise plugin.fault(f"needs a plain @{spelling}, with no brackets")
            if node not in tree.body:
                raise plugin.fault("must be defined at the top level of the file")
            if sum(node.name in each.defines for each in statements) > 1:
                raise plugin.fault("has a name that the file defines twice")
            yield plugin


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
