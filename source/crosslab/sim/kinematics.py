"""Everything that follows from `qpos` and `qvel`, computed the same way for every engine."""

from functools import cache, partial
from typing import NamedTuple

import mujoco
import torch
import warp as wp
from torch import Tensor

from crosslab.errors import UserError
from crosslab.sim import kinematics_kernels as kernels
from crosslab.sim import rotations
from crosslab.sim.buffers import Buffers
from crosslab.sim.engine import Worlds
from crosslab.sim.graphs import captured
from crosslab.sim.scene import ElementKind, element_id, subtree
from crosslab.sim.streams import use_torch_stream
from crosslab.sim.tree import BALL, make_placement, make_tree


class Frame(NamedTuple):
    """Pose and velocity of a body's origin or of a site, in world axes, a row per world."""

    pos: Tensor
    quat: Tensor
    linvel: Tensor
    angvel: Tensor


class Imu(NamedTuple):
    """In the site's own axes. At rest, `linacc` points against gravity."""

    linvel: Tensor
    angvel: Tensor
    linacc: Tensor


class Kinematics:
    """Every result is current, also right after a reset, and is the caller's to keep."""

    def __init__(self, model: mujoco.MjModel, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        self._model, self._buffers, self._count = model, buffers, len(worlds)
        device = self._device = str(buffers.qpos.device)
        self._tree = make_tree(model, device)
        self._placed = make_placement(model, len(worlds), device)
        self._scratch = make_placement(model, len(worlds), device)
        self._inertias = [
            wp.array(worlds.body_mass, dtype=float, device=device),
            wp.array(worlds.body_ipos, dtype=wp.vec3, device=device),
            wp.array(worlds.body_inertia, dtype=wp.vec3, device=device),
        ]
        self._bodies, self._sites = self._zeros(model.nbody, 13), self._zeros(model.nsite, 13)
        self._stale_worlds = torch.ones(len(worlds), dtype=torch.bool, device=device)
        state = wp.from_torch(self._stale_worlds), buffers.fixture_pose, buffers.qpos, buffers.qvel
        frames = wp.from_torch(self._bodies), wp.from_torch(self._sites)
        inputs = [self._tree, self._placed, *state, *frames]
        self._find_frames = captured(
            partial(wp.launch, kernels.find_frames, len(worlds), inputs, device=device), device
        )
        self._stale = True
        self._subtree_size = cache(lambda root: int(subtree(model, root).sum()))
        self._indices: dict[tuple[ElementKind, tuple[str, ...]], Tensor] = {}

    def invalidate(self, worlds: Tensor | None = None) -> None:
        self._stale = True
        if worlds is None:
            self._stale_worlds.fill_(True)
        else:
            self._stale_worlds |= worlds

    def body(self, name: str | int) -> Frame:
        return self._frame(self._bodies, element_id(self._model, "body", name))

    def site(self, name: str) -> Frame:
        return self._frame(self._sites, element_id(self._model, "site", name))

    def bodies(self, names: tuple[str, ...]) -> Frame:
        """Return several frames at once: each tensor is (worlds, names, n). So does `sites`."""
        return self._frames(self._bodies, "body", names)

    def sites(self, names: tuple[str, ...]) -> Frame:
        return self._frames(self._sites, "site", names)

    def jacobian(self, site: str) -> Tensor:
        """Return (worlds, 6, nv): the linear rows, then the angular ones, in world axes."""
        self._refresh()
        out = self._zeros(6, self._model.nv)
        self._launch(
            kernels.find_jacobian, self._placed, element_id(self._model, "site", site), out
        )
        return out

    def gravity_torque(self) -> Tensor:
        """Return the (worlds, nv) generalized force that holds the nominal model still."""
        self._refresh()
        self._launch(kernels.find_gravity_torques, self._placed)
        torque: Tensor = wp.to_torch(self._placed.gravity_torque)
        return torque.clone()

    def angular_momentum(self, root: str) -> Tensor:
        """Return a subtree's, about its centre of mass, with each world's own inertias."""
        self._refresh()
        first = element_id(self._model, "body", root)
        members = wp.vec2i(first, first + self._subtree_size(first))
        out = self._zeros(3)
        self._launch(kernels.find_angular_momentum, self._bodies, *self._inertias, members, out)
        return out

    def imu(self, site: str) -> Imu:
        """The acceleration is the velocity change over the last substep, never over a push."""
        b, frame, linacc = self._buffers, self.site(site), self._zeros(3)
        self._launch(
            kernels.find_proper_acceleration,
            *(self._placed, self._scratch, b.fixture_pose),
            *(b.qpos_before, b.qvel_before, b.qvel_after),
            *(element_id(self._model, "site", site), self._model.opt.timestep, linacc),
        )
        to_site = rotations.inverse(frame.quat)
        linvel, angvel = (rotations.rotate(to_site, v) for v in (frame.linvel, frame.angvel))
        return Imu(linvel, angvel, linacc)

    def inverse(
        self, site: str, pos: Tensor, quat: Tensor, near: Tensor, iterations: int
    ) -> Tensor:
        """Return the `qpos`, found from `near`, that puts a site at a pose. Limits are ignored."""
        model, index = self._model, element_id(self._model, "site", site)
        in_tree = model.body_rootid[model.jnt_bodyid] == model.body_rootid[model.site_bodyid[index]]
        if (model.jnt_type[in_tree] <= BALL).any():
            raise UserError(f"inverse kinematics of {site!r} needs hinge and slide joints only")
        target, qpos = self._zeros(7), self._zeros(model.nq)
        target[:, :3], target[:, 3:], qpos[:] = pos, quat, near
        fixtures = self._buffers.fixture_pose
        self._launch(kernels.reach_pose, self._scratch, fixtures, index, target, iterations, qpos)
        return qpos

    def _frame(self, frames: Tensor, index: int) -> Frame:
        self._refresh()
        return Frame(*frames[:, index].clone().split([3, 4, 3, 3], -1))

    def _frames(self, frames: Tensor, kind: ElementKind, names: tuple[str, ...]) -> Frame:
        if (kind, names) not in self._indices:
            ids = [element_id(self._model, kind, name) for name in names]
            self._indices[kind, names] = torch.tensor(ids, dtype=torch.long, device=self._device)
        self._refresh()
        return Frame(*frames.index_select(1, self._indices[kind, names]).split([3, 4, 3, 3], -1))

    def _refresh(self) -> None:
        if self._stale:
            with use_torch_stream(self._bodies.device):
                self._find_frames()
            self._stale = False

    def _zeros(self, *row_shape: int) -> Tensor:
        return torch.zeros(self._count, *row_shape, dtype=torch.float32, device=self._device)

    def _launch(self, kernel: wp.Kernel, *arguments: object) -> None:
        with use_torch_stream(self._bodies.device):
            wp.launch(kernel, self._count, [self._tree, *arguments], device=self._device)
