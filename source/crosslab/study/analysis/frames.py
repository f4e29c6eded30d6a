"""Results as data frames."""

from os import PathLike

import numpy as np
import pandas as pd

from crosslab.study.analysis.collection import Collection, collect
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.results import Result


def load_results(folder: str | PathLike[str], *, variations: bool = False) -> pd.DataFrame:
    """Return a row for each episode of a study, a run or a folder of runs, with its conditions.

    `variations` gives, in place of those, the episodes played again with changed layouts, such as
    `push` at each width. They are kept apart so that a mean does not pool the two.
    """
    return episode_frame(collect(folder), variations=variations)


def episode_frame(collection: Collection, *, variations: bool = False) -> pd.DataFrame:
    parts = [
        (_conditions(matrix, result) | ({"variation": label} if variations else {}), rows)
        for matrix in collection.matrices
        for result in matrix.results
        for label, rows in (result.variations if variations else {"": result.rows}).items()
    ]
    if not parts:
        return pd.DataFrame()
    conditions, rows = zip(*parts, strict=True)
    repeated = pd.DataFrame(conditions).iloc[np.arange(len(rows)).repeat(list(map(len, rows)))]
    return repeated.reset_index(drop=True).join(pd.concat(rows, ignore_index=True))


def checkpoint_frame(collection: Collection) -> pd.DataFrame:
    rows = [
        _conditions(matrix, result) | {"checkpoint_steps": result.about["checkpoint_steps"]}
        for matrix in collection.matrices
        for result in matrix.results
    ]
    of_target = ["target", "engine", "version", "held_out", "split"]
    return pd.DataFrame(rows).drop(columns=of_target).drop_duplicates()


def _conditions(matrix: Matrix, result: Result) -> dict[str, object]:
    about, cohort = result.about, result.cohort
    return {
        "matrix": matrix.name,
        **{key: about[key] for key in ("task", "contract", "recipe", "budget")},
        "trained": cohort.label,
        "train_engines": "+".join(each.engine for each in cohort.engines),
        "dr": bool(cohort.dr),
        **{key: about[key] for key in ("force_penalty", "seed", "checkpoint")},
        "run": result.run_folder.name,
        "target": str(result.target),
        "engine": about["engine"],
        "version": about["path"]["version"],
        "held_out": about["held_out"],
        "split": about["split"],
    }
