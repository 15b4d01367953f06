"""A check of a config file's text for slips that its values no longer show, such as 010.

Snakemake loads the file. This only parses it, to find each value's spelling and line.
"""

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
    """Refuse, with its line, whatever YAML reads as something other than what it looks like."""
    number_types = _number_types()
    for path in map(Path, paths):
        text = path.read_text(encoding="utf-8").expandtabs()  # JSON may be indented with tabs.
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError:
            continue  # Snakemake has read it, so it is JSON that YAML cannot read.
        fault = next(_faults(root, None, number_types, set()), None)
        if fault:
            node, cause = fault
            raise LengthlabError(f"{path}, line {node.start_mark.line + 1}: {cause}")


def _number_types() -> dict[str, type]:
    """The keys that hold counts (int) or other numbers (float) in every section that has them."""
    types_by_key: dict[str, set[type | None]] = {}
    sections = [Settings]
    while sections:
        section = sections.pop()
        sections += section.__subclasses__()
        for key, field in section.model_fields.items():
            types_by_key.setdefault(key, set()).add(number_type(field.annotation))
    return {
        key: wanted
        for key, types in types_by_key.items()
        for wanted in (int, float)
        if types == {wanted}
    }


def _faults(
    node: yaml.Node | None, key: str | None, types: dict[str, type], parents: set[int]
) -> Iterator[tuple[yaml.Node, str]]:
    """Each doubtful node in this one, with the cause. `key` is the nearest key above the node."""
    if id(node) in parents:  # An alias can make a node its own parent.
        return
    parents = parents | {id(node)}
    if isinstance(node, yaml.ScalarNode):
        is_bucket = key in _BUCKET_KEYS and node.tag == _YAML + "str"  # Such as 28-32.
        if key in types and not is_bucket and (cause := _misread(node, types[key])):
            yield node, f"{key}: {cause}"
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _faults(item, key, types, parents)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            name = str(key_node.value)
            if name in lines:  # YAML would keep the last, and silently drop a setting.
                advice = "merge the two, or remove one"
                yield key_node, f"{name!r} is already set on line {lines[name]}; {advice}"
            if re.fullmatch(r"\d{3}", name) and not value.value:  # {max_steps: 10,000}
                yield key_node, f"a comma ends a value, so ,{name} is lost; write digits alone"
            lines[name] = key_node.start_mark.line + 1
            # Under task_epochs, each task's name holds a count.
            inner_key = key if key == "task_epochs" else name
            yield from _faults(value, inner_key, types, parents)


def _misread(node: yaml.ScalarNode, wanted: type) -> str | None:
    """Why the value would not be the number that it looks like, if it would not."""
    text = node.value
    if node.tag == _YAML + "bool":
        return f"{text} is no number; write one in digits"
    if node.tag == _YAML + "int" and ":" in text:
        return f"YAML reads {text} in base 60; write one plain number"
    # 01 to 07 are the same in base 8.
    if node.tag == _YAML + "int" and re.fullmatch(r"[-+]?0\d\d+", text):
        return f"YAML reads {text} in base 8; write it with no leading zero"
    if cause := misread_number(text, wanted):
        return cause
    # Such as 0,001, or 10k and 1e4 for a count. pydantic refuses these too, but has no line.
    if node.tag == _YAML + "str" and text[:1].isdigit():
        try:
            TypeAdapter(wanted).validate_python(text)
        except ValidationError:
            form = "digits alone" if wanted is int else "one like 0.001 or 1e-3"
            return f"{text} cannot be read as a number here; write {form}"
    return None
