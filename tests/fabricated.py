"""Result files with chosen outcomes, for checking the analysis against known answers."""

import numpy as np

from crosslab.digest import digest
from crosslab.env.config import DomainRandomization
from crosslab.learn import files
from crosslab.settings import flatten

ENGINES = ("genesis", "mujoco", "newton", "physx")


def row(start, success, **changes):
    force = 10.0 if success else 50.0
    return {
        "start": start,
        "layout": {"x_mm": start / 10, "variant": 0},
        "outcome": "success" if success else "overload",
        "severity": "none" if success else "brief_overload",
        "steps": 50,
        "return": 1.0,
        "success": success,
        **dict.fromkeys(["success_5ms", "success_10ms", "success_ignoring_overload"], True),
        **{"peak_force": force, "peak_force_5ms": 9.0, "peak_force_10ms": 8.0, "load": force / 40},
        **{"effort": 0.2, "window_effort": 0.3, "home_window_effort": 0.2},
        "path_deviation_mm": 0.0,
        **dict.fromkeys(["repeat_success", "nudged_success"], success),
        **dict.fromkeys(["repeat_peak_force", "nudged_peak_force"], force),
        **{"repeat_deviation_mm": 0.0, "nudged_deviation_mm": 0.01},
    } | changes


def write_result(folder, trained, engine, seed, successes, rows=(), **about):
    """`trained` is engines joined by +. `rows` changes every row, and `about` the conditions."""
    engines, dr = trained.split("+"), about.pop("dr", False)
    paths = {each: {"engine": each, "device": "cpu", "version": "1"} for each in [*engines, engine]}
    policy = {
        "task": "insertion",
        "contract": "c0",
        "contract_fields": {"task": "insertion-v1", "overload.force": 40},
        "recipe": "r0",
        "budget": 1024,
        "train_engines": engines,
        "train_paths": [paths[each] for each in engines],
        "dr": flatten(DomainRandomization()) if dr else None,
        "force_penalty": 0.0,
        "seed": seed,
    }
    policy |= {key: about[key] for key in policy.keys() & about.keys()}
    details = {"backend": engine, "physics": {"profile": "standard"}, "approximations": []}
    result = policy | {
        "checkpoint": digest(policy),
        "checkpoint_steps": 1024,
        "engine": engine,
        "held_out": engine not in engines,
        "shares_solver_with": [each for each in engines if {each, engine} == {"mujoco", "newton"}],
        "path": paths[engine] | details,
        "split": "dev",
        "layouts": f"first {len(successes)}",
        "overrides": {},
        "noise_floor": True,
        "reported_metrics": [],
        "replay": {"scene": "none", "episodes": "none", "starts": 0},
        "variations": {},
    }
    result |= about
    file = folder / digest(policy) / "results" / f"{engine}-dev-{digest(result)}.json"
    episodes = [row(start, bool(each), **dict(rows)) for start, each in enumerate(successes)]
    files.write_json(file, result | {"episodes": episodes})
    return file


def write_matrix(folder, rate, trained=ENGINES, seeds=5, starts=200, **about):
    """`rate(trained, engine)` is the chance of success."""
    random = np.random.default_rng(0)
    for source in trained:
        for engine in ENGINES:
            for seed in range(seeds):
                successes = random.random(starts) < rate(source, engine)
                write_result(folder, source, engine, seed, successes, **about)
