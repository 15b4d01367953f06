"""What can be seen in a config file's text, but no longer in its values."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from lengthlab.errors import LengthlabError


class _UniqueKeyLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: dict) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise LengthlabError(
                    f"{self.name}, line {line}: {name!r} is already set on line {lines[name]}; "
                    "merge the two, or remove one"
                )
            lines[name] = line
        return node


def refuse_repeated_keys(paths: Iterable[str | Path]) -> None:
    """YAML keeps the last of two equal keys, and so would silently drop a setting."""
    for path in map(Path, paths):
        if path.suffix in (".yaml", ".yml"):
            with path.open(encoding="utf-8") as file:
                yaml.compose(file, _UniqueKeyLoader)
