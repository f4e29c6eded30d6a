"""A policy without its feedback: the actions that it takes from the nominal start, replayed."""

from typing import Any

from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import Row, evaluation_env, play_episodes
from crosslab.env.task import Task
from crosslab.learn.trained import Trained
from crosslab.sim.buffers import Array
from crosslab.study.recording import record, tape_policy


def nominal_tape(
    run: Trained,
    task: Task[Any],
    engine: str,
    layouts: LayoutSet,
    device: str = "cpu",
) -> tuple[Array, Array]:
    """Return the actions and steps for each start: those of its own scene variant."""
    variants = sorted(set(layouts.variants))
    nominal = LayoutSet(tuple(task.nominal_layout() | {"variant": each} for each in variants))
    with evaluation_env(task, engine, nominal, device) as env:
        recording = record(env, nominal, run.best().policy(env))
    own = [variants.index(each) for each in layouts.variants]
    return recording.actions[:, own], recording.steps[own]


def play_nominal_tape(run: Trained, engine: str, split: str = "dev") -> list[Row]:
    layouts = frozen_layouts(run.evaluated_task(), split)
    tape = nominal_tape(run, run.evaluated_task(), engine, layouts)
    with evaluation_env(run.evaluated_task(), engine, layouts) as env:
        return play_episodes(env, layouts, tape_policy(*tape, env.device))
