"""One Genesis scene's contacts: given MuJoCo's material rule, then summed into the probes."""

from functools import partial
from typing import Any

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.graphs import captured, on_device
from crosslab.sim.portable.probes import make_probes
from crosslab.sim.portable.scene import PortableScene
from crosslab_adapters.genesis import kernels
from crosslab_adapters.genesis.bindings import live_view
from crosslab_adapters.genesis.build import geom_ids, link_ids


class ContactHandler:
    def __init__(
        self, scene: PortableScene, variant: int, solver: Any, rows: wp.array, b: Buffers[wp.array]
    ) -> None:
        model, device = scene.models[variant], rows.device
        self._launch = partial(wp.launch, dim=len(rows), device=device)
        self._rows, self._buffers, self._errors = rows, b, live_view(solver._errno)
        geoms = geom_ids(model, solver)
        self._probes = make_probes(scene, geoms, b)
        self._has_torque = bool(model.geom_condim.max(initial=1) > 3)
        self._contacts = _view_contacts(solver.collider.collider_state, self._has_torque)

        materials = _materials(model, geoms, scene.source_of_geom, device)
        links = wp.array(link_ids(model, solver, scene.probed_bodies), dtype=int, device=device)
        poses = [live_view(solver.dyn_state.links.pos), live_view(solver.dyn_state.links.quat)]
        by_world = b.geom_friction, b.contact_time_constant
        mixing = [rows, materials, *by_world, 2 * scene.source.opt.timestep, self._contacts]
        framing, launch = [rows, links, *poses, self._probes], self._launch

        def amend() -> None:
            launch(kernels.mix_materials, inputs=mixing)
            launch(kernels.keep_frames, inputs=framing)  # the step is about to move them

        # Between detection and the solver is the only place where a contact can be amended.
        detect, replay = solver.collider.detection, captured(amend, str(device))
        solver.collider.detection = lambda: (detect(), replay())

    def sense(self, substep: wp.array) -> None:
        b, found = self._buffers, [self._contacts, self._has_torque]
        outputs = [self._errors, b.failed, self._probes]
        self._launch(kernels.sense, inputs=[self._rows, substep, *found, b.skipped, *outputs])


def _view_contacts(state: Any, has_torque: bool) -> kernels.Contacts:
    contacts = kernels.Contacts()
    contacts.count, contacts.order = live_view(state.n_contacts), live_view(state.contact_sort_idx)
    for name in kernels.Contacts.vars:  # type: ignore[attr-defined]
        if name not in ("count", "order") and (has_torque or name != "torque"):
            setattr(contacts, name, live_view(getattr(state.contact_data, name)))
    return contacts


def _materials(
    m: mujoco.MjModel, geoms: Array, source: Array, device: wp.Device
) -> kernels.Materials:
    softness = np.hstack([m.geom_solref, m.geom_solimp])
    softness[:, [2, 3, 5]] = softness[:, [2, 3, 5]].clip(mujoco.mjMINIMP, mujoco.mjMAXIMP)
    values = {
        "source": source,
        "priority": m.geom_priority,
        "condim": m.geom_condim,
        "friction": m.geom_friction,
        "softness": softness,
    }
    return on_device(kernels.Materials, {k: each[geoms] for k, each in values.items()}, device)
