"""Builds one variant's Genesis scene, with each of the importer's own choices undone."""

from itertools import product
from typing import Any

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Unsupported, Worlds
from crosslab.sim.portable.scene import PortableScene
from crosslab_adapters.genesis.bindings import gs

_FLOAT32_TOLERANCE = 1e-6
_PLANE_REACH = 1e3


def build_scene(scene: PortableScene, variant: int, worlds: Worlds) -> Any:
    """`worlds` are those of this variant, `renumbered`."""
    model = scene.models[variant]
    built = gs.Scene(
        sim_options=gs.options.SimOptions(dt=model.opt.timestep, gravity=tuple(model.opt.gravity)),
        rigid_options=_options(model, scene.contact_room),
        show_viewer=False,
    )
    morph = gs.morphs.MJCF(
        file=scene.xml[variant],
        default_armature=None,
        decimate=False,
        align=False,
        decompose_object_error_threshold=np.inf,
        batch_fixed_verts=bool(model.nmocap),
        visualization=False,
    )
    entity = built.add_entity(morph)
    # Nothing is drawn. The renderer would need EGL, and prints errors if it is collected too early.
    built.visualizer.rasterizer.build = lambda: None
    built.build(n_envs=len(worlds))
    solver = built.rigid_solver
    joints = [joint.name for joint in entity.joints if joint.n_dofs]
    if joints != [model.joint(joint).name for joint in range(model.njnt)]:
        raise Unsupported("this model: its importer changes the order of the joints")
    geoms, pairs = geom_ids(model, solver), np.zeros((model.ngeom, model.ngeom), bool)
    pairs[np.ix_(geoms, geoms)] = solver.collider.geom_pair_idx >= 0
    scene.require_same_pairs(pairs)
    _set_inertias(model, solver, worlds)
    _make_planes_solid(solver)
    return built


def geom_ids(model: mujoco.MjModel, solver: Any) -> Array:
    """Return the scene's number for each of the solver's geoms, whose names are not kept."""
    ids: list[int] = []
    for link in solver.links:
        body = model.body(link.name)
        if len(link.geoms) != body.geomnum[0]:
            raise Unsupported("this model: its importer merges or splits geoms")
        ids += range(body.geomadr[0], body.geomadr[0] + len(link.geoms))
    places = np.reshape([geom.init_pos for geom in solver.geoms], (-1, 3))
    if not np.allclose(places, model.geom_pos[ids], atol=1e-6):
        raise Unsupported("this model: its importer reorders or moves geoms")
    return np.array(ids, int)


def link_ids(model: mujoco.MjModel, solver: Any, bodies: Any) -> list[int]:
    by_name = {link.name: link.idx for link in solver.links}
    return [by_name[model.body(body).name] for body in bodies]


def _options(model: mujoco.MjModel, contacts: int) -> Any:
    """Genesis ignores a model's options."""
    option, condim = model.opt, model.geom_condim.max(initial=1)
    elliptic = option.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
    return gs.options.RigidOptions(
        integrator=gs.integrator.implicitfast,  # with only joint damping, also MuJoCo's Euler
        iterations=option.iterations,
        ls_iterations=option.ls_iterations,
        tolerance=max(option.tolerance, _FLOAT32_TOLERANCE),
        friction_cone=gs.friction_cone.elliptic if elliptic else gs.friction_cone.pyramidal,
        contact_resolution=gs.contact_resolution.convex,
        impratio=option.impratio,
        enable_torsional_friction=bool(condim > 3),
        enable_rolling_friction=bool(condim > 4),
        enable_multi_contact=not option.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD),
        # The scene spells out which pairs collide.
        enable_neutral_collision=True,
        enable_adjacent_collision=True,
        max_collision_pairs=max(1, contacts),
        max_dynamic_constraints=0,
        batch_links_info=True,
        batch_dofs_info=True,
    )


def _make_planes_solid(solver: Any) -> None:
    """Make each plane's bounding box a half-space, which the narrow phase already takes it for.

    It is a sheet of the drawn size, so a thin shape that sank below it would lose its contact.
    """
    # Importable only once Genesis has started.
    from genesis.engine.solvers.rigid.rigid_solver import kernel_update_cartesian_space

    boxes, links = solver.rigid_info.geoms_AABB0, solver.collider.collider_info
    arrays = boxes, links.links_aabb0_min, links.links_aabb0_max
    corners, low, high = values = [each.to_numpy() for each in arrays]
    for plane in (geom for geom in solver.geoms if geom.type == gs.GEOM_TYPE.PLANE):
        corners[plane.idx] = _PLANE_REACH * np.array(list(product((-1, 1), (-1, 1), (-1, 0))))
        low[plane.link.idx], high[plane.link.idx] = -_PLANE_REACH, _PLANE_REACH
    for array, value in zip(arrays, values, strict=True):
        array.from_numpy(value)
    # A step refits only the boxes of geoms that move.
    state = solver.dyn_state, solver.dyn_info, solver.rigid_info, solver.rigid_config
    kernel_update_cartesian_space(*state, force_update_all_geoms=True, is_backward=False)


def _set_inertias(model: mujoco.MjModel, solver: Any, worlds: Worlds) -> None:
    bodies = np.flatnonzero(model.body_treeid >= 0)
    links = link_ids(model, solver, bodies)
    wanted = {
        "mass": worlds.body_mass[:, bodies],
        "COM": worlds.body_ipos[:, bodies],
        "inertia": worlds.body_inertia[:, bodies, :, None] * np.eye(3),
    }
    for name, values in wanted.items():
        imported = getattr(solver, f"get_links_{name}")(links).cpu().numpy()
        if not np.allclose(imported, values, rtol=1e-5, atol=1e-9):
            getattr(solver, f"set_links_{name}")(values, links)
