"""`crosslab usd`, read back by USD's own physics parser."""

import json

import mujoco
import numpy as np
import pytest
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from crosslab.env.factory import make_task
from crosslab.sim.portable.pairs import collides, colliding_pairs

TASKS = "reach", "push", "grasp", "insertion", "kangaroo"
ODD = """<mujoco><compiler angle="radian"/><worldbody>
  <body name="1st arm" pos="0 0 1" quat=".9 .1 .2 .3" gravcomp="1">
    <joint name="é" axis="0 1 1" pos="0 0 .3" ref=".2" range="-1 .5" stiffness="2"/>
    <joint name="è" type="slide" axis="1 0 0"/>
    <geom name="a.b" size=".1"/><geom name="a_b" size=".1" pos=".3 0 0"/></body>
</worldbody><actuator><position name="servo" joint="é" kp="3" kv="1" gear="2"/></actuator></mujoco>"""


def named(stage, schema):
    return {p.GetName(): p for p in stage.Traverse() if p.HasAPI(schema)}


def poses_at(stage, positions):
    """Forward kinematics from the file's joints alone."""
    cache = UsdGeom.XformCache()
    links = named(stage, UsdPhysics.RigidBodyAPI).values()
    poses = {link.GetPath(): cache.GetLocalToWorldTransform(link) for link in links}
    for prim in stage.Traverse():
        joint = UsdPhysics.Joint(prim)
        if not joint or joint.GetExcludeFromArticulationAttr().Get():
            continue
        if not (parents := joint.GetBody0Rel().GetTargets()):
            continue
        first, second = (
            Gf.Matrix4d(Gf.Rotation(Gf.Quatd(turn.Get())), Gf.Vec3d(place.Get()))
            for turn, place in (
                (joint.GetLocalRot0Attr(), joint.GetLocalPos0Attr()),
                (joint.GetLocalRot1Attr(), joint.GetLocalPos1Attr()),
            )
        )
        motion, amount = Gf.Matrix4d(1), positions.get(prim.GetName(), 0)
        if prim.IsA(UsdPhysics.RevoluteJoint):
            motion.SetRotate(Gf.Rotation(Gf.Vec3d.XAxis(), np.degrees(amount)))
        else:
            motion.SetTranslate((amount, 0, 0))
        (child,) = joint.GetBody1Rel().GetTargets()
        poses[child] = second.GetInverse() * motion * first * poses[parents[0]]
    return {path.name: np.array(pose) for path, pose in poses.items()}


@pytest.mark.parametrize("task", TASKS)
def test_a_tasks_file_has_its_kinematics_masses_and_colliding_pairs(crosslab, task):
    status, out, _ = crosslab(f"usd {task} --json")
    stage, model = Usd.Stage.Open(json.loads(out)["file"]), make_task(task).scene().model
    parsed = UsdPhysics.UsdPhysicsLoadStageFromPrimRange(stage, ["/"])
    assert status == 0 and all(each.isValid for _, found in parsed.values() for each in found)

    data, generator = mujoco.MjData(model), np.random.default_rng(0)
    scalar = [model.joint(j) for j in range(model.njnt) if model.jnt_type[j] > 1]
    positions = {joint.name: generator.uniform(-0.5, 0.5) for joint in scalar}
    for name, position in positions.items():
        data.joint(name).qpos += position
    mujoco.mj_kinematics(model, data)
    poses, links = poses_at(stage, positions), named(stage, UsdPhysics.MassAPI)
    for body in map(model.body, np.flatnonzero(model.body_treeid >= 0)):
        assert np.allclose(poses[body.name][3, :3], data.xpos[body.id], atol=1e-5)
        assert np.allclose(poses[body.name][:3, :3].T.ravel(), data.xmat[body.id], atol=1e-5)
        mass = UsdPhysics.MassAPI(links[body.name]).GetMassAttr().Get()
        assert 0 < mass == pytest.approx(body.mass[0], abs=2e-5)

    solid = named(stage, UsdPhysics.CollisionAPI)
    assert len(solid) == collides(model).sum()
    filtered = {
        frozenset([name, other.name])
        for name, prim in solid.items()
        for other in UsdPhysics.FilteredPairsAPI(prim).GetFilteredPairsRel().GetTargets()
    }
    names = [model.geom(geom).name for geom in range(model.ngeom)]
    for first, second in np.argwhere(np.triu(collides(model) & collides(model)[:, None], 1)):
        if model.geom_bodyid[first] != model.geom_bodyid[second] and names[first] and names[second]:
            passes = {names[first], names[second]} in filtered
            assert passes != colliding_pairs(model)[first, second]


def test_odd_names_stay_apart_and_what_is_left_out_is_named(crosslab, tmp_path):
    (tmp_path / "odd.xml").write_text(ODD)
    status, out, _ = crosslab("usd odd.xml --out odd.usdc")
    stage = Usd.Stage.Open(str(tmp_path / "odd.usdc"))
    assert status == 0 and len(named(stage, UsdPhysics.CollisionAPI)) == 2
    for note in "not their ctrl: servo", "spring is left out: é", "left out: 1st arm", "ref: é":
        assert note in out

    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(ODD))
    data.qpos += [0.3, 0.1]
    mujoco.mj_kinematics(model, data)
    assert np.allclose(poses_at(stage, {"_": 0.3, "__2": 0.1})["_1st_arm"][3, :3], data.xpos[1])
    (hinge,) = (UsdPhysics.RevoluteJoint(p) for p in stage.Traverse() if p.GetName() == "_")
    assert hinge.GetUpperLimitAttr().Get() == pytest.approx(np.degrees(0.5 - 0.2))
    stiffness = UsdPhysics.DriveAPI(hinge.GetPrim(), "angular").GetStiffnessAttr().Get()
    assert stiffness == pytest.approx(3 * 2**2 * np.pi / 180)


def test_variants_and_settings_reach_the_file_and_nothing_is_overwritten(crosslab, tmp_path):
    assert crosslab("usd insertion")[0] == crosslab("usd insertion")[0] == 0
    first = (tmp_path / "insertion.usda").read_text()
    for words in "--variant 1", "--set physics.friction_scale=0.5":
        status, _, err = crosslab(f"usd insertion {words}")
        assert status == 2 and "already exists" in err
    assert (tmp_path / "insertion.usda").read_text() == first


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("insertion --variant 3", "--variant must be below 3"),
        ("reach --out scene.txt", "--out must end in one of"),
        ("raech", "reach"),
        ("missing.xml", "there is no model file"),
        ("ball.xml", "USD cannot hold joint 'hip': ball joints"),
        ("lift.xml", "USD cannot hold geom 'deck': a plane cannot be on a mocap body"),
    ],
)
def test_a_mistake_gets_one_line(crosslab, tmp_path, words, message):
    ball = '<body><joint name="hip" type="ball"/><geom size="1"/></body>'
    (tmp_path / "ball.xml").write_text(f"<mujoco><worldbody>{ball}</worldbody></mujoco>")
    lift = '<body mocap="true"><geom name="deck" type="plane" size="1 1 1"/></body>'
    lift += '<body><freejoint/><geom size="1"/></body>'
    (tmp_path / "lift.xml").write_text(f"<mujoco><worldbody>{lift}</worldbody></mujoco>")
    status, out, err = crosslab(f"usd {words}")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
