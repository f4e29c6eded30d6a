"""The plain rewrite of a scene: that it changes nothing, what it carries, and what it refuses."""

from math import cos

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crosslab import Simulation, UserError
from crosslab.conformance import contacts, mechanisms
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from scenes import advance, plain_mujoco, scene, simulate


def random_body(rng, depth):
    def numbers(count, scale=1.0):
        return " ".join(map(str, rng.uniform(-scale, scale, count)))

    joints = "".join(
        f'<joint type="{kind}" pos="{numbers(3, 0.1)}" axis="{numbers(3)}" ref="{numbers(1, 0.2)}" '
        f'springref="{numbers(1, 0.2)}" stiffness="3" damping=".1" range="-.5 .5" margin=".1"/>'
        for kind in rng.choice(["hinge", "slide"], rng.integers(4))
    )
    children = "".join(random_body(rng, depth - 1) for _ in range(2 * bool(depth)))
    geom = f'<geom type="capsule" size=".05 .1" pos="{numbers(3, 0.05)}" quat="{numbers(4)}"/>'
    return f'<body pos="{numbers(3, 0.15)}" quat="{numbers(4)}">{joints}{geom}{children}</body>'


@pytest.mark.parametrize("seed", range(10))
def test_mujoco_finds_the_same_contacts_and_accelerations_in_the_rewrite(seed):
    rng = np.random.default_rng(seed)
    floor = '<body euler=".1 0 0"><geom type="plane" size="1 1 1" pos="0 0 -.1"/></body>'
    source = scene(floor + random_body(rng, 2))
    portable = PortableScene.of(source, Dialect(forces=True, planes_on_bodies=bool(seed % 2)))
    qpos, qvel = rng.uniform(-0.5, 0.5, (2, source.model.nv))
    theirs, ours = (plain_mujoco(m, 0.001, qpos, qvel) for m in (source.model, portable.model))
    touching = {frozenset(pair) for pair in portable.source_of_geom[ours.contact.geom].tolist()}
    assert touching == {frozenset(pair) for pair in theirs.contact.geom.tolist()}
    assert colliding_pairs(source.model)[*theirs.contact.geom.T].all()
    assert_allclose(ours.qacc, theirs.qacc, atol=2e-3 * np.abs(theirs.qacc).max())


@pytest.mark.parametrize(
    "source", [mechanisms.scene, contacts.scene], ids=["mechanisms", "contacts"]
)
def test_the_rewrite_keeps_actuators_tendons_and_equalities(source):
    source = source()
    rewrite = PortableScene.of(source, Dialect(forces=True)).model
    theirs, ours = (plain_mujoco(m, 0.2, m.qpos0, ctrl=0.5) for m in (source.model, rewrite))
    assert_allclose(ours.qpos, theirs.qpos, atol=1e-4)


CUBE = "".join(f"v {x} {y} {z}\n" for x in (0, 1) for y in (0, 1) for z in (0, 1))
CUBE += "".join(
    f"f {quad}\n" for quad in ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
)
PARTS = """<mujocoinclude>
  <default><default class="free"><geom contype="0" density="500"/></default></default>
  <asset><mesh file="cube.obj" scale=".1 .1 .06"/></asset>
</mujocoinclude>"""
ASSEMBLY = """<mujoco><compiler meshdir="my meshes"/><include file="parts.xml"/>
  <option cone="elliptic" impratio="10"/>
  <worldbody>
    <body name="floor"><geom type="plane" size="5 5 1" conaffinity="0"/></body>
    <body childclass="free" pos="0 0 .01"><freejoint/><geom type="mesh" mesh="cube"/>
      <geom size=".5" conaffinity="0" mass="0"/></body>
    <body childclass="free" pos="1 0 .04"><freejoint/><geom type="ellipsoid" size=".1 .08 .03"/></body>
    <body childclass="free" pos="2 0 .05"><freejoint/><geom size=".05" condim="1" priority="1"/></body>
    <body childclass="free" pos="3 0 .9"><freejoint/><geom size=".05"/><site name="top" pos="0 0 .1"/></body>
    <site name="hook" pos="3 0 1"/>
  </worldbody>
  <equality><connect site1="top" site2="hook"/></equality>
</mujoco>"""


def test_includes_defaults_mesh_files_and_odd_shapes(engine, tmp_path):
    (tmp_path / "my meshes").mkdir()
    for name, text in {"my meshes/cube.obj": CUBE, "parts.xml": PARTS, "all.xml": ASSEMBLY}.items():
        (tmp_path / name).write_text(text)
    sim = Simulation(tmp_path / "all.xml", engine, period=0.02)
    sim.set_velocity(np.eye(24)[12])
    advance(sim, 0.5)
    assert_allclose(sim.qpos[0, 2::7], [0, 0.03, 0.05, 0.9], atol=1e-3)
    # Without friction the ball would keep 1 m/s, and with it roll at 5/7 of that.
    assert sim.qvel[0, 12] == pytest.approx(1, abs=0.06)
    assert sim.qvel[0, 12] > 0.999 or any("friction" in text for text in sim.path.approximations)


