"""Times `crosslab report` on the size of the full proposal: 240 runs × 5 targets × 200 episodes.

The input is real results, curves and replays of one short run, copied under other seeds and
conditions. Run it on an otherwise idle machine: `.venv/bin/python benchmarks/reporting.py`.
"""

import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from crosslab.env.config import DomainRandomization
from crosslab.learn import files
from crosslab.learn.training import train
from crosslab.settings import flatten
from crosslab.study.evaluation import evaluate

ENGINES, SEEDS = ("genesis", "mujoco", "newton", "physx"), 5
SINGLES = [(engine,) for engine in ENGINES]
FOLDS = [tuple(each for each in ENGINES if each != left) for left in ENGINES]
BASE: files.Document = {"dr": None}
DR: files.Document = {"dr": flatten(DomainRandomization())}
ROBUST: list[tuple[tuple[str, ...], files.Document]] = [
    *product(SINGLES, [BASE, DR, {"force_penalty": 10.0}]),
    *product(FOLDS, [BASE, DR]),
]
PLAIN = [each for each in ROBUST if each[0] in SINGLES and each[1] is BASE]
COHORTS = {"reach": PLAIN, "grasp": PLAIN, "push": ROBUST, "insertion": ROBUST}
TARGETS = [*((engine, "cpu") for engine in ENGINES), ("physx", "cuda")]


def copy_out(task: str, scratch: Path, study: Path) -> None:
    run = train(task, "mujoco", overrides={"ppo.steps": 32_768}, out=scratch / task).run
    result = files.read_json(Path(evaluate(run, "mujoco", "dev", noise_floor=True)["file"]))
    for number, ((engines, condition), seed) in enumerate(product(COHORTS[task], range(SEEDS))):
        folder = study / f"{task}-{number}"
        (traces := folder / "traces").mkdir(parents=True)
        shutil.copy(run.folder / "curve.json", folder)
        shutil.copy(run.traces_folder / result["replay"]["scene"], traces)
        paths = [result["train_paths"][0] | {"engine": each} for each in engines]
        for engine, device in TARGETS:
            name = f"{engine}-{device}-{folder.name}.json"
            shutil.copy(run.traces_folder / result["replay"]["episodes"], traces / f"{name}.gz")
            changes = {"train_paths": paths, "seed": seed, "checkpoint": folder.name}
            changes |= {"engine": engine, "held_out": engine not in engines}
            changes["path"] = result["path"] | {"engine": engine, "device": device}
            changes["replay"] = result["replay"] | {"episodes": f"{name}.gz"}
            files.write_json(folder / "results" / name, result | condition | changes)


def main() -> None:
    with TemporaryDirectory() as scratch:
        study = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/study")
        for task in COHORTS:
            copy_out(task, Path(scratch), study)
        began = time.perf_counter()
        command = [sys.executable, "-m", "crosslab", "report", str(study)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        size = sum(each.stat().st_size for each in study.glob("report/**/*.*"))
        runs = len(list(study.glob("*/curve.json")))
        print(f"{runs} runs × {len(TARGETS)} targets: {seconds:.0f} s, {size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
