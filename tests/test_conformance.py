"""Every registered check, on every installed engine."""

import weakref

import pytest

from crosslab.conformance import Rig, mechanisms
from crosslab.study.parity import registered_checks
from crosslab_tasks.controls.mechanics import sliding
from crosslab_tasks.controls.variations import against_cpu


@pytest.fixture(scope="module")
def rig(engine):
    return Rig(engine)


def case(check):
    """The audit profile plays every scene again, at up to twelve times the iterations."""
    costly = check.__name__ == "standard_against_audit"
    return pytest.param(check, marks=[pytest.mark.slow] * costly)


@pytest.mark.parametrize("check", list(map(case, registered_checks())))
def test_known_answer(rig, check):
    rig.require(check)


def test_another_device_is_compared_with_the_cpu_in_a_process_of_its_own():
    rig = Rig("mujoco", "cpu:0")  # stands for a GPU, since it is not named "cpu"
    compared = rig.measure(against_cpu([sliding]))
    assert compared and all(each.measured == each.expected for each in compared)
    assert len(rig._kept.paths) == 1


def test_a_rig_keeps_a_scene_for_the_next_check_only_and_remembers_its_approximations():
    rig = Rig("physx")
    first = weakref.ref(rig.simulate(mechanisms.scene, 2))
    for check in mechanisms.joint_order, mechanisms.tumbling:
        rig.require(check)
        assert first() is not None
    approximations = rig.approximations
    rig.require(sliding)
    assert first() is None
    assert approximations and set(approximations) <= set(rig.approximations)
