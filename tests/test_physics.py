"""Physics beyond the conformance suite: force means, softness, failures and the Kangaroo."""

from dataclasses import replace

import mujoco
import numpy as np
from numpy.testing import assert_allclose
from pytest import approx

from crosslab.conformance import Rig, contacts
from crosslab.sim import rotations
from crosslab.sim.engine import Worlds
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from scenes import G, advance, box_on_floor, plain_mujoco, rotor, scene, simulate, unit


def test_a_shifted_centre_of_mass_does_not_shift_collisions(engine):
    feet = "".join(f'<geom size=".02" pos="{x} {y} 0"/>' for x in (-0.2, 0.2) for y in (-0.2, 0.2))
    pads = feet.replace('size=".02"', 'type="box" size=".03 .03 .02"')
    stool = scene(f'<body>{pads}</body><body pos="0 0 .04"><freejoint/>{feet}</body>')
    worlds = Worlds.nominal(stool, 1)
    worlds.body_ipos[0, 2] = [0.1, 0.1, 0.1]
    sim = simulate(stool, engine, worlds)
    advance(sim, 0.3)
    assert sim.qpos[0, 2] == approx(0.04, abs=1e-3)


def tossed_box(worlds, engine, **options):
    sim = simulate(box_on_floor(), engine, worlds, **options)
    sim.set_state([0, 0, 0.15, *unit(1, 0.2, 0.3, 0.1)], [0.5, 0.2, 0, 1, 2, 3])
    return sim


def test_mujocos_silent_restart_of_a_world_is_reported(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sim = simulate(rotor(rest="<actuator><motor joint='rotor' gear='1e9'/></actuator>"), "mujoco")
    sim.step([1e3])
    assert sim.failed.all()
    assert "WARNING" not in "".join(capfd.readouterr()) and not list(tmp_path.iterdir())


def test_contacts_that_do_not_fit_mujocos_memory_fail_the_world():
    balls = "".join(f'<geom size=".02" pos="{x / 50} 0 0"/>' for x in range(-40, 41))
    crowded = scene(
        f'<geom type="plane" size="5 5 1"/><body pos="0 0 .05"><freejoint/>{balls}</body>',
        rest='<size memory="32K"/>',
    )
    sim = simulate(crowded, "mujoco")
    advance(sim, 0.2)
    assert sim.failed.all()


def test_force_means_span_steps_and_start_from_zero():
    sim = tossed_box(1, "mujoco", period=0.004)
    history, peaks = [np.zeros((9, 6))], []
    for _ in range(80):
        sim.step()
        history.append(sim.wrench("box")[0].numpy())
        peaks.append(sim.peak_wrench("box")[0].numpy())
    for window, length in enumerate([1, 5, 10]):
        means = np.lib.stride_tricks.sliding_window_view(np.vstack(history), length, 0).mean(-1)
        norms = np.linalg.norm(means[10 - length :].reshape(80, 4, 2, 3), axis=-1)
        assert norms.max() > 2 * G
        assert_allclose(np.array(peaks)[:, window], norms.max(1), rtol=1e-4, atol=1e-4)


def test_a_stiffer_contact_sinks_less():
    def sinking(physics):
        sim = simulate(box_on_floor(), "mujoco", physics=physics)
        advance(sim, 0.5)
        return 0.02 - float(sim.qpos[0, 2])

    # Stiffness goes with the inverse square of the time constant.
    assert sinking(Physics()) / sinking(Physics(contact_time_constant=0.004)) == approx(
        25, rel=0.05
    )


def test_the_kangaroo_stands_as_in_plain_mujoco(engine, reference_scene):
    feet = "leg_left_foot_link", "leg_right_foot_link"
    kangaroo = replace(Scene.from_file(reference_scene("kangaroo.xml")), wrench_probes=feet)
    model, home = kangaroo.model, kangaroo.model.key("home")
    sim = simulate(kangaroo, engine)
    sim.set_state(home.qpos)
    data, impulse = mujoco.MjData(model), 0.0
    for step in range(1, 76):
        sim.step(home.ctrl)
        for foot in feet:
            force = rotations.rotate(sim.kinematics.body(foot).quat, sim.wrench(foot)[0, :, :3])
            impulse += float(force[:, 2].sum()) * model.opt.timestep
        data.qpos, data.qvel = sim.qpos[0], sim.qvel[0]
        mujoco.mj_forward(model, data)
        if step > 5:
            assert np.abs(data.efc_pos[: data.ne]).max() < 2e-4
        if step % 25 == 0:
            expected = plain_mujoco(model, step * 0.01, home.qpos, ctrl=home.ctrl)
            # At 16 iterations TGS sags 3.5 mm too far, and at the audit profile's 100, 0.3 mm.
            tolerance = 0.004 if engine == "physx" else 0.003
            assert sim.qpos[0, 2] == approx(expected.qpos[2], abs=tolerance)
    mujoco.mj_subtreeVel(model, data)
    needed = model.body_subtreemass[1] * (G * 0.75 + data.subtree_linvel[1, 2])
    assert impulse == approx(needed, rel=0.01)


def test_physxs_other_solver_passes_the_friction_checks():
    Rig("physx", physics=Physics(rigid_solver="pgs")).require(contacts.pair_friction)
