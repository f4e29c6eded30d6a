"""PhysX's own limits, and as much of its GPU path as a CPU can run."""

import numpy as np
import pytest

from crosslab import UserError
from crosslab.sim.engine import Worlds
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Shapes, TouchProbe
from crosslab_adapters.physx.bindings import physx
from crosslab_adapters.physx.blueprint import translate
from crosslab_adapters.physx.world import build_worlds, new_system
from scenes import advance, box_on_floor, rotor, scene, simulate


def test_worlds_built_for_a_gpu_share_a_scene_without_touching_each_other():
    table = scene(
        """<geom type="plane" size="1 1 1"/>
        <body mocap="true" pos="1 0 0"><geom type="box" size=".1 .1 .1"/></body>
        <body pos="0 0 .2"><freejoint/><geom size=".05"/></body>
        <body pos="1 0 .2"><freejoint/><geom size=".05"/></body>"""
    )
    blueprint = translate(table, Physics(), "cuda").blueprint
    worlds = build_worlds(blueprint, Worlds.nominal(table, 3))
    system = new_system(blueprint, physx.PhysxCpuSystem)
    for world in worlds:
        world.enter(system)
    for _ in range(400):
        system.step()
    places = [[root.entity_pose.p for root in world.roots] for world in worlds]
    assert np.allclose(places, [[0, 0, 0.05], [1, 0, 0.15]], atol=1e-4)


def test_a_gpu_takes_a_touch_probe_of_whole_links_only():
    def pairs(side):
        probe = TouchProbe("foot", side, Shapes("geom", "floor"))
        walker = scene(
            """<geom name="floor" type="plane" size="1 1 1"/>
            <body name="foot"><freejoint/><geom name="toe" size=".1"/><geom size=".1" pos="1 0 0"/></body>""",
            touches=[probe],
        )
        return translate(walker, Physics(), "cuda").blueprint.touch_pairs

    assert pairs(Shapes("body", "foot"))[1].tolist() == [[True]]
    with pytest.raises(UserError, match="'foot' on a GPU: it takes only part of a link"):
        pairs(Shapes("geom", "toe"))


def test_more_shapes_than_physx_has_materials():
    feet = "".join(f'<geom size=".02" pos="{k % 10 / 20} {k // 10 / 20} 0"/>' for k in range(250))
    brush = scene(
        f'<geom type="plane" size="1 1 1"/><body pos="0 0 .02"><joint type="slide"/>{feet}</body>'
    )
    sim = simulate(brush, "physx", 300, period=0.002)
    advance(sim, 0.004)
    assert sim.qvel.abs().max() < 1e-3


def test_friction_that_cannot_be_matched_is_listed():
    balls = "".join(
        f'<body pos="{i} 0 0"><freejoint/><geom size=".1" friction="{mu}"/></body>'
        for i, mu in enumerate([0.1, 0.1, 0.1, 0.9, 0.9])
    )

    def differs(source):
        return any(
            "friction differs" in s for s in translate(source, Physics(), "cpu").approximations
        )

    assert differs(scene(balls))
    assert not differs(box_on_floor('friction="1"', 'friction=".3"'))


def test_more_worlds_than_one_process_holds_get_more_workers_or_one_line(monkeypatch):
    with pytest.raises(UserError, match="no room for 1,100 in 1; use more workers"):
        simulate(rotor(), "physx", 1100)
    monkeypatch.setattr("crosslab.sim.workers.usable_cores", lambda: 1)
    with simulate(rotor(), "physx", 1100, workers=None) as sim:
        sim.step([1.0])
        assert sim.workers == 2 and np.allclose(sim.qvel, 0.02)


def test_closed_simulations_give_their_room_back():
    closed = []
    for _ in range(4):
        with simulate(rotor(), "physx", 300) as sim:
            sim.step([1.0])
        closed.append(sim)
    assert np.allclose(closed[0].qvel, 0.02)
