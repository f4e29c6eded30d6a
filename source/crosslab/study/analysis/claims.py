"""The hypotheses H1 to H6, each as claims that a contrast lies between two bounds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from math import inf
from typing import NamedTuple

import pandas as pd

from crosslab.study.analysis.cells import behaviour_floor
from crosslab.study.analysis.matrix import Column, Grid, Matrix, mean_of
from crosslab.study.analysis.results import Cohort
from crosslab.study.targets import Target

FAMILY, RIGID = ("mujoco", "newton"), "physx"
ENGINES = (*FAMILY, RIGID, "genesis")
CONTACT_TASKS, ROBUSTNESS_TASKS = ("push", "grasp", "insertion"), ("push", "insertion")
TASKS = ("reach", *CONTACT_TASKS)
SMALL_GAP = 0.05
_PAIRS = tuple(permutations(ENGINES, 2))


@dataclass(frozen=True)
class Claim:
    text: str
    grid: Grid
    """Empty if a run that it needs is missing."""
    low: float = 0.0
    high: float = inf
    reach: float = 1.0


class Evidence:
    """A task's matrix, asked by engine name. What is missing gives an empty grid."""

    def __init__(self, matrix: Matrix | None) -> None:
        self.matrix = matrix
        self.left_out: set[Cohort] = set()
        """The cohorts that `change` was asked about, and that fail at home."""

    def cohort(self, condition: str, *engines: str) -> Cohort | None:
        """None also if several fit, as with two penalties: choosing one would be a guess."""
        fitting = [
            cohort
            for cohort in (self.matrix.cohorts if self.matrix else [])
            if cohort.condition == condition
            and sorted(engines) == [each.engine for each in cohort.engines]
        ]
        return fitting[0] if len(fitting) == 1 else None

    def target(self, engine: str) -> Target | None:
        """Of an engine's paths, one that policies were trained on comes first."""
        if not self.matrix:
            return None
        trained = {each for cohort in self.matrix.cohorts for each in cohort.engines}
        own = [each for each in self.matrix.targets if each.engine == engine and not each.physics]
        return max(own, key=lambda each: each in trained, default=None)

    def grid(self, cohort: Cohort | None, engine: str, column: Column = "success") -> Grid:
        target = self.target(engine)
        if not (self.matrix and cohort and target):
            return pd.DataFrame()
        return self.matrix.grid(cohort, target, column)

    def change(
        self, source: str, engine: str, column: Column = "success", condition: str = "base"
    ) -> Grid:
        """At home less on the other engine. For success, that is the gap.

        Empty for a cohort that fails at home: its gaps are small because it has nothing to lose.
        """
        cohort = self.cohort(condition, source)
        home = self.grid(cohort, source)
        if cohort and not home.empty and home.to_numpy().mean() <= SMALL_GAP:
            self.left_out.add(cohort)
            return pd.DataFrame()
        return _less(self.grid(cohort, source, column), self.grid(cohort, engine, column))

    def mean_gap(self, pairs: list[tuple[str, str]], condition: str = "base") -> Grid:
        return _mean([self.change(*pair, condition=condition) for pair in pairs])

    def tested(
        self, pairs: list[tuple[str, str]], condition: str = "base"
    ) -> list[tuple[str, str]]:
        return [pair for pair in pairs if not self.change(*pair, condition=condition).empty]


type Study = Mapping[str, Evidence]


def _h1(study: Study) -> Iterator[Claim]:
    for pair in _PAIRS:
        yield _small_gap(study, "reach", *pair)


def _h2(study: Study) -> Iterator[Claim]:
    for task in TASKS:
        for pair in permutations(FAMILY):
            yield _small_gap(study, task, *pair)
    for task in CONTACT_TASKS:
        rigid = study[task].mean_gap([pair for pair in _PAIRS if RIGID in pair])
        others = study[task].mean_gap([pair for pair in _PAIRS if RIGID not in pair])
        text = f"{task}: mean gap to and from physx, less the others"
        yield Claim(text, _less(rigid, others), reach=2)


