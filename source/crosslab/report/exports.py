"""What a paper needs: JSON, CSV and LaTeX."""

from collections.abc import Sequence

import pandas as pd

from crosslab.report import tables
from crosslab.report.output import Output
from crosslab.study.analysis.cells import Cell
from crosslab.study.analysis.collection import Collection
from crosslab.study.analysis.frames import checkpoint_frame, episode_frame
from crosslab.study.analysis.verdicts import Verdict

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"×": r"$\times$", "±": r"$\pm$", "µ": r"$\mu$", "–": "--", "[": "{[}", "*": "{*}"}
)


def write_data(
    out: Output, collection: Collection, cells: Sequence[Cell], verdicts: Sequence[Verdict]
) -> None:
    out.write_json("data/cells.json", cells)
    out.write_json("data/hypotheses.json", verdicts)
    frames = {
        "cells": pd.DataFrame(map(_flat, cells)),
        "episodes": episode_frame(collection),
        "variations": episode_frame(collection, variations=True),
        "checkpoints": checkpoint_frame(collection),
    }
    for name, frame in frames.items():
        if not frame.empty:
            # The mark at the start is how a spreadsheet knows that it is UTF-8.
            _inert(frame).to_csv(out.path(f"data/{name}.csv"), index=False, encoding="utf-8-sig")


def latex(table: tables.Table, caption: str) -> str:
    """It needs the packages `booktabs` and `graphicx`. A table that is too wide is shrunk."""

    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    lines = [
        r"\begin{table*}\centering\small",
        rf"\caption{{{caption.translate(_LATEX)}}}",
        r"\resizebox{\ifdim\width>\textwidth\textwidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.headings)}}}",
        *(r"\toprule", line(table.headings), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table*}", ""),
    ]
    return "\n".join(lines)


def _flat(figures: Cell, prefix: str = "") -> Cell:
    flat: Cell = {}
    for key, value in figures.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif key.endswith("interval"):
            flat[f"{prefix}{key}_low"], flat[f"{prefix}{key}_high"] = value or (None, None)
        else:
            flat[prefix + key] = " ".join(map(str, value)) if isinstance(value, list) else value
    return flat


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with an apostrophe before each text that a spreadsheet would evaluate."""
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        texts = [each for each in frame[name].unique() if isinstance(each, str)]
        if risky := [each for each in texts if each.lstrip(" ").startswith(_FORMULA_STARTS)]:
            frame[name] = frame[name].replace({each: f"'{each}" for each in risky})
    return frame
