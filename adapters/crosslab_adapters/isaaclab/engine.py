"""Steps worlds in Isaac Lab's own Python, with one exchange through shared memory a substep.

Each geometry variant gets a process, because Isaac Lab's Newton gives all worlds the first one's
meshes and bounding boxes.
"""

import tempfile
from dataclasses import dataclass

import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.children import Child, Children, shared_memory
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.graphs import captured
from crosslab.sim.memory import require_memory
from crosslab.sim.portable.articulations import get_qpos_limits
from crosslab.sim.portable.force_kernel import JointForces
from crosslab_adapters.isaaclab import environment
from crosslab_adapters.isaaclab.blueprint import Blueprint
from crosslab_adapters.isaaclab.lab_worker import protocol
from crosslab_adapters.isaaclab.plan import make_plan

_BYTES_PER_PROCESS = 500_000_000
_FRICTION_DECIMALS = 3
"""PhysX holds 65,536 materials, and shares those that are equal."""


@dataclass(frozen=True)
class _Lab:
    child: Child
    rows: Array
    arrays: dict[str, Array]


class IsaacLabEngine(Engine):
    def __init__(self, blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        scene, device = blueprint.scene, str(buffers.qpos.device)
        self._blueprint, self._buffers = blueprint, buffers
        self._forces = JointForces(scene.source, blueprint.drives.explicit, worlds, buffers)
        self._update_forces = captured(self._forces.update, device)
        self._parked = np.zeros(len(worlds), bool)
        self._qpos_limits = get_qpos_limits(scene.model).T
        # On a CPU these are the buffers themselves. On a GPU they are copied over them.
        outputs = "qpos", "qvel", "wrench", "touch", "failed"
        self._host = {name: getattr(buffers, name).numpy() for name in outputs}

        variants = np.unique(worlds.variant)
        reason = f"Isaac Lab needs a process for each of {len(variants)} geometry variants"
        require_memory(len(variants) * _BYTES_PER_PROCESS, reason)
        command, variables = environment.worker_command("main")
        self._children, self._labs, plans = Children(), list[_Lab](), {}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - until `close`
        for variant in variants:
            rows = np.flatnonzero(worlds.variant == variant)
            plan = make_plan(blueprint, worlds.rows(rows), device)
            record = protocol.record(plan["sizes"])
            with shared_memory(record.itemsize) as (block, memory):
                child = Child("Isaac Lab", command, variables, memory, self._log)
            self._labs.append(_Lab(self._children.add(child), rows, protocol.views(record, block)))
            plans[child] = plan
        for pairs in self._children.exchange(plans).values():
            if pairs is not None:
                scene.require_same_pairs(np.array(pairs, bool).reshape((scene.model.ngeom,) * 2))

    def set_parameters(self, mask: wp.array) -> None:
        if not (changed := mask.numpy()).any():
            return
        b, fit = self._buffers, self._blueprint.friction
        geoms = self._blueprint.scene.source_of_geom
        friction = b.geom_friction.numpy()[:, geoms]
        if fit:
            for world in np.flatnonzero(changed):
                friction[world] = fit.per_shape(friction[world]).round(_FRICTION_DECIMALS)
        self._give(
            "set_parameters",
            changed,
            friction=friction,
            time_constant=b.contact_time_constant.numpy()[:, geoms],
            joint_friction=b.joint_friction.numpy(),
            fixture_pose=b.fixture_pose.numpy(),
        )

    def clear_history(self, mask: wp.array) -> None:
        """Isaac Lab does what it can of that whenever a state is written."""

    def set_state(self, mask: wp.array) -> None:
        for name, host in self._host.items():
            host[:] = getattr(self._buffers, name).numpy()
        # A skipped world runs from `qpos0` without forces, so that its NaN slows no solver.
        parked, was_parked = self._buffers.skipped.numpy().copy(), self._parked
        self._parked = parked
        qpos = np.where(parked[:, None], self._blueprint.scene.model.qpos0, self._host["qpos"])
        if self._blueprint.backend != "newton":
            qpos = qpos.clip(*self._qpos_limits)
        self._give(
            "set_state",
            mask.numpy() | parked | was_parked,
            qpos=qpos,
            qvel=np.where(parked[:, None], 0, self._host["qvel"]),
        )

    def step(self, substeps: range) -> None:
        drives, splits, host = self._blueprint.drives, self._blueprint.scene.splits, self._host
        running = ~self._parked
        target = np.where(running[:, None], drives.targets(self._buffers.ctrl.numpy()), 0)
        for lab in self._labs:
            lab.arrays["target"][:] = target[lab.rows] * ~drives.targets_velocity
            lab.arrays["target_velocity"][:] = target[lab.rows] * drives.targets_velocity
        for substep in substeps:
            host["wrench"][:, substep] = 0
            for _ in range(splits):
                self._update_forces()
                damping = self._forces.damping.numpy()
                effort = self._forces.force.numpy() + damping * host["qvel"]
                effort[self._parked] = 0
                for lab in self._labs:
                    lab.arrays["effort"][:] = effort[lab.rows]
                    lab.arrays["drive_damping"][:] = drives.gains[:, 1] + damping[lab.rows]
                for lab in self._ask("step", running):
                    own = running[lab.rows]
                    rows = lab.rows[own]
                    for name in "qpos", "qvel", "touch":
                        host[name][rows] = lab.arrays[name][own]
                    host["wrench"][rows, substep] += lab.arrays["wrench"][own] / splits
                    host["failed"][rows] |= lab.arrays["failed"][own]
                self._publish("qpos", "qvel")

    def report(self) -> None:
        self._publish("wrench", "touch", "failed")

    def step_bare(self, substeps: int) -> None:
        count = substeps * self._blueprint.scene.splits
        self._children.exchange({lab.child: ("step_bare", count) for lab in self._labs})

    def close(self) -> None:
        self._children.close()
        self._log.close()

    def _give(self, request: str, mask: Array, **values: Array) -> None:
        for lab in self._labs:
            own = lab.arrays["mask"][:] = mask[lab.rows]
            for name, value in values.items():
                lab.arrays[name][own] = value[lab.rows[own]]
        self._ask(request, mask)

    def _ask(self, request: str, worlds: Array) -> list[_Lab]:
        concerned = [lab for lab in self._labs if worlds[lab.rows].any()]
        self._children.exchange({lab.child: (request,) for lab in concerned})
        return concerned

    def _publish(self, *names: str) -> None:
        if not self._buffers.qpos.device.is_cpu:
            for name in names:
                getattr(self._buffers, name).assign(self._host[name])
