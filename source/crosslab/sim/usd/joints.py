"""Joints, drives and equalities. USD counts a joint's position from `qpos0`, and in degrees."""

from math import degrees
from typing import Any

import mujoco
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from crosslab.sim.portable.articulations import NO_SPEED_CAP, connected_ends
from crosslab.sim.portable.drives import Drives
from crosslab.sim.usd.layout import BASE, JOINTS, Asset, Layout
from crosslab.sim.usd.prims import author

_WORLD = Gf.Matrix4d(1)


class Joints:
    def __init__(
        self, stage: Usd.Stage, model: mujoco.MjModel, layout: Layout, poses: list[Gf.Matrix4d]
    ) -> None:
        self._stage, self._model, self._layout, self._poses = stage, model, layout, poses

    def add_tree(self, asset: Asset, drives: Drives) -> None:
        scope = f"{asset.path}/{JOINTS}"
        UsdGeom.Scope.Define(self._stage, scope)
        if asset.kind == "fixed_base":
            root = UsdPhysics.FixedJoint.Define(self._stage, self._layout.claim(scope, "root"))
            root.CreateBody1Rel().SetTargets([f"{asset.path}/{BASE}"])
        for body in asset.bodies[asset.kind == "floating_base" :]:
            ends, frame = (self._model.body_parentid[body], body), self._poses[body]
            if self._model.body_jntnum[body]:
                self._add_joint(asset, ends, self._model.body_jntadr[body], drives)
            else:
                name = self._layout.links[body].rpartition("/")[2]
                path = self._layout.claim(scope, f"{name}_weld")
                self._join(UsdPhysics.FixedJoint, path, asset, ends, (frame, frame))

    def add_equality(self, index: int) -> None:
        model = self._model
        softness = {"mjc:solref": model.eq_solref[index], "mjc:solimp": model.eq_solimp[index]}
        if model.eq_type[index] == mujoco.mjtEq.mjEQ_JOINT:
            self._couple(index, softness)
            return
        bodies, anchors = connected_ends(model, index)
        first, second = (
            Gf.Matrix4d().SetTranslate(self._poses[body].Transform(Gf.Vec3d(*anchor)))
            for body, anchor in zip(bodies, anchors, strict=True)
        )
        asset = self._layout.asset_of(max(bodies, key=lambda body: model.body_treeid[body]))
        assert asset
        path = self._layout.claim(asset.path, f"loop{index}")
        ends = bodies[0], bodies[1]
        loop = self._join(UsdPhysics.SphericalJoint, path, asset, ends, (first, second))
        loop.CreateExcludeFromArticulationAttr(True)
        loop.CreateCollisionEnabledAttr(True)  # the filtered pairs decide
        author(loop.GetPrim(), "MjcEqualityConnectAPI", softness)

    def _add_joint(self, asset: Asset, ends: tuple[int, int], index: int, drives: Drives) -> None:
        m = self._model
        turns, dof = m.jnt_type[index] == mujoco.mjtJoint.mjJNT_HINGE, m.jnt_dofadr[index]
        unit, path = degrees(1) if turns else 1.0, self._layout.joints[index]
        along = Gf.Rotation(Gf.Vec3d.XAxis(), Gf.Vec3d(*m.jnt_axis[index]))
        frame = Gf.Matrix4d(along, Gf.Vec3d(*m.jnt_pos[index])) * self._poses[ends[1]]
        schema = UsdPhysics.RevoluteJoint if turns else UsdPhysics.PrismaticJoint
        joint = self._join(schema, path, asset, ends, (frame, frame))
        joint.CreateAxisAttr("X")
        if m.jnt_limited[index]:
            low, high = (unit * (m.jnt_range[index] - m.qpos0[m.jnt_qposadr[index]])).tolist()
            joint.CreateLowerLimitAttr(low)
            joint.CreateUpperLimitAttr(high)
        axis = "angular" if turns else "linear"
        # A servo's force limit must not cap the joint's own damping.
        passive_damping = (m.dof_damping[dof] - drives.explicit.joint_damping[dof]) / unit
        attributes = {
            "mjc:solreflimit": m.jnt_solref[index],
            "mjc:solimplimit": m.jnt_solimp[index],
            "mjc:solreffriction": m.dof_solref[dof],
            "mjc:solimpfriction": m.dof_solimp[dof],
            "newton:armature": m.dof_armature[dof],
            "newton:damping": passive_damping,
            "newton:friction": m.dof_frictionloss[dof],
            "physxJoint:armature": m.dof_armature[dof],
            "physxJoint:maxJointVelocity": unit * NO_SPEED_CAP,
            f"physxJointAxis:{axis}:armature": m.dof_armature[dof],
            f"physxJointAxis:{axis}:maxJointVelocity": unit * NO_SPEED_CAP,
            f"physxJointAxis:{axis}:staticFrictionEffort": m.dof_frictionloss[dof],
            f"physxJointAxis:{axis}:dynamicFrictionEffort": m.dof_frictionloss[dof],
            f"physxJointAxis:{axis}:viscousFrictionCoefficient": passive_damping,
        }
        schemas = f"MjcJointAPI NewtonJointAPI PhysxJointAPI PhysxJointAxisAPI:{axis}"
        author(joint.GetPrim(), schemas, attributes)

        stiffness, damping, limit = drives.gains[dof].tolist()
        damping += float(
            drives.explicit.joint_damping[dof] + drives.explicit.row_damping[:, dof].sum()
        )
        if stiffness or damping:
            drive = UsdPhysics.DriveAPI.Apply(joint.GetPrim(), axis)
            drive.CreateStiffnessAttr(stiffness / unit)
            drive.CreateDampingAttr(damping / unit)
            drive.CreateMaxForceAttr(limit)

    def _couple(self, index: int, softness: dict[str, Any]) -> None:
        m = self._model
        follower, leader = int(m.eq_obj1id[index]), int(m.eq_obj2id[index])
        prim = self._stage.GetPrimAtPath(self._layout.joints[follower])
        offset, ratio = m.eq_data[index, :2]
        turns = m.jnt_type[follower] == mujoco.mjtJoint.mjJNT_HINGE
        offset *= degrees(1) if turns else 1.0
        # PhysX holds `follower + gearing * leader + offset` at zero.
        attributes = {
            "newton:mimicCoef0": offset,
            "newton:mimicCoef1": ratio,
            "physxMimicJoint:rotX:gearing": -ratio,
            "physxMimicJoint:rotX:offset": -offset,
        }
        schemas = "NewtonMimicAPI MjcEqualityJointAPI PhysxMimicJointAPI:rotX"
        author(prim, schemas, attributes | softness)
        for name in "newton:mimicJoint", "physxMimicJoint:rotX:referenceJoint":
            prim.CreateRelationship(name, custom=False).SetTargets([self._layout.joints[leader]])

    def _join(
        self,
        schema: Any,
        path: str,
        asset: Asset,
        bodies: tuple[int, int],
        frames: tuple[Gf.Matrix4d, Gf.Matrix4d],
    ) -> Any:
        """`frames` are in the world."""
        joint = schema.Define(self._stage, path)
        for end, (body, frame) in enumerate(zip(bodies, frames, strict=True)):
            link = int(self._layout.link_of_body[body])
            moves = self._model.body_treeid[link] >= 0 or self._model.body_mocapid[link] >= 0
            local = frame * (self._poses[link] if moves else _WORLD).GetInverse()
            fixed = [f"{asset.path}/{BASE}"] if asset.kind == "fixed_base" else []
            targets = [self._layout.links[link]] if moves else fixed
            getattr(joint, f"CreateBody{end}Rel")().SetTargets(targets)
            getattr(joint, f"CreateLocalPos{end}Attr")(Gf.Vec3f(local.ExtractTranslation()))
            getattr(joint, f"CreateLocalRot{end}Attr")(Gf.Quatf(local.ExtractRotationQuat()))
        return joint
