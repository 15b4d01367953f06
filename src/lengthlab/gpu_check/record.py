"""The record of a check: what it holds and what it must not, its file, and its summary."""

import getpass
import json
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from lengthlab import __version__
from lengthlab.errors import LengthlabError
from lengthlab.gpu_check.steps import Finding, Result, Setup

Record = dict[str, Any]
_NO_CARD = "none: a rehearsal"
# What other programs wrote, and may have put a path or a name in.
_FREE_TEXT = ("reason", "fallback", "summary")
_PATH = re.compile(r"""[^\s'"()]*/[^\s'"()]*""")


def record_of(results: Mapping[str, Result], setup: Setup) -> Record:
    """The record of these steps, by their names."""
    facts: Finding = {}
    steps, speed = {}, []
    for name, result in results.items():
        checks = []
        for finding in map(_without_names, result.findings):
            if "check" in finding:
                checks.append(finding)
            elif "task" in finding:
                speed.append(finding)
            else:
                facts |= finding
        step = {"outcome": result.outcome, "reason": result.reason, "seconds": result.seconds}
        steps[name] = _without_names(step) | {"checks": checks}
    return {
        "date": date.today().isoformat(),
        "passed": all(result.outcome in ("passed", "skipped") for result in results.values()),
        "rehearsal": setup.is_rehearsal,
        "card": _NO_CARD if setup.is_rehearsal else "unknown",
        "data": "generated, but a corpus for the races" if setup.corpus else "generated",
        "packages": {"lengthlab": __version__},
        **facts,
        "speed": speed,
        "steps": steps,
    }


def _without_names(finding: Finding) -> Finding:
    return finding | {key: anonymous(finding[key]) for key in _FREE_TEXT if finding.get(key)}


def anonymous(text: str) -> str:
    """The text without any path, and without the names of this user and this host."""
    if Path.home().name:  # A space in it would end the path too soon.
        text = text.replace(str(Path.home()), "~/")
    text = _PATH.sub("<path>", text)
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", text)
    return text


def require_replaceable(file: Path, is_rehearsal: bool) -> None:
    """Only an earlier record is ever replaced, and a card's never by a rehearsal's."""
    if not (file.exists() or file.is_symlink()):
        return
    earlier = None
    if file.is_file() and not file.is_symlink() and file.stat().st_size < 10**6:
        with suppress(ValueError):
            earlier = json.loads(file.read_bytes())
    if not (isinstance(earlier, dict) and {"card", "passed", "steps"} <= earlier.keys()):
        raise LengthlabError(f"{file} is not a record of gpu-check; choose another --out")
    if is_rehearsal and earlier["card"] != _NO_CARD:
        raise LengthlabError(f"{file} is the record of a real card; choose another --out")


def step_line(name: str, result: Result) -> str:
    """One step, for the console."""
    line = f"{name:<18}{result.outcome:<12}{result.seconds:>4.0f} s"
    return f"{line}  {result.reason}" if result.reason else line


def summary(record: Record) -> str:
    """The speeds and the verdict, for the console."""
    lines = [f"\nCard: {record['card']}. Text: {record['data']}."]
    for row in record["speed"]:
        line = f"{row['task']:<9}{row['speedup']:>6.2f} times {row['peer']}"
        if row["target_met"] is not None:
            line += f"; the target of {row['target']} is {'met' if row['target_met'] else 'missed'}"
        lines.append(line)
    if record["rehearsal"] and record["speed"]:
        lines.append("These are toy models on a CPU, and their speeds say nothing of a card's.")
    names_by_outcome: dict[str, list[str]] = {}
    for name, step in record["steps"].items():
        names_by_outcome.setdefault(step["outcome"], []).append(name)
    passed = names_by_outcome.pop("passed", [])
    lines.append(f"{len(passed)} of {len(record['steps'])} steps passed.")
    for outcome, names in names_by_outcome.items():
        lines[-1] += f" {outcome.capitalize()}: {', '.join(names)}."
    return "\n".join(lines)
