"""The allow-list of model fields, size limits, and what a model file is told about itself."""

import mujoco
import numpy as np
import pytest

from crosslab import Simulation, UserError
from crosslab.sim import registry
from crosslab.sim.physics import Physics
from crosslab.sim.portable import allow_list
from crosslab.sim.portable.soft_constraints import PYRAMIDAL_CONE
from crosslab.sim.scene import FIXED_URDF_BASE, Scene
from scenes import advance, box_on_floor, plain_mujoco, scene, simulate

PORTED_ENGINES = "physx", "newton", "genesis"
BODY = '<body><joint name="j" {}/><geom name="g" size=".1" {}/></body>'
TENDON = '<tendon><fixed name="t" {}><joint joint="j" coef="1"/></fixed></tendon>'
URDF = """<robot name="robot" xmlns:xacro="http://www.ros.org/wiki/xacro">{}
  <link name="trunk"><inertial><mass value="5"/><inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="leg"><inertial><mass value="1"/><inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="hip" type="continuous"><parent link="trunk"/><child link="leg"/></joint>
</robot>"""


@pytest.mark.parametrize(
    ("joint", "geom", "rest", "message"),
    [
        ("", "", TENDON.format('stiffness="5" springyield=".1"'), "tendon 't': tendon_springyield=0.1"),
        ("", "", TENDON.format('frictionloss="2"'), "tendon 't': tendon_frictionloss=2.0"),
        ('stiffness="1" springyield=".1"', "", "", "joint 'j': jnt_springyield=0.1"),
        ('damping="1 2"', "", "", r"joint 'j': dof_dampingpoly=\[2.0, 0.0\]"),
        ("", 'adhesion="3"', "", "geom 'g': geom_adhesion=3.0"),
        ("", "", '<actuator><motor name="a" joint="j" armature="1"/></actuator>', "actuator 'a': actuator_armature=1.0"),
        ("", "", '<option integrator="discrete"/>', "the integrator discrete; use implicitfast"),
        ("", "", '<option density="1.2"/>', "the option density=1.2; leave it at its default, 0.0"),
    ],
)  # fmt: skip
def test_untranslated_value_is_rejected_by_name(joint, geom, rest, message):
    model = scene(BODY.format(joint, geom), rest=rest)
    for engine in PORTED_ENGINES:
        with pytest.raises(UserError, match=f"^{engine} cannot simulate {message}"):
            Simulation(model, engine)


def test_field_that_no_list_names_must_hold_its_default(monkeypatch):
    """Gravcomp stands for a field that a later MuJoCo adds."""
    known_fields = allow_list.TRANSLATED_FIELDS["body"].replace("gravcomp", "")
    monkeypatch.setitem(allow_list.TRANSLATED_FIELDS, "body", known_fields)
    body = '<body name="b" gravcomp="{}"><joint/><geom size=".1"/></body>'
    allow_list.check_untranslated_fields(scene(body.format(0)).model)
    with pytest.raises(UserError, match=r"body 'b': body_gravcomp=0\.5 is not supported"):
        allow_list.check_untranslated_fields(scene(body.format(0.5)).model)


def test_listed_fields_exist_in_mujoco():
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    existing = {*dir(model), *(f"opt_{name}" for name in dir(model.opt))}
    for table in allow_list.TRANSLATED_FIELDS, allow_list.INERT_FIELDS:
        listed = {f"{prefix}_{name}" for prefix, names in table.items() for name in names.split()}
        assert listed <= existing


@pytest.mark.parametrize("engine", ["physx", "genesis"])
@pytest.mark.parametrize("eulerdamp", ["enable", "disable"])
def test_euler_damps_as_its_flag_says(engine, eulerdamp):
    """Each step keeps 1/1.5 of the speed if joint damping is implicit, and half of it if not."""
    model = scene(
        '<body><joint damping="5"/><inertial pos="0 0 0" mass="1" diaginertia=".01 .01 .01"/></body>',
        rest=f'<option integrator="Euler"><flag eulerdamp="{eulerdamp}"/></option>',
    )
    sim = simulate(model, engine, period=0.002)
    sim.set_state([0], [1])
    sim.step()
    expected = {"enable": 1 / 1.5, "disable": 0.5}[eulerdamp] ** 2
    assert float(sim.qvel) == pytest.approx(expected, rel=1e-4)


