"""Measures each speed target, beside its peer where it has one.

Run it on an otherwise idle machine: `.venv/bin/python benchmarks/targets.py`. The first run
installs the peers from PyPI, some 12 GB, under `~/.cache/crosslab/peers`.
"""

import os
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from statistics import harmonic_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from peer_jobs import insertion_job, kangaroo_job, run_peer

from crosslab.bench.cases import Case, measure
from crosslab.learn.training import Status, train
from crosslab.sim.registry import installed_engines
from crosslab.sim.workers import usable_cores

SECONDS, REPEATS = 3.0, 3
FEET = {"standard": "our feet", "audit": "the vendor's feet"}


class Ratio(NamedTuple):
    work: str
    ours: float
    beside: float
    target: str


def step_rate(case: Case) -> float:
    return measure(replace(case, training=False, seconds=SECONDS))["step_rate"]


def kangaroo(engine: str, envs: int, profile: str, device: str = "cpu") -> Callable[[], float]:
    case = Case("kangaroo", engine, envs, device, None, {"physics.profile": profile})
    return partial(step_rate, replace(case, scripted=False))


def peer(name: str, profile: str, envs: int, device: str = "cpu") -> Callable[[], float]:
    size = {"num_envs": envs, "cores": usable_cores(), "seconds": SECONDS, "device": device}
    return partial(run_peer, name, kangaroo_job(profile) | size)


def in_turns(*sides: Callable[[], float], repeats: int = REPEATS) -> list[float]:
    """Return each side's median. Taking turns spreads the machine's moods over all of them."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [median(rates) for rates in zip(*rounds, strict=True)]


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def beside_unilab() -> Iterator[Ratio]:
    for envs in 256, 1024:
        ours = [kangaroo("mujoco", envs, profile) for profile in FEET]
        *rates, theirs = in_turns(*ours, peer("unilab_physics", "audit", envs))
        for feet, rate, target in zip(FEET.values(), rates, ("2", "1.3"), strict=True):
            work = f"Kangaroo step, mujoco, {feet}, {envs:,} envs / UniLab's physics"
            yield Ratio(work, rate, theirs, target)


def beside_mjlab(device: str = "cpu") -> Iterator[Ratio]:
    on_cpu = device == "cpu"
    for envs in (64, 256) if on_cpu else (8192,):
        peers = [peer("mjlab_velocity", profile, envs, device) for profile in FEET]
        ours, *rates = in_turns(kangaroo("newton", envs, "standard", device), *peers, repeats=1)
        work = f"Kangaroo step, newton, {'one core' if on_cpu else device}, {envs:,} envs"
        for feet, theirs in zip(FEET.values(), rates, strict=True):
            yield Ratio(f"{work} / mjlab with {feet}", ours, theirs, "3" if on_cpu else "2")


def beside_mjlab_on_one_core() -> Iterator[Ratio]:
    with one_core():
        yield from beside_mjlab()


def training_rate() -> float:
    """Of all the iterations of a default training. The peer has no validations either."""
    rates = []

    def watch(status: Status) -> None:
        if status.metrics:
            rates.append(status.metrics["time/steps_per_second"])

    with TemporaryDirectory() as folder:
        train("insertion", "mujoco", out=folder, watch=watch)
    return harmonic_mean(rates)


def beside_sb3() -> Iterator[Ratio]:
    theirs = partial(run_peer, "sb3_insertion", insertion_job() | {"cores": usable_cores()})
    ours, beside = in_turns(training_rate, theirs, repeats=1)
    yield Ratio("Insertion training, mujoco / Stable-Baselines3", ours, beside, "3")


def two_workers() -> Iterator[Ratio]:
    for task in "insertion", "kangaroo":
        for engine in installed_engines():
            sides = (partial(step_rate, Case(task, engine, 256, workers=n)) for n in (2, 1))
            two, one = in_turns(*sides, repeats=1)
            yield Ratio(f"{task} step, {engine}, 256 envs: two workers / one", two, one, "1.7")


def ten_times_the_envs() -> Iterator[Ratio]:
    for task in "insertion", "kangaroo":
        for engine in installed_engines():
            many, few = (measure(Case(task, engine, n, training=False)) for n in (1000, 100))
            work, limit = f"{task}, {engine}: 1,000 envs / 100", "at most 11"
            yield Ratio(
                f"{work}, ms a step", 1e6 / many["step_rate"], 1e5 / few["step_rate"], limit
            )
            megabytes = (1e3 * each["step_memory_gb"] for each in (many, few))
            yield Ratio(f"{work}, MB", next(megabytes), next(megabytes), limit)


COMPARISONS: dict[str, Callable[[], Iterator[Ratio]]] = {
    "unilab": beside_unilab,
    "mjlab": beside_mjlab_on_one_core,
    "sb3": beside_sb3,
    "workers": two_workers,
    "envs": ten_times_the_envs,
    "cuda": partial(beside_mjlab, "cuda:0"),
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS)[:-1])
    names = parser.parse_args().only
    print("| Work / beside | Ours | Beside | Ratio | Target |\n" + "|---" * 5 + "|", flush=True)
    for name in names:
        for work, ours, beside, target in COMPARISONS[name]():
            cells = [work, f"{ours:,.0f}", f"{beside:,.0f}", f"{ours / beside:.2f}", target]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
