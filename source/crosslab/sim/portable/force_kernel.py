"""Evaluates a `ForceTable` and gravity compensation in every world."""

from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.buffers import Buffers
from crosslab.sim.engine import Worlds
from crosslab.sim.graphs import on_device
from crosslab.sim.portable.forces import ForceTable
from crosslab.sim.tree import (
    Placement,
    Tree,
    jacobian_column,
    make_placement,
    make_tree,
    place_bodies,
)

wp.set_module_options({"enable_backward": False})


@wp.struct
class _Rows:
    """A `ForceTable` whose moments are listed row by row, from `start[row]`."""

    start: wp.array[int]
    dof: wp.array[int]
    moment: wp.array[float]
    damping: wp.array[float]
    gain: wp.array[float]
    bias: wp.array[wp.vec3]
    ctrl_range: wp.array[wp.vec2]
    force_range: wp.array[wp.vec2]
    dof_range: wp.array[wp.vec2]
    position_of_dof: wp.array[int]
    is_on_tendon: wp.array[wp.bool]
    joint_damping: wp.array[float]
    implicit_joint_damping: wp.array[float]


class JointForces:
    """`update` fills `force` and `damping`, each (worlds, nv), from the buffers' state and `ctrl`.

    `force` is complete, joint damping included. `damping` is the part of its velocity derivative
    that MuJoCo's integrator treats as implicit, which excludes a saturated actuator. An engine
    reproduces that in either of two equivalent ways: with `timestep * damping` more armature, or
    with implicit joint damping of `damping` and `damping * qvel` more force.
    """

    def __init__(
        self, model: mujoco.MjModel, table: ForceTable, worlds: Worlds, b: Buffers[wp.array]
    ) -> None:
        device = b.qpos.device
        self.force, self.damping = wp.zeros_like(b.qvel), wp.zeros_like(b.qvel)
        active = table.moment.any(1)
        has_gravcomp = model.body_gravcomp.any()
        self.follows_state = bool(
            table.bias[active, 1:].any() or table.joint_damping.any() or has_gravcomp
        )
        self.is_needed = bool(active.any() or self.follows_state)

        row, dof = np.nonzero(table.moment)
        values = table._asdict() | {
            "start": np.searchsorted(row, np.arange(len(table.moment) + 1)),
            "dof": dof,
            "moment": table.moment[row, dof],
            "damping": table.implicit_row_damping[row, dof],
            "implicit_joint_damping": table.implicit_joint_damping,
            "position_of_dof": model.jnt_qposadr[model.dof_jntid],
        }
        rows = on_device(_Rows, values, device)
        launch = partial(wp.launch, dim=len(worlds), device=device)
        arguments = [rows, b.qpos, b.qvel, b.ctrl, wp.zeros_like(b.qvel), self.force, self.damping]
        self._launches: list[Callable[[], object]] = [partial(launch, _pull, inputs=arguments)]
        if has_gravcomp:
            lifted = wp.array(worlds.body_mass * model.body_gravcomp, dtype=float, device=device)
            body_ipos = wp.array(worlds.body_ipos, dtype=wp.vec3, device=device)
            tree, placed = make_tree(model, device), make_placement(model, len(worlds), device)
            arguments = [tree, placed, lifted, body_ipos, b.fixture_pose, b.qpos, self.force]
            self._launches.append(partial(launch, _compensate_gravity, inputs=arguments))

    def update(self) -> None:
        for launch in self._launches:
            launch()


@wp.func
def _add_row(
    rows: _Rows,
    row: int,
    ctrl: float,
    qpos: wp.array[float],
    qvel: wp.array[float],
    force: wp.array[float],
    damping: wp.array[float],
) -> None:
    state = wp.vec3(1.0, 0.0, 0.0)
    for k in range(rows.start[row], rows.start[row + 1]):
        dof = rows.dof[k]
        state += rows.moment[k] * wp.vec3(0.0, qpos[rows.position_of_dof[dof]], qvel[dof])
    asked = wp.clamp(ctrl, rows.ctrl_range[row][0], rows.ctrl_range[row][1])
    wanted = rows.gain[row] * asked + wp.dot(rows.bias[row], state)
    given = wp.clamp(wanted, rows.force_range[row][0], rows.force_range[row][1])
    for k in range(rows.start[row], rows.start[row + 1]):
        dof = rows.dof[k]
        force[dof] = force[dof] + rows.moment[k] * given
        if given == wanted:
            damping[dof] = damping[dof] + rows.damping[k]


@wp.kernel
def _pull(
    rows: _Rows,
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    ctrl: wp.array2d[float],
    joint_actuator_damping: wp.array2d[float],
    force: wp.array2d[float],
    damping: wp.array2d[float],
) -> None:
    w = wp.tid()
    for dof in range(force.shape[1]):
        force[w, dof] = 0.0
        damping[w, dof] = rows.implicit_joint_damping[dof]
        joint_actuator_damping[w, dof] = 0.0
    for row in range(ctrl.shape[1]):
        if rows.is_on_tendon[row]:
            _add_row(rows, row, ctrl[w, row], qpos[w], qvel[w], force[w], damping[w])
        else:
            _add_row(rows, row, ctrl[w, row], qpos[w], qvel[w], force[w], joint_actuator_damping[w])
    for dof in range(force.shape[1]):
        actuator_force = wp.clamp(force[w, dof], rows.dof_range[dof][0], rows.dof_range[dof][1])
        if actuator_force == force[w, dof]:
            damping[w, dof] = damping[w, dof] + joint_actuator_damping[w, dof]
        force[w, dof] = actuator_force - rows.joint_damping[dof] * qvel[w, dof]
    for row in range(ctrl.shape[1], rows.gain.shape[0]):
        _add_row(rows, row, 0.0, qpos[w], qvel[w], force[w], damping[w])


@wp.kernel
def _compensate_gravity(
    tree: Tree,
    placed: Placement,
    lifted_mass: wp.array2d[float],
    body_ipos: wp.array2d[wp.vec3],
    fixtures: wp.array3d[float],
    qpos: wp.array2d[float],
    force: wp.array2d[float],
) -> None:
    world = wp.tid()
    place_bodies(tree, qpos[world], fixtures[world], placed, world)
    for body in range(lifted_mass.shape[1]):
        centre = wp.transform_point(placed.body[world, body], body_ipos[world, body])
        dof = tree.body_lastdof[body]
        while dof >= 0:
            motion = wp.spatial_top(jacobian_column(tree, placed, world, dof, centre))
            lift = -lifted_mass[world, body] * wp.dot(motion, tree.gravity)
            force[world, dof] = force[world, dof] + lift
            dof = tree.dof_parentid[dof]