@pytest.mark.parametrize("engine", ["newton", "genesis"])
def test_ball_joints_welds_and_torsional_friction(engine):
    model = scene(
        """<geom type="plane" size="5 5 1"/>
        <body pos="0 0 1"><joint type="ball" damping=".01"/><geom size=".05" pos=".1 .05 -.1"/></body>
        <body name="held" pos="1 0 1" euler=".3 .2 .1"><freejoint/><geom size=".05" pos=".1 0 0"/></body>
        <body pos="3 0 1" euler="0 .1 0"><freejoint/><geom size=".05"/><site name="a" pos="0 .1 0" euler=".2 0 0"/></body>
        <site name="b" pos="3 .11 1" euler=".1 0 .1"/>
        <body pos="2 0 .05"><freejoint/><geom size=".05" condim="4" priority="1" friction="1 .002"/></body>""",
        rest='<equality><weld body1="held"/><weld site1="a" site2="b"/></equality>',
    )
    start, spin = model.model.qpos0.copy(), 10 * np.eye(21)[20] + np.eye(21)[1]
    start[:4] = cos(0.3), 0, 0, np.sin(0.3)
    sim = simulate(model, engine)
    sim.set_state(start, spin)
    advance(sim, 0.2)
    expected = plain_mujoco(model.model, 0.2, start, spin)
    assert_allclose(sim.qpos[0, :18], expected.qpos[:18], atol=2e-3)
    assert sim.qvel[0, 20] == pytest.approx(expected.qvel[20], rel=0.01) and expected.qvel[20] < 9


BODY = '<body name="b"><joint name="j" {}/><geom name="g" size=".1" {}/><site name="s"/></body><site name="t" pos="1 0 0"/>'
PLAIN = BODY.format("", "")
PORTED = "physx", "newton", "genesis"


@pytest.mark.parametrize(
    ("engines", "body", "rest", "message"),
    [
        (PORTED, PLAIN, '<option viscosity="1"/>', "the option viscosity=1.0"),
        (PORTED, PLAIN, '<option><flag limit="disable"/></option>', "the flag limit"),
        (PORTED, PLAIN, '<actuator><motor site="s"/></actuator>', "actuator number 0: it acts on"),
        (PORTED, PLAIN, '<actuator><position name="a" joint="j" timeconst="1"/></actuator>', "actuator 'a': it has dynamics"),
        (PORTED, PLAIN, '<tendon><spatial name="rope" stiffness="1"><site site="s"/><site site="t"/></spatial></tendon>', "tendon 'rope': a spatial"),
        (["physx", "genesis"], PLAIN, '<tendon><fixed name="f" range="0 1"><joint joint="j" coef="1"/></fixed></tendon>', "tendon 'f': tendon limits"),
        (["physx"], BODY.format('type="ball"', ""), "", "joint 'j': ball"),
        (["physx"], PLAIN, '<equality><weld name="w" body1="b"/></equality>', "equality 'w': welds"),
        (["genesis"], BODY.format("", 'solref="-100 -1"'), "", "geom 'g': its solref"),
    ],
)  # fmt: skip
def test_what_an_engine_cannot_do_is_refused_by_name(engines, body, rest, message):
    for engine in engines:
        with pytest.raises(UserError, match=f"^{engine} cannot simulate {message}"):
            Simulation(scene(body, rest=rest), engine)


def test_newton_refuses_a_model_that_its_importer_changed(monkeypatch):
    from crosslab_adapters.newton import build

    faithful = build._import
    monkeypatch.setattr(
        build, "_import", lambda xml, m: faithful(xml.replace('ture="0.5"', 'ture="1"'), m)
    )
    with pytest.raises(UserError, match="joint 'j': its importer changes dof_armature"):
        Simulation(scene(BODY.format('armature=".5"', "")), "newton")


def test_equalities_that_are_not_met_at_qpos0_pull_as_in_mujoco(engine):
    def slider(name, axis, ref):
        return f"""<body><joint name="{name}" type="slide" axis="{axis}" ref="{ref}" damping="20"/>
            <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><site name="{name}"/></body>"""

    axes = {"hooked": "1 0 0", "leader": "0 1 0", "follower": "0 1 0", "pinned": "1 0 0"}
    model = scene(
        "".join(slider(name, axis, k / 10) for k, (name, axis) in enumerate(axes.items()))
        + '<site name="hook" pos=".02 0 0"/>',
        rest="""<equality><connect site1="hooked" site2="hook"/>
            <joint joint1="follower" joint2="leader" polycoef=".02 1 0 0 0"/>
            <joint joint1="pinned" polycoef=".03 0 0 0 0"/></equality>""",
    )
    if engine.startswith("isaaclab"):
        with pytest.raises(ValueError, match="cannot simulate equality number"):
            simulate(model, engine)
        return
    sim = simulate(model, engine)
    advance(sim, 1)
    assert_allclose(sim.qpos[0], [0.02, 0.1 - 0.01, 0.2 + 0.01, 0.3 + 0.03], atol=1e-3)