def _h3(study: Study) -> Iterator[Claim]:
    for soft in (each for each in ENGINES if each != RIGID):
        fewer = study["insertion"].change(soft, RIGID, lambda rows: rows["outcome"] == "overload")
        yield Claim(f"insertion from {soft}: overloads in physx, less at home", -fewer)
    into = [
        (source, engine) for source, engine in _PAIRS if engine in FAMILY and source not in FAMILY
    ]
    out_of = [(engine, source) for source, engine in into]
    excess = _less(study["push"].mean_gap(into), study["push"].mean_gap(out_of))
    yield Claim("push: mean gap into the MuJoCo family, less out of it", excess, reach=2)


def _h4(study: Study) -> Iterator[Claim]:
    for task in TASKS:
        evidence = study[task]
        pairs = [
            pair
            for pair in evidence.tested(list(_PAIRS))
            if abs(evidence.change(*pair).to_numpy().mean()) < SMALL_GAP - 1e-9
        ]
        text = f"{task}: episodes beyond the noise floor, in the {len(pairs)} cells with small gaps"
        yield Claim(text, _mean([_departures(evidence, *pair) for pair in pairs]), low=0.5)


def _h5(study: Study) -> Iterator[Claim]:
    for task in ROBUSTNESS_TASKS:
        evidence, folds = study[task], []
        for held_out in ENGINES:
            others = [each for each in ENGINES if each != held_out]
            mixed = evidence.grid(evidence.cohort("mixed", *others), held_out)
            randomized = [evidence.grid(evidence.cohort("dr", each), held_out) for each in others]
            folds.append(_less(mixed, _mean(randomized)))
        text = f"{task}: held-out success of mixed less dr, over the four folds"
        yield Claim(text, _mean(folds))


def _h6(study: Study) -> Iterator[Claim]:
    for task in ROBUSTNESS_TASKS:
        evidence = study[task]
        pairs = evidence.tested(evidence.tested(list(_PAIRS)), "penalty")
        lowered = _less(evidence.mean_gap(pairs), evidence.mean_gap(pairs, "penalty"))
        text = f"{task}: mean gap without the penalty less with it, over {len(pairs)} engine pairs"
        yield Claim(text, lowered, reach=2)


class Hypothesis(NamedTuple):
    statement: str
    claims: Callable[[Study], Iterator[Claim]]
    tasks: tuple[str, ...]
    conditions: tuple[str, ...] = ("base",)


HYPOTHESES = {
    "H1": Hypothesis("Reaching transfers between all engines.", _h1, ("reach",)),
    "H2": Hypothesis("MuJoCo and Newton agree, and PhysX is furthest off in contact.", _h2, TASKS),
    "H3": Hypothesis(
        "Soft-trained insertion overloads in PhysX; push loses more into MuJoCo's family.",
        _h3,
        ROBUSTNESS_TASKS,
    ),
    "H4": Hypothesis("Success overstates how well behaviour transfers.", _h4, TASKS),
    "H5": Hypothesis(
        "Several engines beat randomizing one, on a held-out engine.",
        _h5,
        ROBUSTNESS_TASKS,
        ("mixed", "dr"),
    ),
    "H6": Hypothesis(
        "A force penalty narrows the gaps.", _h6, ROBUSTNESS_TASKS, ("base", "penalty")
    ),
}


def _small_gap(study: Study, task: str, source: str, engine: str) -> Claim:
    gap = study[task].change(source, engine)
    return Claim(f"{task}: gap from {source} to {engine}", gap, -SMALL_GAP, SMALL_GAP)


def _departures(evidence: Evidence, source: str, engine: str) -> Grid:
    cohort, target = evidence.cohort("base", source), evidence.target(engine)
    assert evidence.matrix and cohort and target
    floor = behaviour_floor(evidence.matrix, cohort, target)
    path = evidence.grid(cohort, engine, "path_deviation_mm")
    if floor is None or path.empty:
        return pd.DataFrame()
    path, force = path.align(evidence.change(source, engine, "peak_force").abs(), join="inner")
    return ((path > floor[0]) | (force > floor[1])).astype(float)


def _less(first: Grid, second: Grid) -> Grid:
    return pd.DataFrame() if first.empty or second.empty else (first - second).dropna()


def _mean(grids: list[Grid]) -> Grid:
    return pd.DataFrame() if any(grid.empty for grid in grids) else mean_of(grids)
