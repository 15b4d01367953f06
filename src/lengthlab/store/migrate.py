"""Keeping the models and decodes that release 70a08d9 made with plug-ins."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from lengthlab.migration.slicing import leaves_out_a_call
from lengthlab.plugins.files import Plugin, Plugins, digest_of
from lengthlab.storage import read_json, safetensors_metadata, write_json
from lengthlab.store.digests import RESULTS

_PINS = RESULTS / ".upgraded"
# Release 70a08d9 wrote no such file.
LAST_RUN = ".state/last-run.json"


def sliced_plugins(plugins: Plugins, run_folder: Path) -> list[str]:
    """The plug-ins that made work under release 70a08d9, and whose files have not grown since.

    That release hashed only a part of a plug-in's file. These keep that hash, and run that part.
    """
    candidates = [replace(plugin, is_sliced=True) for plugin in plugins if _may_be_kept(plugin)]
    unpinned = [plugin for plugin in candidates if not _pin(plugin).exists()]
    stored = _stored_digests() if unpinned else set()
    # A checkpoint does not say which loss it is for.
    checkpoints = map(safetensors_metadata, run_folder.glob("resume/*/checkpoint.safetensors"))
    is_first_run = not (run_folder / LAST_RUN).exists()
    has_old_checkpoint = is_first_run and any(
        metadata and "lengthlab" not in metadata for metadata in checkpoints
    )

    def is_kept(plugin: Plugin) -> bool:
        if plugin not in unpinned:
            return _ingredients(plugin) <= set(read_json(_pin(plugin))["ingredients"])
        return plugin.digest in stored or (plugin.role == "loss" and has_old_checkpoint)

    return [f"{plugin.role} {plugin.name}" for plugin in candidates if is_kept(plugin)]


def pin_sliced_plugins(plugins: Plugins) -> None:
    """Remember their files as they are at the upgrade, so that a later edit counts."""
    for plugin in plugins:
        if plugin.is_sliced and not _pin(plugin).exists():
            write_json(_pin(plugin), {"ingredients": sorted(_ingredients(plugin))})


def _may_be_kept(plugin: Plugin) -> bool:
    """Training is always kept. Scores are cheap, and decodes are kept unless they may be wrong."""
    if plugin.role == "measure" or plugin.inputs["changed"]:
        return False
    if plugin.role != "decoder":
        return True
    part = replace(plugin, is_sliced=True).code.statements
    return not leaves_out_a_call(part, ast.Module(plugin.whole_code.statements, []))


def _pin(plugin: Plugin) -> Path:
    return _PINS / f"{plugin.digest[:12]}.json"


def _ingredients(plugin: Plugin) -> set[str]:
    """The hashes of its file's statements, and its packages' versions.

    A plug-in is kept while it gains none, so moving other code out of its file retrains nothing.
    """
    statements = plugin.whole_code.statements
    code = (node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom))
    packages = (f"{name}=={version}" for name, version in plugin.inputs["packages"].items())
    return {*(digest_of([node]) for node in code), *packages} - {digest_of([])}


def _stored_digests() -> set[str]:
    files = (
        file
        for folders in ("models/*", "views/*", "decodes/*/*")
        for file in RESULTS.glob(f"*/{folders}/settings.json")
    )
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in files)
    return {digest for text in texts for digest in re.findall(r'"plugin": "(\w+)"', text)}
