"""What a plug-in's results depend on beside its code: its packages, and the files that it reads.

Which files it reads shows only as it runs. So each is noted with its hash at the first reading,
and enters fingerprints whenever its hash is another.
"""

import ast
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import FrameType
from typing import Any

from filelock import FileLock

from lengthlab.artifacts.digests import content_digest
from lengthlab.artifacts.preparation import DIGEST_CACHE, RESULTS
from lengthlab.errors import LengthlabError
from lengthlab.plugins.code import Code, plugin_path
from lengthlab.plugins.component import Component
from lengthlab.plugins.files import Plugin, Plugins
from lengthlab.storage import read_json, write_json

_NOTES = RESULTS / ".plugin-data"
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", tempfile.gettempdir())
# What these open is not a plug-in's data, even when a plug-in has called them.
_OTHER_READERS = ("lengthlab", "importlib", "linecache", "tokenize", "zipimport")


def inputs_of(code: Code) -> dict[str, Any]:
    """Its packages' versions, and the hashes of those data files that have changed."""
    now = {path: (first, _digest(Path(path))) for path, first in _noted(code).items() if first}
    changed = {path: digest for path, (first, digest) in now.items() if digest != first}
    return {"packages": _package_versions(code), "changed": changed}


def data_files(plugin: Plugin) -> dict[str, str]:
    """The hash of each file that it has been seen to read, by the file's own name."""
    digests = _noted(plugin.whole_code) | plugin.inputs.get("changed", {})
    return {_shown(Path(path)): digest for path, digest in digests.items() if digest}


def _shown(path: Path) -> str:
    return path.name if path.is_absolute() else path.as_posix()


def _package_versions(code: Code) -> dict[str, str]:
    """Without a build's label, such as +cpu, which differs between a cluster's machines."""
    modules = code.imports - {"lengthlab", *sys.stdlib_module_names}
    known = packages_distributions() if modules else {}
    names = {name for module in modules for name in known.get(module, [])}
    return {name: version(name).partition("+")[0] for name in sorted(names)}


def _digest(path: Path) -> str:
    return content_digest(path, DIGEST_CACHE) if path.is_file() else "lost"


def _notes_of(code: Code) -> Path:
    return _NOTES / f"{code.digest[:12]}.json"


def _noted(code: Code) -> dict[str, str | None]:
    """Each file's first hash; None for one that the plug-in writes, such as its log or cache."""
    return read_json(notes)["files"] if (notes := _notes_of(code)).exists() else {}


class DataWatcher:
    """Notes the files that these plug-ins open in this process."""

    _current: "DataWatcher | None" = None

    def __init__(self, plugins: Plugins) -> None:
        self.plugins, self.project = plugins, Path.cwd()
        self._seen: set[tuple[str, Path, bool]] = set()

    def start(self) -> None:
        """Python cannot remove an audit hook, so there is one, for the latest watcher."""
        if self.plugins.files:
            if DataWatcher._current is None:
                sys.addaudithook(_on_event)
            DataWatcher._current = self

    def note_named_files(self, components: Iterable[Component]) -> None:
        """Those that the code or a setting spells out. Compiled libraries read files unseen."""
        for component in components:
            if plugin := component.plugin:
                nodes = plugin.whole_code.nodes()
                values = [node.value for node in nodes if isinstance(node, ast.Constant)]
                names = (v for v in (*values, *dict(component).values()) if isinstance(v, str))
                for name in filter(os.path.isfile, names):
                    self.note(plugin.path, Path(name), is_written=False)

    def note(self, plugin_file: str, opened: Path, is_written: bool) -> None:
        """Record one opening, and refuse a file that differs from the one in the plan."""
        path = Path(os.path.normpath(opened.absolute()))
        if plugin_file not in self.plugins.files or not self._may_be_data(path, plugin_file):
            return
        if (plugin_file, path, is_written) in self._seen or not (is_written or path.is_file()):
            return
        self._seen.add((plugin_file, path, is_written))
        # Relative, so that a project can be moved.
        name = str(path.relative_to(self.project) if path.is_relative_to(self.project) else path)
        code, digest = self.plugins.files[plugin_file], None if is_written else _digest(path)
        with FileLock(_NOTES / "lock"):
            noted = _noted(code)
            if name not in noted or (is_written and noted[name]):
                noted[name] = digest
                write_json(_notes_of(code), {"files": noted})
        planned = self.plugins.inputs[plugin_file]["changed"].get(name, noted[name])
        if noted[name] and digest != planned:
            raise LengthlabError(f"{name} changed during the run; run again")

    def _may_be_data(self, path: Path, plugin_file: str) -> bool:
        """Any file beside the project or the plug-in; elsewhere, no cache or scratch file."""
        own_file = Path(plugin_file).expanduser().absolute()
        if path == own_file or Path.cwd() != self.project:
            return False
        installed = map(Path, (*site.getsitepackages(), sysconfig.get_path("stdlib")))
        if any(map(path.is_relative_to, installed)):
            return False
        if path.is_relative_to(self.project) or path.is_relative_to(own_file.parent):
            return True
        is_hidden = any(part.startswith(".") for part in path.parts)
        return not is_hidden and not any(map(path.is_relative_to, _SYSTEM_FOLDERS))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not DataWatcher._current:
        return
    frame: FrameType | None = sys._getframe(1)
    while frame and _package_of(frame) not in _OTHER_READERS:
        if plugin_file := plugin_path(frame):
            is_written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            DataWatcher._current.note(plugin_file, Path(os.fsdecode(arguments[0])), is_written)
            return
        frame = frame.f_back


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
