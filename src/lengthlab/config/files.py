"""What can be seen in a config file's text, but no longer in its values."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml
from pydantic import TypeAdapter, ValidationError

from lengthlab.config.base import Settings, misread_number, number_type
from lengthlab.errors import LengthlabError

_YAML = "tag:yaml.org,2002:"
_BUCKET_KEYS = ("test_buckets", "further_buckets")


def check_config_files(paths: Iterable[str | Path]) -> None:
    """Refuse what YAML reads as something other than what it looks like."""
    types = _number_types()
    for path in map(Path, paths):
        if path.suffix in (".yaml", ".yml", ".json"):
            # The quick loader is missing where PyYAML was built without libyaml.
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            try:
                root = yaml.compose(path.read_bytes(), loader)
            except yaml.YAMLError:
                continue  # Snakemake has read it, so it is JSON that YAML cannot read.
            for node, cause in _faults(root, None, types, set()):
                raise LengthlabError(f"{path}, line {node.start_mark.line + 1}: {cause}")


def _number_types() -> dict[str, type]:
    """The keys that hold counts (int) or other numbers (float) wherever they stand."""
    found: dict[str, set[type | None]] = {}
    classes = [Settings]
    for each in classes:
        classes += each.__subclasses__()
        for key, field in each.model_fields.items():
            found.setdefault(key, set()).add(number_type(field.annotation))
    return {key: kind for key, (kind, *others) in found.items() if kind and not others}


def _faults(
    node: yaml.Node | None, key: str | None, types: dict[str, type], parents: set[int]
) -> Iterator[tuple[yaml.Node, str]]:
    """`key` is the nearest one above the node. An alias can make a node its own parent."""
    if isinstance(node, yaml.ScalarNode):
        is_bucket = key in _BUCKET_KEYS and node.tag == _YAML + "str"  # Such as 28-32.
        if key in types and not is_bucket and (cause := _misread(node, types[key])):
            yield node, f"{key}: {cause}"
    elif isinstance(node, yaml.SequenceNode) and id(node) not in parents:
        for item in node.value:
            yield from _faults(item, key, types, parents | {id(node)})
    elif isinstance(node, yaml.MappingNode) and id(node) not in parents:
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            name = str(key_node.value)
            if name in lines:  # YAML would keep the last, and silently drop a setting.
                cause = (
                    f"{name!r} is already set on line {lines[name]}; merge the two, or remove one"
                )
                yield key_node, cause
            if re.fullmatch(r"\d{3}", name) and not value.value:  # {max_steps: 10,000}
                yield key_node, f"a comma ends a value, so ,{name} is lost; write digits alone"
            lines[name] = key_node.start_mark.line + 1
            # Under task_epochs, each task's name holds a count.
            inner = key if key == "task_epochs" else name
            yield from _faults(value, inner, types, parents | {id(node)})


def _misread(node: yaml.ScalarNode, wanted: type) -> str | None:
    text = node.value
    if node.tag == _YAML + "bool":
        return f"{text} is no number; write one in digits"
    if node.tag == _YAML + "int" and ":" in text:
        return f"YAML reads {text} in base 60; write one plain number"
    # 01 to 07 are the same in base 8.
    if node.tag == _YAML + "int" and re.fullmatch(r"[-+]?0\d\d+", text):
        return f"YAML reads {text} in base 8; write it with no leading zero"
    return misread_number(text, wanted) or _unreadable(node, wanted)


def _unreadable(node: yaml.ScalarNode, wanted: type) -> str | None:
    """Such as 0,001, or 10k and 1e4 for a count. pydantic refuses these too, but has no line."""
    if node.tag == _YAML + "str" and node.value[:1].isdigit():
        try:
            TypeAdapter(wanted).validate_python(node.value)
        except ValidationError:
            form = "digits alone" if wanted is int else "one like 0.001 or 1e-3"
            return f"{node.value} cannot be read as a number here; write {form}"
    return None
