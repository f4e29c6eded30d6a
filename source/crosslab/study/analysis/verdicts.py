"""Judges the hypotheses, with Holm's correction across them."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from crosslab.study.analysis.claims import HYPOTHESES, TASKS, Claim, Evidence
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.statistics import ALPHA, Contrast, holm

LEAST_SEEDS = 5
_LEVELS = np.geomspace(1e-6, 1, 1201)
"""A p-value is the first of these at which the intervals decide, so it is rounded up by 1%."""

type Verdict = dict[str, Any]


def judge(matrices: Sequence[Matrix]) -> list[Verdict]:
    """`rechecked` has each change of physics that a verdict was judged again under.

    `flips` has those of them that gave another verdict, with that verdict.
    """
    chosen = evidence_of(matrices)
    usual = dict.fromkeys(HYPOTHESES, chosen)
    verdicts: list[Verdict] = [each | {"rechecked": [], "flips": {}} for each in _judge(usual)]
    widened = {task: matrix.with_altered_physics(matrices) for task, matrix in chosen.items()}
    altered = {target.changes for matrix in widened.values() for target in matrix.targets}
    for changes in sorted(altered - {""}):
        replaced = {
            name: {
                task: other
                for task in widened.keys() & set(hypothesis.tasks)
                if (other := widened[task].under(changes, hypothesis.conditions))
            }
            for name, hypothesis in HYPOTHESES.items()
        }
        again = _judge({name: chosen | own for name, own in replaced.items()})
        for verdict, other_verdict, own in zip(verdicts, again, replaced.values(), strict=True):
            verdict["rechecked"] += [changes] * bool(own and verdict["claims"])
            if own and other_verdict["verdict"] != verdict["verdict"]:
                verdict["flips"][changes] = other_verdict["verdict"]
    return verdicts


def evidence_of(matrices: Sequence[Matrix]) -> dict[str, Matrix]:
    """Return each task's largest matrix on drawn starts: by seeds, starts and then cells."""
    drawn = [each for each in matrices if each.about["split"] in ("test", "dev")]
    drawn.sort(key=lambda each: (len(each.seeds), each.starts, len(each.cells)), reverse=True)
    firsts = {task: [each for each in drawn if each.about["task"] == task][:1] for task in TASKS}
    return {task: found[0] for task, found in firsts.items() if found}


def _judge(evidence: dict[str, dict[str, Matrix]]) -> list[Verdict]:
    """`evidence` is by hypothesis, and then by task."""
    verdicts: list[Verdict] = []
    for name, hypothesis in HYPOTHESES.items():
        study = {task: Evidence(evidence[name].get(task)) for task in hypothesis.tasks}
        claims = list(hypothesis.claims(study))
        left_out = [
            f"{task} from {cohort.label}"
            for task, own in study.items()
            for cohort in sorted(own.left_out)
        ]
        weighed = _weigh(claims, left_out)
        verdicts.append({"hypothesis": name, "statement": hypothesis.statement} | weighed)
    judged = [each for each in verdicts if each["p"] is not None]
    for verdict, adjusted in zip(judged, holm([each["p"] for each in judged]), strict=True):
        verdict["p_holm"] = adjusted
        if adjusted > ALPHA:
            verdict["verdict"] = "inconclusive"
    return verdicts


def _weigh(claims: list[Claim], left_out: list[str]) -> Verdict:
    """The verdict is the one that the evidence leans to. `_judge` checks that it is enough."""
    tested = [
        (each, Contrast(each.grid.to_numpy(), each.reach)) for each in claims if len(each.grid)
    ]
    enough = [(claim, contrast) for claim, contrast in tested if contrast.seeds >= LEAST_SEEDS]
    found: Verdict = {
        "verdict": f"no verdict under {LEAST_SEEDS} seeds" if tested else "not tested",
        "p": None,
        "p_holm": None,
        "claims": [_estimate(*each) for each in tested],
        "untested": [claim.text for claim in claims if not len(claim.grid)],
        "left_out": left_out,
    }
    if not enough:
        return found
    holds, fails = np.ones(len(_LEVELS), bool), np.zeros(len(_LEVELS), bool)
    for claim, contrast in enough:
        low, high = contrast.bounds(_LEVELS)
        holds &= (low > claim.low) & (high < claim.high)
        # All claims must hold, but any one may fail, so each gets only its share of the level.
        low, high = contrast.bounds(_LEVELS / len(enough))
        fails |= (high < claim.low) | (low > claim.high)
    whole = len(enough) == len(claims) and not left_out
    support = "supported" if whole else "supported where tested"
    p_values = {support: _LEVELS[holds].min(initial=1), "refuted": _LEVELS[fails].min(initial=1)}
    leaning = min(p_values, key=p_values.__getitem__)
    return found | {"verdict": leaning, "p": float(p_values[leaning])}


def _estimate(claim: Claim, contrast: Contrast) -> dict[str, Any]:
    return {
        "claim": claim.text,
        "estimate": contrast.mean,
        "interval": contrast.interval,
        "above": claim.low,
        "below": claim.high if isfinite(claim.high) else None,
        "seeds": contrast.seeds,
        "starts": contrast.grid.shape[1],
    }
