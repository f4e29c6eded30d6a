"""Times an env step on several engines at once, against what the engines' shares need alone.

Run it on an otherwise idle machine: `.venv/bin/python benchmarks/mixing.py`.
"""

import time
from argparse import ArgumentParser
from itertools import combinations, product
from statistics import fmean

import torch

import crosslab
from crosslab.bench.workload import Workload
from crosslab.env.env import Env
from crosslab.sim.registry import installed_engines
from crosslab.sim.workers import usable_cores

WARM_UP_STEPS, STEPS = 20, 150


def milliseconds(env: Env) -> tuple[float, float]:
    """Return the mean time of a whole step, and of its physics."""
    workload, step_physics = Workload(env, scripted=True), env.sim.step
    whole, physics = list[float](), list[float]()

    def timed(ctrl: torch.Tensor) -> None:
        began = time.perf_counter()
        step_physics(ctrl)
        physics.append(time.perf_counter() - began)

    env.sim.step = timed  # type: ignore[assignment, method-assign]
    for _ in range(WARM_UP_STEPS + STEPS):
        action, began = workload.action(), time.perf_counter()
        env.step(action)
        whole.append(time.perf_counter() - began)
    return 1000 * fmean(whole[WARM_UP_STEPS:]), 1000 * fmean(physics[WARM_UP_STEPS:])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["insertion"])
    parser.add_argument("--engines", nargs="+", default=installed_engines())
    parser.add_argument("--at-once", type=int, default=3, help="engines in each combination")
    parser.add_argument("--share", nargs="+", type=int, default=[11, 96], help="worlds per engine")
    options = parser.parse_args()

    torch.set_num_threads(1)
    headings = ["task", "engines", "envs", "physics alone, ms", "need, ms", "mixed, ms", "ratio"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|", flush=True)
    for task, share in product(options.tasks, options.share):
        alone = {}
        for engine in options.engines:
            with crosslab.make(task, engine, share, workers=1) as env:
                alone[engine] = milliseconds(env)[1]
        for engines in combinations(options.engines, options.at_once):
            with crosslab.make(task, engines, share * len(engines)) as env:
                (whole, physics), workers = milliseconds(env), env.sim.workers / len(engines)
            shares = [alone[engine] for engine in engines]
            # Perfect packing onto the cores, though a process can use only one, plus the task.
            need = max(sum(shares) / usable_cores(), max(shares) / workers) + whole - physics
            cells = [task, ", ".join(engines), str(share * len(engines))]
            cells += [" + ".join(f"{each:.1f}" for each in shares), f"{need:.1f}", f"{whole:.1f}"]
            print("|", " | ".join(cells), f"| {whole / need:.2f} |", flush=True)


if __name__ == "__main__":
    main()
