"""MuJoCo's actuators, springs and fixed tendons as one table, for engines that lack them."""

from typing import NamedTuple

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.subset import Refusal, refuse, those_that_apply

NO_LIMIT = float(np.finfo(np.float32).max)


class ForceTable(NamedTuple):
    """A row pulls along `length = moment @ position` of the hinge and slide joints.

    Its force is `clip(gain * clip(ctrl) + bias @ (1, length, speed))`. Actuators come first.
    """

    moment: Array
    """(rows, nv)"""
    gain: Array
    bias: Array
    ctrl_range: Array
    force_range: Array
    dof_range: Array
    """(nv, 2) bounds on the sum of all actuators."""
    is_on_tendon: Array
    """(nu,) mask. MuJoCo keeps such an actuator's damping implicit while `dof_range` clamps it."""
    joint_damping: Array
    """(nv,) MuJoCo's `dof_damping`, which no force limit bounds."""
    in_series: Array
    """(nv, nv) mask: one dof carries the other. MuJoCo's implicit terms couple no other pair."""
    joint_damping_is_implicit: bool
    row_damping_is_implicit: Array
    """(rows,) mask. MuJoCo's Euler integrator treats only joint damping as implicit."""

    @classmethod
    def of(cls, m: mujoco.MjModel) -> ForceTable:
        refuse(m, [Refusal("tendon", "tendon limits are not supported", m.tendon_limited)])
        joints, tendons = np.eye(m.nv)[m.jnt_dofadr], np.zeros((m.ntendon, m.nv))
        for wrap in np.flatnonzero(m.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)):
            tendon = np.searchsorted(m.tendon_adr, wrap, "right") - 1
            tendons[tendon] += m.wrap_prm[wrap] * joints[m.wrap_objid[wrap]]
        lengths = np.vstack([joints, tendons])
        on_tendon = m.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON)
        actuated = lengths[m.actuator_trnid[:, 0] + m.njnt * on_tendon] * m.actuator_gear[:, :1]

        stiffness = np.concatenate([m.jnt_stiffness, m.tendon_stiffness])
        rest = np.concatenate([m.qpos_spring[m.jnt_qposadr], m.tendon_lengthspring[:, 0]])
        damping = np.concatenate([np.zeros(m.njnt), m.tendon_damping])
        springs = np.column_stack([stiffness * rest, -stiffness, -damping])
        passive = springs.any(1)

        def bounds(limited: Array, ranges: Array) -> Array:
            return np.where(limited[:, None], ranges, [-NO_LIMIT, NO_LIMIT])

        unbounded = np.tile([-NO_LIMIT, NO_LIMIT], (int(passive.sum()), 1))
        biased = m.actuator_biastype[:, None] != 0
        uses_euler = m.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
        has_eulerdamp = not m.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        return cls(
            moment=np.vstack([actuated, lengths[passive]]),
            gain=np.concatenate([m.actuator_gainprm[:, 0], np.zeros(passive.sum())]),
            bias=np.vstack([m.actuator_biasprm[:, :3] * biased, springs[passive]]),
            ctrl_range=np.vstack([bounds(m.actuator_ctrllimited, m.actuator_ctrlrange), unbounded]),
            force_range=np.vstack(
                [bounds(m.actuator_forcelimited, m.actuator_forcerange), unbounded]
            ),
            dof_range=bounds(m.jnt_actfrclimited, m.jnt_actfrcrange)[m.dof_jntid],
            is_on_tendon=on_tendon,
            joint_damping=m.dof_damping.copy(),
            in_series=_find_dofs_in_series(m),
            joint_damping_is_implicit=has_eulerdamp or not uses_euler,
            row_damping_is_implicit=np.full(m.nu + passive.sum(), not uses_euler),
        )

    @property
    def row_damping(self) -> Array:
        """(rows, nv): joint damping that bounds each row's, exactly if no joints are in series."""
        reach = np.abs(self.moment)
        return (-self.bias[:, 2:]).clip(min=0) * reach * (reach @ self.in_series)

    @property
    def implicit_row_damping(self) -> Array:
        return self.row_damping * self.row_damping_is_implicit[:, None]

    @property
    def implicit_joint_damping(self) -> Array:
        return self.joint_damping * self.joint_damping_is_implicit

    @property
    def approximations(self) -> list[str]:
        is_damped = self.implicit_row_damping != 0
        is_coupled = (is_damped * (is_damped.astype(int) @ self.in_series) > 1).any()
        statement = (
            "a tendon's damping is implicit for each of its joints in series, not between them: "
            "each gains up to timestep × that damping of inertia"
        )
        return those_that_apply({statement: is_coupled})

    def add_explicit_spring(self, moment: Array, bias: Array) -> ForceTable:
        """Return the table with one more passive row, of an (nv,) moment and a (3,) bias."""
        unbounded = [-NO_LIMIT, NO_LIMIT]
        return self._replace(
            moment=np.vstack([self.moment, moment]),
            gain=np.append(self.gain, 0),
            bias=np.vstack([self.bias, bias]),
            ctrl_range=np.vstack([self.ctrl_range, unbounded]),
            force_range=np.vstack([self.force_range, unbounded]),
            row_damping_is_implicit=np.append(self.row_damping_is_implicit, False),
        )

    def without(self, rows: Array, damped_dofs: Array) -> ForceTable:
        """Return the table without the masked rows and the masked dofs' joint damping."""
        return self._replace(
            moment=self.moment * ~rows[:, None], joint_damping=self.joint_damping * ~damped_dofs
        )


def _find_dofs_in_series(model: mujoco.MjModel) -> Array:
    is_ancestor = np.eye(model.nv, dtype=bool)
    for dof in np.flatnonzero(model.dof_parentid >= 0):
        is_ancestor[dof] |= is_ancestor[model.dof_parentid[dof]]
    return is_ancestor | is_ancestor.T


def find_floating_gravcomp(model: mujoco.MjModel) -> Array:
    """Return the mask of bodies whose `gravcomp` acts on a free joint."""
    is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    floating_trees = model.body_treeid[model.jnt_bodyid[is_free]]
    return (model.body_gravcomp != 0) & np.isin(model.body_treeid, floating_trees)
