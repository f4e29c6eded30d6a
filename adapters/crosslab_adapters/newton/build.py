"""Builds Newton's model and solver, with each of the importer's own choices undone."""

import warnings
from collections.abc import Callable
from typing import Any

import mujoco
import newton
import numpy as np
import warp as wp
from mujoco_warp._src import collision_convex
from newton.solvers import SolverMuJoCo

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Worlds
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.scene import PortableScene

_ALL_HULL_VERTICES = 1 << 30


def build_solver(scene: PortableScene, worlds: Worlds, device: wp.Device) -> SolverMuJoCo:
    # With its fixed room of 24 edges, the collider drops contacts at tolerances below 1e-6.
    room = 3 * scene.model.opt.ccd_iterations
    collision_convex.MJ_MAX_EPAHORIZON = max(collision_convex.MJ_MAX_EPAHORIZON, room)
    with warnings.catch_warnings():
        # `require_faithful` checks the result, which says more than the importer's remarks.
        warnings.simplefilter("ignore")
        variants = {
            each: _import(scene.xml[each], scene.model) for each in np.unique(worlds.variant)
        }
        builder = newton.ModelBuilder()
        for variant in worlds.variant:
            builder.add_world(variants[variant])
        # The check would raise small inertias, which MuJoCo has already accepted.
        model = builder.finalize(device, skip_validation_inertia=True)
        _set_inertias(model, scene, scene.renumbered(worlds))
        model.set_gravity(scene.model.opt.gravity)  # `add_world` drops the importer's
        multiccd_off = scene.model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
        solver = SolverMuJoCo(
            model,
            separate_worlds=True,
            nconmax=scene.get_pooled_contact_capacity(len(worlds)),
            njmax=scene.constraint_room,
            integrator=int(scene.model.opt.integrator),
            enable_multiccd=not multiccd_off,
            kinematic_switchable_roots=False,
        )
    built = solver.mjw_model
    built.opt.warn_overflow = False  # the engine fails such worlds
    # Newton gives every joint an effort limit, and a symmetric one.
    built.jnt_actfrclimited.assign(scene.model.jnt_actfrclimited)
    built.jnt_actfrcrange.assign(np.tile(scene.model.jnt_actfrcrange, (len(worlds), 1, 1)))
    # It also moves a connect's second anchor to wherever the first one is at `qpos0`.
    built.eq_data.assign(np.tile(_equalities_between_bodies(scene.model), (len(worlds), 1, 1)))
    return solver


def scene_ids(labels: list[str], of_solver: wp.array, find: Callable[[str], Any]) -> Array:
    """Return the scene's number for each of the solver's bodies or geoms. The world is 0."""
    indices = of_solver.numpy()[0]
    return np.array([_scene_id(find, labels[i]) if i >= 0 else 0 for i in indices], int)


def _import(xml: str, model: mujoco.MjModel) -> newton.ModelBuilder:
    builder = newton.ModelBuilder()
    builder.rigid_gap = 0.0
    builder.add_mjcf(
        xml,
        ctrl_direct=True,
        convert_mjc_equality_constraints=False,  # as loop joints, they would add coordinates
        mesh_maxhullvert=_ALL_HULL_VERTICES,
    )
    # Newton filters every parent and child. MuJoCo lets a fixed base collide with its first link.
    geoms = [
        _scene_id(model.geom, label) if "/geom" in label else -1 for label in builder.shape_label
    ]
    wanted = np.pad(colliding_pairs(model), (0, 1))[np.ix_(geoms, geoms)]  # sites are shapes too
    builder.shape_collision_filter_pairs = [
        pair for pair in builder.shape_collision_filter_pairs if not wanted[pair]
    ]
    return builder


def _scene_id(find: Callable[[str], Any], label: str) -> int:
    """A label is a path that ends in the element's name."""
    return int(find(label.rpartition("/")[2]).id)


def _equalities_between_bodies(model: mujoco.MjModel) -> Array:
    """Return `eq_data` with sites replaced by their bodies, as Newton has them."""
    data: Array = model.eq_data.copy()
    for index in np.flatnonzero(model.eq_objtype == int(mujoco.mjtObj.mjOBJ_SITE)):
        first, second = model.site(model.eq_obj1id[index]), model.site(model.eq_obj2id[index])
        data[index, :6] = *first.pos, *second.pos
        if model.eq_type[index] == mujoco.mjtEq.mjEQ_WELD:
            data[index, :6] = *second.pos, *first.pos
            mujoco.mju_mulQuat(data[index, 6:10], first.quat, second.quat * [1, -1, -1, -1])
    return data


def _set_inertias(model: newton.Model, scene: PortableScene, worlds: Worlds) -> None:
    labels = model.body_label[: model.body_count // len(worlds)]
    bodies = [_scene_id(scene.model.body, label) for label in labels]
    model.body_mass.assign(worlds.body_mass[:, bodies].ravel())
    model.body_com.assign(worlds.body_ipos[:, bodies].reshape(-1, 3))
    model.body_inertia.assign(scene.inertia_tensors(worlds)[:, bodies].reshape(-1, 3, 3))
