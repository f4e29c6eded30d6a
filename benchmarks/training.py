"""Times default trainings through the command line, and evaluates each on the `dev` starts.

Run it on an otherwise idle machine: `.venv/bin/python benchmarks/training.py`.
"""

from argparse import ArgumentParser
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from crosslab.bench.commands import time_command
from crosslab.learn.run import Run
from crosslab.sim.registry import installed_engines
from crosslab.study.evaluation import evaluate
from crosslab.study.tape import play_nominal_tape


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["reach", "push", "grasp", "insertion"])
    parser.add_argument("--engines", nargs="+", default=installed_engines(), help="A,B is one run")
    parser.add_argument("--evaluate-on", nargs="+", default=installed_engines())
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()

    headings = ["task", "trained in", "seed", "seconds", "GB", *options.evaluate_on, "tape"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|", flush=True)
    with TemporaryDirectory() as scratch:
        for task, engine, seed in product(options.tasks, options.engines, options.seeds):
            folder = Path(options.keep or scratch, f"{task}-{engine}-{seed}")
            words = f"train --no-eval --task {task} --engine {engine} --seed {seed} --out".split()
            timed = time_command([*words, str(folder)])
            run = Run.open(folder)
            rates = [evaluate(run, each, "dev")["success"] for each in options.evaluate_on]
            rates.append(mean(row["success"] for row in play_nominal_tape(run, run.engines[0])))
            cells = [
                task,
                engine,
                str(seed),
                f"{timed['seconds']:.0f}",
                f"{timed['memory_gb']:.1f}",
            ]
            print("|", " | ".join(cells + [f"{rate:.1%}" for rate in rates]), "|", flush=True)


if __name__ == "__main__":
    main()
