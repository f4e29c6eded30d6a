"""Poses and attributes, in USD's types."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom

from crosslab.sim.buffers import Array

_TYPES = Sdf.ValueTypeNames


def pose(position: Array, quat: Array) -> Gf.Matrix4d:
    """USD's vectors are rows: `pose_in_parent * parent_in_world`."""
    return Gf.Matrix4d().SetRotate(Gf.Quatd(*quat.tolist())).SetTranslateOnly(position.tolist())


def body_poses(model: mujoco.MjModel) -> list[Gf.Matrix4d]:
    """In the world, at `qpos0`."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return list(map(pose, data.xpos, data.xquat, strict=True))


def place(prim: Usd.Prim, where: Gf.Matrix4d, scale: Sequence[float] = (1, 1, 1)) -> None:
    movable, precise = UsdGeom.Xformable(prim), UsdGeom.XformOp.PrecisionDouble
    movable.AddTranslateOp().Set(where.ExtractTranslation())
    movable.AddOrientOp(precise).Set(where.ExtractRotationQuat())
    movable.AddScaleOp(precise).Set(Gf.Vec3d(*scale))


def author(prim: Usd.Prim, schemas: str, attributes: Mapping[str, Any]) -> None:
    """For the schemas of PhysX, Newton and MuJoCo, which USD itself does not know."""
    for schema in schemas.split():
        prim.AddAppliedSchema(schema)
    for name, given in attributes.items():
        value = np.asarray(given).tolist()
        real = _TYPES.Double if name.startswith("mjc:") else _TYPES.Float
        kinds = {bool: _TYPES.Bool, int: _TYPES.Int, str: _TYPES.Token, list: _TYPES.DoubleArray}
        prim.CreateAttribute(name, kinds.get(type(value), real), custom=False).Set(value)
