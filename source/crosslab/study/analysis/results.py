"""One stored evaluation, and the cohort of policies that it belongs to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from crosslab.env.config import DomainRandomization
from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.settings import as_typed, flatten
from crosslab.study.targets import Target

_KEYS = {
    *("task", "contract", "contract_fields", "recipe", "budget", "train_paths", "dr"),
    *("force_penalty", "seed", "checkpoint", "path", "split", "layouts", "overrides"),
    *("noise_floor", "replay", "episodes", "variations", "reported_metrics", "checkpoint_steps"),
    *("engine", "held_out", "shares_solver_with"),
}
_COLUMNS = (
    *("outcome", "severity", "steps", "success_ignoring_overload"),
    *(f"{name}{mean}" for name in ("success", "peak_force") for mean in ("", "_5ms", "_10ms")),
)


@dataclass(frozen=True, order=True)
class Cohort:
    """Policies that differ only in their seed: a row of a matrix."""

    mixed: bool
    dr: str
    """`dr`, then any ranges that are not the default ones. Empty without it."""
    force_penalty: float
    engines: tuple[Target, ...]
    foreign: str = ""
    """The name of a policy that was trained elsewhere, in engines that are not known."""

    @classmethod
    def of(cls, about: files.Document) -> Cohort:
        engines = tuple(sorted(map(Target.of_path, about["train_paths"])))
        ranges, usual = about["dr"] or {}, flatten(DomainRandomization())
        own = [f"{key}={as_typed(each)}" for key, each in ranges.items() if each != usual.get(key)]
        dr = " ".join(["dr", *own]) if ranges else ""
        return cls(len(engines) > 1, dr, about["force_penalty"], engines, about.get("foreign", ""))

    @property
    def label(self) -> str:
        return ", ".join([self.engine_label, *self._additions])

    @property
    def engine_label(self) -> str:
        return f"elsewhere ({self.foreign})" if self.foreign else "+".join(map(str, self.engines))

    @property
    def condition_label(self) -> str:
        count = f"{len(self.engines)} engines" if self.mixed else "one engine"
        return ", ".join([count, *self._additions])

    @property
    def condition(self) -> str:
        parts = ["mixed"] * self.mixed + ["dr"] * bool(self.dr)
        return "+".join(parts + ["penalty"] * bool(self.force_penalty)) or "base"

    @property
    def _additions(self) -> list[str]:
        return [self.dr] * bool(self.dr) + [f"penalty {self.force_penalty:g}"] * bool(
            self.force_penalty
        )


@dataclass(frozen=True, eq=False)
class Result:
    file: Path
    about: files.Document
    """All that is stored but the rows."""
    rows: pd.DataFrame
    """A task's own metrics are the columns `metrics.NAME`."""
    variations: dict[str, pd.DataFrame]
    cohort: Cohort
    target: Target

    @classmethod
    def read(cls, file: Path) -> Result:
        about = files.read_json(file)
        if missing := _KEYS - about.keys():
            raise UserError(f"{file} is not a result: it lacks {', '.join(sorted(missing))}")
        try:
            rows = _frame(about.pop("episodes"))
            variations = {label: _frame(each) for label, each in about.pop("variations").items()}
            target = Target.of_path(about["path"], about["overrides"])
            return cls(file, about, rows, variations, Cohort.of(about), target)
        except (LookupError, TypeError, AttributeError) as error:
            raise files.Damaged(f"{file} is damaged: {type(error).__name__} {error}") from None

    @property
    def run_folder(self) -> Path:
        return self.file.parent.parent

    def trace(self, kind: str) -> Path | None:
        """Return the bundle of the `scene` or the `episodes`, unless it was left behind."""
        path = self.run_folder / "traces" / Path(self.about["replay"][kind]).name
        return path if path.is_file() else None


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {}
    for name, first in (rows[0] | {name: rows[0][name] for name in _COLUMNS}).items():
        if isinstance(first, dict):
            columns |= {f"{name}.{key}": [row[name][key] for row in rows] for key in first}
        else:
            columns[name] = [float("nan") if row[name] is None else row[name] for row in rows]
    return pd.DataFrame(columns)