def create_chain(joint_count):
    spec = mujoco.MjSpec()
    body = spec.worldbody
    for _ in range(joint_count):
        body = body.add_body(pos=[0, 0, -0.05])
        body.add_joint(axis=[0, 1, 0], armature=0.01)
        body.add_geom(size=[0.02, 0, 0], contype=0, conaffinity=0)
    return Scene((spec,))


def test_physx_runs_254_joints_and_rejects_255():
    sim = simulate(create_chain(254), "physx")
    sim.step()
    assert sim.qpos.abs().max() < 1e-4
    with pytest.raises(UserError, match="255 joints and wrench probes, and the limit is 254"):
        simulate(create_chain(255), "physx")


def test_coupling_of_a_slide_and_its_hinge_transmits_the_right_force_in_physx():
    model = scene(
        """<body><joint name="slide" type="slide" axis="1 0 0"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
        <body><joint name="hinge"/><inertial pos="0 0 0" mass="1" diaginertia=".02 .02 .02"/></body></body>""",
        rest="""<equality><joint joint1="hinge" joint2="slide" polycoef="0 10 0 0 0"/></equality>
        <actuator><motor joint="slide"/></actuator>""",
    )
    sim = simulate(model, "physx")
    advance(sim, 0.5, [1.0])
    effective_mass = 2 + 10**2 * 0.02
    np.testing.assert_allclose(sim.qvel[0], np.array([1, 10]) * 0.5 / effective_mass, rtol=1e-3)
    assert any("is a spring" in statement for statement in sim.path.approximations)


@pytest.mark.parametrize("engine", ["mujoco", "newton", "genesis"])
def test_pyramid_is_listed_unless_friction_cone_replaces_it(engine):
    def is_listed(physics):
        edited = box_on_floor().edited(physics.apply)
        translation = registry.adapter(engine).translate(edited, physics, "cpu")
        return PYRAMIDAL_CONE in translation.approximations

    assert is_listed(Physics()) and not is_listed(Physics(friction_cone="elliptic"))


def test_coarser_timestep_raises_the_time_constant_and_lists_it():
    physics = Physics(timestep=0.005, contact_time_constant=0.004)
    sim = simulate(box_on_floor(), "mujoco", physics=physics)
    assert any("two timesteps, 0.01 s" in statement for statement in sim.path.approximations)


def test_fixed_urdf_base_is_stated_and_its_remedy_frees_it(tmp_path):
    path = tmp_path / "robot.urdf"
    path.write_text(URDF.format("<!-- <xacro:include filename='unused'/> -->"))
    assert FIXED_URDF_BASE in Simulation(path).path.approximations
    path.write_text(
        URDF.format(
            '<link name="world"/><joint name="base" type="floating"><parent link="world"/><child link="trunk"/></joint>'
        )
    )
    sim = Simulation(path, "physx", period=0.5)
    sim.step()
    assert FIXED_URDF_BASE not in sim.path.approximations
    assert sim.qpos[0, 2] == pytest.approx(
        plain_mujoco(sim.model, 0.5, sim.model.qpos0).qpos[2], abs=1e-4
    )
    assert sim.qpos[0, 2] == pytest.approx(-9.81 * 0.5**2 / 2, abs=0.01)


def test_unexpanded_xacro_is_rejected(tmp_path):
    path = tmp_path / "robot.urdf"
    path.write_text(URDF.format('<xacro:macro name="hand"><link name="hand"/></xacro:macro>'))
    with pytest.raises(UserError, match="unexpanded <xacro:macro> element"):
        Simulation(path)
