"""Compare an engine with plain MuJoCo on each scene of a MuJoCo Menagerie checkout.

Each scene runs for 0.5 s from its first keyframe, three ways: holding the keyframe's ctrl with
contact, the same without contact, and without contact after a step of up to 0.3 in each ctrl.
"""

import copy
import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from crosslab import Simulation, UserError
from crosslab.sim.buffers import Array
from crosslab.sim.portable.articulations import get_qpos_limits
from crosslab.sim.scene import Scene

DURATION = 0.5
CTRL_STEP = 0.3
REFINEMENT = 50


def load_scene(path: Path) -> Scene:
    """Return it without textures and massless visual meshes, which only cost time."""
    spec = mujoco.MjSpec.from_file(str(path.absolute()))
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    ignores_inertials = spec.compiler.inertiafromgeom == 1
    for geom in list(spec.geoms):
        is_visual = not (geom.contype or geom.conaffinity or geom.name in paired)
        sets_inertia = ignores_inertials or not geom.parent.explicitinertial
        has_mass = sets_inertia and (geom.density if np.isnan(geom.mass) else geom.mass) > 0
        if is_visual and geom.meshname and not has_mass:
            spec.delete(geom)
    used_meshes = {geom.meshname for geom in spec.geoms}
    for mesh in list(spec.meshes):
        if (mesh.name or Path(mesh.file).stem) not in used_meshes:
            spec.delete(mesh)
    return Scene((spec,))


def disable_contact(spec: mujoco.MjSpec) -> None:
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)


def roll_out_mujoco(model: mujoco.MjModel, qpos: Array, ctrl: Array, refinement: int) -> Array:
    model = copy.copy(model)
    step_count = round(DURATION / model.opt.timestep)
    model.opt.timestep /= refinement
    data = mujoco.MjData(model)
    data.qpos, data.ctrl = qpos, ctrl
    trajectory = np.zeros((step_count, model.nq))
    for sample in trajectory:
        mujoco.mj_step(model, data, refinement)
        sample[:] = data.qpos
    return trajectory


def roll_out_rigid(model: mujoco.MjModel, qpos: Array, ctrl: Array, refinement: int) -> Array:
    """Run MuJoCo from within its limits, with nearly rigid limits, equalities and friction."""
    model = copy.copy(model)
    for prefix in "jnt", "dof", "eq":
        getattr(model, f"{prefix}_solref")[:] = 2 * model.opt.timestep / refinement, 1
        getattr(model, f"{prefix}_solimp")[:, :2] = 0.999
    model.opt.iterations, model.opt.ls_iterations = 100, 50
    return roll_out_mujoco(model, qpos.clip(*get_qpos_limits(model).T), ctrl, refinement)


def measure_errors(scene: Scene, engine: str, ctrl_step: float) -> dict[str, Any]:
    """Return the largest `qpos` error, and above 0.02 what may explain it at that joint."""
    model = scene.model
    qpos = model.key_qpos[0] if model.nkey else model.qpos0
    ctrl = model.key_ctrl[0] if model.nkey else np.zeros(model.nu)
    ctrl = ctrl + ctrl_step * np.random.default_rng(0).uniform(-1, 1, model.nu)
    expected = roll_out_mujoco(model, qpos, ctrl, 1)
    actual = np.zeros_like(expected)
    with Simulation(scene, engine, workers=1) as sim:
        sim.set_state(qpos)
        for sample in actual:
            sim.step(ctrl)
            sample[:] = sim.qpos[0].numpy()
    errors = np.abs(actual - expected).max(0)
    result: dict[str, Any] = {"error": round(float(errors.max()), 5)}
    if not errors.max() <= 0.02 and model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT:
        index = errors.argmax()
        joint = int(np.searchsorted(model.jnt_qposadr, index, "right")) - 1
        refined = roll_out_mujoco(model, qpos, ctrl, REFINEMENT)
        rigid = roll_out_rigid(model, qpos, ctrl, REFINEMENT)
        differences = {
            "mujoco_timestep_error": refined - expected,
            "error_from_refined": refined - actual,
            "error_from_rigid": rigid - actual,
        }
        result["joint"] = model.joint(joint).name
        for name, difference in differences.items():
            result[name] = round(float(np.abs(difference[:, index]).max()), 4)
    return result


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--engine", default="physx")
    parser.add_argument("--pattern", default="*/*scene*.xml")
    options = parser.parse_args()
    for path in sorted(options.directory.glob(options.pattern)):
        row: dict[str, Any] = {"scene": str(path.relative_to(options.directory))}
        try:
            scene = load_scene(path)
            row["hold"] = measure_errors(scene, options.engine, 0)
            contact_free = scene.edited(disable_contact)
            row["no_contact"] = measure_errors(contact_free, options.engine, 0)
            row["step"] = measure_errors(contact_free, options.engine, CTRL_STEP)
        except UserError as error:
            row["rejected"] = str(error)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
