"""Tables as a reader sees them, and in LaTeX."""

import re

import numpy as np
import pandas as pd
import pytest
from support.latex import compiled, needs_latex

from lengthlab.report.latex import latex_table
from lengthlab.report.tables import Cell, Table, for_readers

TYPED = [
    r"\input{secret}",
    "50% & $5 #1 a_b",
    "~ ^ <unk> | x",
    "[1cm] a",
    "*starred row",
    "a--b ,,c <<d>>",
    "}{ \\\\ ^^M",
    "Žluťoučký kůň, größer",
]


def test_an_interval_joins_its_value_and_a_shared_setting_moves_to_the_caption():
    frame = pd.DataFrame(
        {
            "recipe": ["a", "a"],
            "decoder": ["beam-1", "beam-4"],
            "bleu": [6.04, 7.0],
            "change": [-0.00004, 0.5],
            "low": [-0.1, np.nan],
            "high": [0.1, np.nan],
            "bleu_low": [5.0, 6.0],
            "bleu_high": [7.0, 8.0],
        }
    )
    table = for_readers(Table("t", "Scores", frame))
    assert table.caption == "Scores. In every row: recipe a."
    assert {column.title: column.cells for column in table.columns} == {
        "decoder": [Cell("beam-1"), Cell("beam-4")],
        "BLEU": [Cell("6.0", "5.0", "7.0"), Cell("7.0", "6.0", "8.0")],
        "change": [Cell("0.000", "-0.100", "0.100"), Cell("0.500")],
    }


def test_each_part_of_a_wide_table_says_which_system_a_row_is():
    systems = {"view": ["a", "b"], "label_smoothing": [0.0, 0.1], "decoder": ["beam-1", "exact"]}
    frame = pd.DataFrame({**systems, **{f"metric {n}": [1.0, 2.0] for n in range(20)}})
    text = latex_table(for_readers(Table("t", "", frame)))
    assert text.count("b & 0.1 & exact & 2.00") == text.count(r"\toprule") > 1


def test_latex_keeps_each_interval_with_its_value_and_columns_with_one_title_apart():
    row = {"length_ratio": 0.5, "low": -0.25, "high": 1.0, "length_ratio_searched": 2.0}
    text = latex_table(for_readers(Table("t", "", [row])))
    assert text.count("Length ratio") == 2
    assert r"\estimate{0.500}{$-$0.250}{1.000} & 2.00 \\" in text


@pytest.mark.slow
@needs_latex
def test_users_text_is_printed_as_typed(tmp_path):
    table = Table("t", "A caption\n\\input{secret}", pd.DataFrame({"a_%": TYPED}))
    (tmp_path / "t.tex").write_text(latex_table(for_readers(table)))
    _, text = compiled(tmp_path, r"\input{t}")
    for typed in ("a_%", *TYPED[:-1]):
        assert typed in " ".join(text.split())


@pytest.mark.slow
@needs_latex
def test_a_table_too_wide_and_too_long_is_cut_up_and_loses_nothing(tmp_path):
    numbers = {f"metric {column}": np.arange(150) + 1000 * column for column in range(1, 26)}
    prose = ["A long line " * 12 + "x" * 200] * 150
    frame = pd.DataFrame({"model": [f"m{row}" for row in range(150)], **numbers, "text": prose})
    (tmp_path / "t.tex").write_text(latex_table(for_readers(Table("t", "", frame))))
    log, text = compiled(tmp_path, r"\onecolumn\input{t}")
    assert "Overfull" not in log
    printed = set(re.findall(r"\d+,\d{3}", text))
    assert printed == {f"{value:,}" for values in numbers.values() for value in values}


def test_a_weak_model_changes_no_columns_digits():
    rows = [{"length_ratio_beam-4": ratio, "bleu_beam-4": 4.43} for ratio in (1.07, 12.0)]
    ratios, bleu = for_readers(Table("t", "", rows)).columns
    assert [cell.text for cell in ratios.cells] == ["1.07", "12.00"]
    assert [cell.text for cell in bleu.cells] == ["4.4", "4.4"]
