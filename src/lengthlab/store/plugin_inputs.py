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
import time
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from itertools import product
from pathlib import Path
from types import FrameType
from typing import Any

from filelock import FileLock

from lengthlab.errors import LengthlabError
from lengthlab.plugins.components import Component
from lengthlab.plugins.files import Code, Plugin, Plugins, plugin_path
from lengthlab.storage import read_json, write_json
from lengthlab.store.digests import RESULTS, content_digest

_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc")
# What these open is not a plug-in's data, even when a plug-in has called them.
_OTHER_READERS = ("lengthlab", "importlib", "linecache", "tokenize", "zipimport")

# Each file's first and last hash; None for one that the plug-in writes, such as its log or cache.
Notes = dict[str, list[str] | None]


def inputs_of(code: Code, run_folder: Path) -> dict[str, Any]:
    """Its packages' versions, and the hashes of those data files that have changed."""
    changed = {}
    for name, hashes in _noted(code, run_folder).items():
        if hashes:
            first, last = hashes
            # Results outlive a lost file, which may be one that no setting names any more.
            now = content_digest(Path(name)) if Path(name).is_file() else last
            if now != first:
                changed[name] = now
    return {"packages": _package_versions(code), "changed": changed}


def data_files(plugin: Plugin, run_folder: Path) -> dict[str, str]:
    """The hash of each file that it has been seen to read. No name is a path of this machine."""
    noted = _noted(plugin.whole_code, run_folder)
    first = {name: hashes[0] for name, hashes in noted.items() if hashes}
    return {
        Path(name).name if Path(name).is_absolute() else name: digest
        for name, digest in (first | plugin.inputs.get("changed", {})).items()
    }


def _package_versions(code: Code) -> dict[str, str]:
    """Its imports' versions, without a label such as +cpu, which differs between machines."""
    modules = code.imports - {"lengthlab", *sys.stdlib_module_names}
    known = packages_distributions() if modules else {}
    names = {name for module in modules for name in known.get(module, [])}
    return {name: version(name).partition("+")[0] for name in sorted(names)}


def _notes_file(code: Code, run_folder: Path) -> Path:
    return run_folder / "plugin-data" / f"{code.digest[:12]}.json"


def _noted(code: Code, run_folder: Path) -> Notes:
    """The notes of all runs, as runs copy each other's models. This run's come last, and win."""
    ours = _notes_file(code, run_folder)
    files = sorted(RESULTS.glob(f"*/plugin-data/{ours.name}"), key=lambda file: file == ours)
    return {name: hashes for file in files for name, hashes in read_json(file)["files"].items()}


class DataWatcher:
    """Notes the files that these plug-ins open in this process."""

    _current: "DataWatcher | None" = None

    def __init__(self, plugins: Plugins, run_folder: Path) -> None:
        self.plugins, self.run_folder = plugins, run_folder
        self.project, self.started = Path.cwd(), time.time()
        self._seen: set[tuple[str, Path, bool]] = set()

    def start(self) -> None:
        """Begin watching. Python cannot remove an audit hook, so one serves the latest watcher."""
        if self.plugins.files:
            if DataWatcher._current is None:
                sys.addaudithook(_on_event)
            DataWatcher._current = self

    def note_known_files(self, components: Iterable[Component]) -> None:
        """Note the files that code or a setting spells out, as a compiled library reads unseen.

        The run also gets its own copy of the others' notes, so that its folder can be moved.
        """
        for component in components:
            if plugin := component.plugin:
                noted = map(Path, _noted(plugin.whole_code, self.run_folder))
                for file in (*_spelled_out(component, plugin), *filter(Path.is_file, noted)):
                    self._note(plugin.path, file, is_written=False)

    def on_open(self, plugin_file: str, opened: Path, is_written: bool) -> None:
        """Note a file that a plug-in opens, unless it is a library's, the system's or scratch."""
        if plugin_file not in self.plugins.files or Path.cwd() != self.project:
            return
        path = Path(os.path.normpath(opened.absolute()))
        if any(map(path.is_relative_to, (*site.getsitepackages(), sysconfig.get_path("stdlib")))):
            return
        homes = (self.project, Path(plugin_file).expanduser().absolute().parent)
        if not any(map(path.is_relative_to, homes)):
            is_hidden = any(part.startswith(".") for part in path.parts)
            is_new = not path.is_file() or path.stat().st_mtime >= self.started - 1
            is_scratch = is_new and path.is_relative_to(tempfile.gettempdir())
            if is_hidden or is_scratch or any(map(path.is_relative_to, _SYSTEM_FOLDERS)):
                return
        if is_written or path.is_file():
            self._note(plugin_file, path, is_written)

    def _note(self, plugin_file: str, file: Path, is_written: bool) -> None:
        """Record one opening, and refuse a file that differs from the one in the plan."""
        path = Path(os.path.normpath(file.absolute()))
        is_code = path == Path(plugin_file).expanduser().absolute()
        if is_code or (plugin_file, path, is_written) in self._seen:
            return
        self._seen.add((plugin_file, path, is_written))
        # Relative, so that a project can be moved.
        name = str(path.relative_to(self.project) if path.is_relative_to(self.project) else path)
        code = self.plugins.files[plugin_file]
        digest = "" if is_written else content_digest(path)
        notes_file = _notes_file(code, self.run_folder)
        with FileLock(notes_file.with_suffix(".lock")):  # Another job may be noting files too.
            noted = _noted(code, self.run_folder)
            hashes = None if is_written else noted.get(name, [digest, digest])
            changed = self.plugins.inputs[plugin_file]["changed"]
            if hashes and digest != changed.get(name, hashes[0]):
                raise LengthlabError(f"{name} changed during the run; run again")
            noted[name] = [hashes[0], digest] if hashes else None
            write_json(notes_file, {"files": noted})


def _spelled_out(component: Component, plugin: Plugin) -> list[Path]:
    """The files that one string names, or two as in `Path("data") / "words.txt"`."""
    values = [node.value for node in plugin.whole_code.nodes() if isinstance(node, ast.Constant)]
    values += dict(component).values()
    names = {str(value) for value in values if isinstance(value, str | Path)}
    homes = (Path(), Path(plugin.path).expanduser().parent)
    # Unlike Path's methods, these two functions take any text.
    folders = filter(os.path.isdir, (home / name for home, name in product(homes, {".", *names})))
    return list(filter(os.path.isfile, (folder / name for folder, name in product(folders, names))))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not DataWatcher._current:
        return
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] not in _OTHER_READERS:
        if plugin_file := plugin_path(frame):
            is_written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            DataWatcher._current.on_open(plugin_file, Path(os.fsdecode(arguments[0])), is_written)
            return
        frame = frame.f_back
