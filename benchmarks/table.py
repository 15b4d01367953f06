"""results/benchmarks.csv. As a script, it stores the rows of a record of `lengthlab gpu-check`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.storage import read_json

TABLE = Path("results/benchmarks.csv")
COLUMNS = ["task", "model", "device", "peer", "ours", "theirs"]
COLUMNS += ["speedup", "speedup_low", "speedup_high", "outputs_changed", "outputs_compared"]


def _tidied(table: pd.DataFrame) -> pd.DataFrame:
    """With the table's own columns alone, and counts as whole numbers."""
    table = table.filter(COLUMNS)
    return table.astype({name: "Int64" for name in table if name.startswith("outputs_")})


def show_rows(rows: list[dict[str, Any]]) -> None:
    print(_tidied(pd.DataFrame(rows)).round(2).to_string(index=False))


def store_rows(rows: list[dict[str, Any]], path: Path = TABLE) -> None:
    """Replace the stored rows of this device, and keep those of any other."""
    table = pd.DataFrame(rows)
    if path.exists():
        stored = pd.read_csv(path)
        table = pd.concat([stored[~stored["device"].isin(table["device"])], table])
    _tidied(table).to_csv(path, index=False, float_format="%.2f")


def store_record(record: dict[str, Any], path: Path = TABLE) -> None:
    if record["rehearsal"]:
        print("A rehearsal stores no rows.")
    elif not (record["passed"] and record["speed"]):
        sys.exit("The record has a failed step or no speeds, so no rows are stored.")
    else:
        shared = {"model": "paper", "device": record["card"]}
        store_rows([row | shared for row in record["speed"]], path)


if __name__ == "__main__":
    store_record(read_json(Path(sys.argv[1])))
