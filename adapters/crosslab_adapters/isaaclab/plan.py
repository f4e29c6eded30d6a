"""What one Isaac Lab process is told, in plain lists and numbers."""

import numpy as np

from crosslab.sim.engine import Worlds
from crosslab.sim.portable.articulations import LEAST_LINK_INERTIA, LEAST_LINK_MASS
from crosslab.sim.portable.forces import find_floating_gravcomp
from crosslab.sim.usd.layout import Asset, Layout
from crosslab_adapters.isaaclab.blueprint import Blueprint
from crosslab_adapters.isaaclab.lab_worker.protocol import AssetPlan, Inertia, Joint, Plan


def make_plan(blueprint: Blueprint, worlds: Worlds, device: str) -> Plan:
    """The worlds are of one variant."""
    scene, layout = blueprint.scene, Layout(blueprint.scene)
    model, worlds = scene.model, scene.renumbered(worlds)
    tensors = scene.inertia_tensors(worlds)
    massless = worlds.body_mass == 0
    masses = np.where(massless, LEAST_LINK_MASS, worlds.body_mass)
    tensors[massless] = LEAST_LINK_INERTIA * np.eye(3)
    wrenched_bodies = scene.body_of_source[find_floating_gravcomp(scene.source)]

    def joint(index: int) -> Joint:
        zero = model.qpos0[at := model.jnt_qposadr[index]]
        inside = model.jnt_range[index].mean() - zero if model.jnt_limited[index] else 0
        dof = model.jnt_dofadr[index]
        return Joint(at=int(at), dof=int(dof), zero=float(zero), inside=float(inside))

    def inertia(body: int) -> Inertia:
        return Inertia(
            mass=masses[:, body].tolist(),
            centre=worlds.body_ipos[:, body].tolist(),
            tensor=tensors[:, body].reshape(-1, 9).tolist(),
        )

    def asset(of: Asset) -> AssetPlan:
        root, floats = of.bodies[0], of.kind in ("free", "floating_base")
        own = [each for each in layout.joints if model.jnt_bodyid[each] in of.bodies]
        moving = of.bodies * (of.kind != "kinematic")
        return AssetPlan(
            path=of.path,
            articulated=of.kind in ("fixed_base", "floating_base"),
            free_joint=joint(model.body_jntadr[root]) if floats else None,
            has_root_wrench=bool(np.isin(wrenched_bodies, of.bodies).any()),
            fixture=int(model.body_mocapid[root]),
            joints={layout.joints[each]: joint(each) for each in own},
            links={layout.links[body]: inertia(body) for body in moving},
        )

    solver = dict(blueprint.solver)
    if blueprint.backend == "newton":
        solver["nconmax"] = scene.get_pooled_contact_capacity(len(worlds))
    return Plan(
        backend=blueprint.backend,
        device=device,
        usd=blueprint.usd[worlds.variant[0]],
        timestep=float(model.opt.timestep),
        gravity=model.opt.gravity.tolist(),
        solver=solver,
        assets=list(map(asset, layout.assets)),
        shapes=layout.geoms,
        sensors=blueprint.sensors,
        sizes={
            "worlds": len(worlds),
            **{size: getattr(model, size) for size in ("nq", "nv", "ngeom", "nmocap")},
            "wrenches": len(scene.probed_bodies),
            "touches": len(scene.touch_masks),
        },
    )
