"""Random mechanisms against plain MuJoCo. `benchmarks/differential.py` runs many more seeds."""

import numpy as np
import pytest

from crosslab.conformance import Rig
from crosslab.conformance.differential import compare_random_scene
from crosslab.sim.portable.forces import ForceTable
from crosslab_adapters.physx import world

# Seed 0 is a conformance check. Each further scene costs Newton and Genesis a compilation.
SEEDS = {"mujoco": [1], "physx": range(1, 5), "newton": [1], "genesis": [1, 2]}


def run_seeds(engine, seeds):
    return [result for seed in seeds for result in compare_random_scene(Rig(engine), seed)]


def test_random_mechanisms_follow_mujoco(engine):
    results = run_seeds(engine, SEEDS.get(engine, [1]))
    assert [result for result in results if not result.passed] == []
    assert np.mean([result.is_sensitive for result in results]) > 0.4


@pytest.mark.parametrize(
    ("owner", "name", "faulty_value"),
    [
        (world, "NO_SPEED_CAP", 10.0),
        (world, "_FRICTION_DRIVE_DAMPING", 0.0),
        (world.World, "set_implicit_damping", lambda *_: None),
        (ForceTable, "implicit_row_damping", property(lambda table: 0 * table.row_damping)),
    ],
)
def test_injected_porting_error_is_found(monkeypatch, owner, name, faulty_value):
    monkeypatch.setattr(owner, name, faulty_value)
    assert sum(not result.passed for result in run_seeds("physx", SEEDS["physx"])) >= 2
