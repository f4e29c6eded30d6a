"""A scene as a USD file for users: the one that Isaac Lab is given, with what is only drawn."""

import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.sim.engine import Unsupported
from crosslab.sim.physics import Physics
from crosslab.sim.portable.drives import Drives
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.pairs import collides, colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.scene import Scene
from crosslab.sim.usd.layout import Layout
from crosslab.sim.usd.stage import RigidContact, write_stage
from crosslab.view.appearance import display_model

_SUFFIXES = ".usda", ".usdc", ".usd"


def export_usd(
    scene: Scene, physics: Physics, variant: int, out: Path, meshes: Path | None = None
) -> dict[str, Any]:
    """Return the prims that Isaac Lab takes as assets, and what the file cannot say."""
    if out.suffix not in _SUFFIXES:
        raise UserError(f"--out must end in one of {', '.join(_SUFFIXES)}, not {out.name!r}")
    if variant >= len(scene.variants):
        raise UserError(f"--variant must be below {len(scene.variants)}, the number of variants")
    scene = scene.edited(physics.apply).edited(lambda spec: _scale_friction(spec, physics))
    try:
        portable = PortableScene.of(scene, Dialect(rk4=True, planes_on_bodies=False))
        rigid = RigidContact(physics.profile, scene.approach_speed)
        stage = write_stage(
            portable, variant, rigid, display_model(scene.variants[variant], meshes)
        )
    except Unsupported as error:
        raise UserError(f"USD cannot hold {error}") from None
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"scene{out.suffix}")
        stage.GetRootLayer().Export(str(draft))
        files.write_new(out, draft.read_bytes())
    return {
        "file": str(out),
        "variant": variant,
        "variants": len(scene.variants),
        "timestep": scene.model.opt.timestep,
        "assets": [{"path": each.path, "kind": each.kind} for each in Layout(portable).assets],
        "notes": _notes(scene.models[variant]),
    }


def _scale_friction(spec: mujoco.MjSpec, physics: Physics) -> None:
    for geom in spec.geoms:
        geom.friction[0] *= physics.friction_scale


def _notes(m: mujoco.MjModel) -> list[str]:
    drives, pairs = Drives.from_servos(m), colliding_pairs(m)
    driven = drives.actuator >= 0
    rescaled = driven & ~np.isclose(drives.target_line, [0, 1]).all(1)
    scalar = m.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    outranked = (pairs & (m.geom_priority[:, None] > m.geom_priority)).any(1)
    found = {
        "Actuators to apply as joint efforts, since they are not drives": (
            "actuator",
            ~np.isin(np.arange(m.nu), drives.actuator),
        ),
        "Actuators whose drive takes a joint position or velocity, which is not their ctrl": (
            "actuator",
            np.isin(np.arange(m.nu), drives.actuator[rescaled]),
        ),
        "Joints whose spring is left out": ("joint", m.jnt_stiffness != 0),
        "Tendons whose spring is left out, and whose damper is on their joints": (
            "tendon",
            m.tendon_stiffness + m.tendon_damping != 0,
        ),
        "Bodies whose gravcomp is left out": ("body", m.body_gravcomp != 0),
        "Joints whose position counts from their ref": (
            "joint",
            scalar & (m.qpos0[m.jnt_qposadr] != 0),
        ),
        "Geoms whose priority or condim PhysX ignores, for a pair's larger friction": (
            "geom",
            outranked | (pairs.any(1) & (m.geom_condim == 1)),
        ),
        "Ellipsoids that are convex hulls": (
            "geom",
            collides(m) & (m.geom_type == int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)),
        ),
        "Geoms whose margin Newton drops if the scene has a box": (
            "geom",
            collides(m) & (m.geom_margin != 0),
        ),
    }
    names = {
        text: [getattr(m, kind)(each).name or f"{kind}{each}" for each in np.flatnonzero(mask)]
        for text, (kind, mask) in found.items()
    }
    return [f"{text}: {', '.join(each)}" for text, each in names.items() if each]
