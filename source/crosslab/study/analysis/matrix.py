"""Results that may be compared, by training cohort, target and seed."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crosslab.errors import UserError, differences
from crosslab.learn import files
from crosslab.study.analysis.results import Cohort, Result
from crosslab.study.targets import Target, without_physics

type Grid = pd.DataFrame
"""A row per seed and a column per start. Arithmetic pairs them, and gives NaN without a partner."""
type Column = str | Callable[[pd.DataFrame], Any]


def protocol(about: files.Document) -> dict[str, Any]:
    """Return what must be equal within a matrix, beyond the contract."""
    shared = {key: about[key] for key in ("task", "recipe", "budget", "split", "layouts")}
    return shared | without_physics(about["overrides"])


@dataclass(frozen=True, eq=False)
class Matrix:
    name: str
    cells: dict[tuple[Cohort, Target], dict[int, Result]]
    diagnoses: tuple[files.Document, ...] = ()

    @classmethod
    def of(
        cls, name: str, results: Iterable[Result], diagnoses: Iterable[files.Document] = ()
    ) -> Matrix:
        """Refuses results that must not be pooled."""
        # Of a result and its repeat, the one with more in it is kept.
        results = sorted(results, key=lambda result: len(result.rows.columns))
        cells: dict[tuple[Cohort, Target], dict[int, Result]] = {}
        firsts: dict[object, tuple[Result, dict[str, Any]]] = {}

        def require_same(scope: object, result: Result, what: str, fields: dict[str, Any]) -> None:
            first, expected = firsts.setdefault((what, scope), (result, fields))
            if fields != expected:
                raise UserError(
                    f"{first.file} and {result.file} cannot be in one matrix, because their "
                    f"{what} differ: {differences(expected, fields, 'is', 'against')}"
                )

        for result in results:
            about, cohort, seed = result.about, result.cohort, result.about["seed"]
            require_same(None, result, "contracts", about["contract_fields"])
            require_same(None, result, "contracts' hashes", {"hash": about["contract"]})
            require_same(None, result, "protocols", protocol(about))
            require_same((cohort, seed), result, "policies", {"checkpoint": about["checkpoint"]})
            for path in about["path"], *about["train_paths"]:
                versions = {path["engine"]: path["version"]}
                require_same(path["engine"], result, "engines' versions", versions)
            cells.setdefault((cohort, result.target), {})[seed] = result
        ordered = sorted(cells, key=lambda key: (key[0], key[1].changes, str(key[1])))
        by_seed = {key: dict(sorted(cells[key].items())) for key in ordered}
        return cls(name, by_seed, tuple(diagnoses))

    @cached_property
    def results(self) -> list[Result]:
        return [result for seeds in self.cells.values() for result in seeds.values()]

    @cached_property
    def cohorts(self) -> list[Cohort]:
        return list(dict.fromkeys(cohort for cohort, _ in self.cells))

    @cached_property
    def targets(self) -> list[Target]:
        return sorted({each for _, each in self.cells}, key=lambda each: (each.changes, str(each)))

    @property
    def about(self) -> files.Document:
        return self.results[0].about

    @property
    def seeds(self) -> list[int]:
        return sorted({result.about["seed"] for result in self.results})

    @property
    def starts(self) -> int:
        return len(self.results[0].rows)

    def grid(self, cohort: Cohort, target: Target, column: Column = "success") -> Grid:
        """Seeds whose results lack the column are left out."""
        found = {
            seed: result.rows[column] if isinstance(column, str) else column(result.rows)
            for seed, result in self.cells.get((cohort, target), {}).items()
            if not isinstance(column, str) or column in result.rows
        }
        values = np.array(list(found.values()), float).reshape(len(found), self.starts)
        return pd.DataFrame(values, list(found))

    def home(self, cohort: Cohort) -> Grid:
        """The mean success over the cohort's training engines."""
        return mean_of([self.grid(cohort, each) for each in cohort.engines])

    def gap(self, cohort: Cohort, target: Target) -> Grid:
        return (self.home(cohort) - self.grid(cohort, target)).dropna()

    def with_altered_physics(self, others: Iterable[Matrix]) -> Matrix:
        """Add what other matrices hold of these policies, on these starts, under other physics."""
        policies = {result.about["checkpoint"] for result in self.results}
        more = [
            result
            for other in others
            if protocol(other.about) == protocol(self.about)
            for result in other.results
            if result.target.physics and result.about["checkpoint"] in policies
        ]
        return Matrix.of(self.name, [*self.results, *more])

    def under(self, changes: str, conditions: Container[str]) -> Matrix | None:
        """Return those conditions, with each target that has a variant with these changes replaced.

        None if any policy lacks such a variant, since a verdict would then mix two physics.
        """
        variants = {replace(t, physics=()): t for t in self.targets if t.changes == changes}
        cells = {}
        for (cohort, target), seeds in self.cells.items():
            if cohort.condition in conditions and not target.physics:
                cells[cohort, target] = self.cells.get((cohort, variants.get(target, target)), {})
                if cells[cohort, target].keys() != seeds.keys():
                    return None
        return replace(self, cells=cells) if variants and cells else None


def mean_of(grids: list[Grid]) -> Grid:
    """Over the seeds that all of them have."""
    return (sum(grids[1:], grids[0]) / len(grids)).dropna(how="all") if grids else pd.DataFrame()
