"""Which of a model's forces an engine's implicit joint drives take. The core computes the rest."""

from dataclasses import dataclass

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.forces import NO_LIMIT, ForceTable
from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import those_that_apply

_MAX_FORCE_LIMIT = NO_LIMIT / 1e6
"""Above this, a limit is `NO_LIMIT` times a gear."""


@dataclass(frozen=True)
class Drives:
    """Each array has a row per dof. A drive's joint position counts from `qpos0`."""

    gains: Array
    """Stiffness, damping and force limit."""
    actuator: Array
    """The servo that the drive stands for, or -1."""
    target_line: Array
    """The target is `target_line @ (1, ctrl)`: a position, or without stiffness a velocity."""
    ctrl_range: Array
    explicit: ForceTable
    """The forces that the drives do not apply."""

    @classmethod
    def from_servos(cls, model: mujoco.MjModel) -> Drives:
        """Make a drive of every servo that can be one. Its joint's damping is left out."""
        table = ForceTable.of(model)
        acts = table.moment != 0
        # A drive's limit caps all that it carries, so no other actuator or damper may share it.
        rivals = acts & ((np.arange(len(acts)) < model.nu) | (table.bias[:, 2] != 0))[:, None]
        is_servo = (table.bias[:, 1:] <= 0).all(1) & table.bias[:, 1:].any(1) & (acts.sum(1) == 1)
        actuator, line = np.full(model.nv, -1), np.zeros((model.nv, 2))
        gains, ctrl_range = np.tile([0, 0, NO_LIMIT], (model.nv, 1)), np.zeros((model.nv, 2))
        for row in np.flatnonzero(is_servo[: model.nu]):
            dof = acts[row].argmax()
            gear, (offset, spring, damper) = table.moment[row, dof], table.bias[row]
            low, high = np.sort(table.force_range[row] * gear).clip(*table.dof_range[dof])
            if rivals[:, dof].sum() == 1 and low == -high:
                actuator[dof], ctrl_range[dof] = row, table.ctrl_range[row]
                gains[dof] = -spring * gear**2, -damper * gear**2, high
                line[dof] = np.array([offset, table.gain[row]]) / (-(spring or damper) * gear)
                if spring:
                    line[dof, 0] -= model.qpos0[model.jnt_qposadr[model.dof_jntid[dof]]]
        explicit = table.without(np.isin(np.arange(len(acts)), actuator), actuator >= 0)
        return cls(gains, actuator, line, ctrl_range, explicit)

    @classmethod
    def for_single_constraint(cls, model: mujoco.MjModel, solver_timestep: float) -> Drives:
        """For an engine whose joints have no damping or friction apart from their one drive.

        A position servo is a drive where that is exact: its limit caps no joint damping, and no
        friction needs the drive. Any other servo is computed as MuJoCo does, unless MuJoCo's
        explicit saturation would chatter and a rigid contact could set that off.
        """
        servos, table = cls.from_servos(model), ForceTable.of(model)
        stiffness, damping, force_limit = servos.gains.T
        is_limited = force_limit < _MAX_FORCE_LIMIT
        has_joint_damping = model.dof_damping > 0
        is_exact = (stiffness > 0) & ~(is_limited & has_joint_damping)
        is_exact &= model.dof_frictionloss == 0
        colliding_trees = model.body_treeid[model.geom_bodyid[collides(model)]]
        can_chatter = is_limited & (damping * model.opt.timestep * model.dof_invweight0 > 1)
        can_chatter &= np.isin(model.dof_treeid, colliding_trees)
        # An implicit stiffness adds `stiffness * solver_timestep` of damping of its own.
        damping = damping + is_exact * model.dof_damping - stiffness * solver_timestep
        is_drive = (is_exact | can_chatter) & (damping >= 0)

        gains = np.column_stack([stiffness, damping, force_limit])
        gains[~is_drive] = 0, 0, NO_LIMIT
        actuator = np.where(is_drive, servos.actuator, -1)
        is_drive_row = np.isin(np.arange(len(table.moment)), actuator)
        explicit = table.without(is_drive_row, is_drive & is_exact)
        return cls(gains, actuator, servos.target_line, servos.ctrl_range, explicit)

    @property
    def targets_velocity(self) -> Array:
        return (self.actuator >= 0) & (self.gains[:, 0] == 0)

    def approximations(self, *, rigid: bool) -> list[str]:
        """`rigid` is for PhysX's drives."""
        statement = (
            "a servo is a drive that saturates implicitly and, under TGS, acts in each iteration: "
            "it departs from MuJoCo by about MuJoCo's own timestep error"
        )
        has_drives = rigid and (self.actuator >= 0).any()
        return [*those_that_apply({statement: has_drives}), *self.explicit.approximations]

    def targets(self, ctrl: Array) -> Array:
        """Return (worlds, nv) for a `ctrl` of (worlds, nu)."""
        targets = np.zeros((len(ctrl), len(self.actuator)))
        driven = self.actuator >= 0
        asked = ctrl[:, self.actuator[driven]].clip(*self.ctrl_range[driven].T)
        targets[:, driven] = self.target_line[driven, 0] + self.target_line[driven, 1] * asked
        return targets
