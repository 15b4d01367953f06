"""Compiling LaTeX in ACL's page layout."""

import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="pdflatex or pdftotext is not installed",
)
_PREAMBLE = r"""\documentclass[11pt,a4paper,twocolumn]{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage[T1]{fontenc}
\usepackage{times,booktabs,graphicx}
\setlength{\columnsep}{0.6cm}
"""


def compiled(folder, body):
    """The log, and the text of the PDF."""
    (folder / "paper.tex").write_text(
        f"{_PREAMBLE}\\begin{{document}}\n{body}\n\\end{{document}}\n"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    text = subprocess.check_output(["pdftotext", "-layout", folder / "paper.pdf", "-"], text=True)
    return (folder / "paper.log").read_text(errors="replace"), text
