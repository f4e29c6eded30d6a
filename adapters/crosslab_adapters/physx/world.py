"""One world's SAPIEN objects."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from weakref import WeakValueDictionary

import mujoco
import numpy as np

from crosslab.errors import UserError
from crosslab.sim.buffers import Array
from crosslab.sim.engine import Worlds
from crosslab.sim.portable.articulations import (
    LEAST_LINK_INERTIA,
    LEAST_LINK_MASS,
    NO_SPEED_CAP,
    PARTING_SPEED,
)
from crosslab_adapters.physx import equalities
from crosslab_adapters.physx.bindings import Entity, Pose, Scene, physx
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.geometry import Geometry

type Link = physx.PhysxArticulationLinkComponent
Joint = mujoco.mjtJoint

_MOST_MATERIALS = 60_000
"""PhysX numbers a process's materials with 16 bits, so shapes of equal friction share one."""
_FRICTION_DRIVE_DAMPING = 1e12
"""A drive of this damping holds its joint still, up to a force limit that is the friction loss."""
_materials: WeakValueDictionary[float, physx.PhysxMaterial] = WeakValueDictionary()


def new_system(blueprint: Blueprint, make: Callable[[], Any]) -> Any:
    option = blueprint.scene.model.opt
    physx.set_scene_config(option.gravity, enable_tgs=blueprint.tgs, enable_pcm=True)
    system = make()
    system.timestep = option.timestep
    return system


def build_worlds(blueprint: Blueprint, worlds: Worlds) -> list[World]:
    # Links and shapes copy these process-wide defaults when they are made.
    physx.set_body_config(*blueprint.iterations, 0)
    physx.set_shape_config(blueprint.contact_offset, 0)
    worlds, unset = blueprint.scene.renumbered(worlds), physx.PhysxMaterial(0, 0, 0)
    with TemporaryDirectory() as directory:
        geometries = []
        for model in blueprint.scene.models:
            hull_directory = Path(mkdtemp(dir=directory)) if blueprint.on_gpu else None
            geometries.append(Geometry(model, blueprint.on_gpu, hull_directory))
        built = [
            World(blueprint, geometries[variant], worlds, row, unset)
            for row, variant in enumerate(worlds.variant)
        ]
    physx.clear_cache()  # of cooked hulls, which their shapes keep alive
    return built


def _material(friction: float) -> physx.PhysxMaterial:
    if (material := _materials.get(friction)) is None:
        if len(_materials) >= _MOST_MATERIALS:
            raise UserError(f"physx holds at most {_MOST_MATERIALS:,} friction values in a process")
        material = _materials[friction] = physx.PhysxMaterial(friction, friction, 0)
    return material


class World:
    def __init__(
        self,
        blueprint: Blueprint,
        geometry: Geometry,
        worlds: Worlds,
        row: int,
        material: physx.PhysxMaterial,
    ) -> None:
        self._blueprint, self._geometry, self._model = blueprint, geometry, geometry.model
        model = self._model
        self._entities: list[Entity] = []
        self._scene: Scene | None = None
        self._friction: Array = np.zeros(0)
        self._joint_friction: Array = np.zeros(model.nv)
        self._bases: dict[int, Link] = {}
        self._joint_of_dof: dict[int, physx.PhysxArticulationJoint] = {}
        self.parts: dict[int, Any] = {}
        for part in np.unique(blueprint.part_of_body):
            if model.body_jntnum[part]:
                self.parts[part] = self._add_link(part)
                self._set_inertia(part, worlds, row)
            elif part and blueprint.on_gpu:  # where a static actor cannot be moved
                self.parts[part] = self._add(physx.PhysxRigidDynamicComponent(), part)
                self.parts[part].kinematic = True
            else:
                self.parts[part] = self._add(physx.PhysxRigidStaticComponent(), part)
        numbers, first_bodies = np.unique(blueprint.articulation_of_body, return_index=True)
        self.roots = [self.parts[body] for body in first_bodies[numbers >= 0]]
        """Each articulation's first moving link."""
        self.fixtures = [part for body, part in self.parts.items() if model.body_mocapid[body] >= 0]
        self.sensors = [self._add_sensor(body) for body in blueprint.scene.probed_bodies]
        self.geom_of_shape: dict[physx.PhysxCollisionShape, int] = {}
        self._wheel_spheres: list[physx.PhysxCollisionShape] = []
        self._add_shapes(material, row * blueprint.on_gpu)
        for index in range(model.neq):
            if model.eq_type[index] == mujoco.mjtEq.mjEQ_CONNECT:
                equalities.add_connect(geometry, index, blueprint.part_of_body, self.parts)
        for coupling in blueprint.couplings:
            inertia_scale = self._get_inertia_scale(worlds, row, coupling.bodies[0])
            equalities.add_coupling(coupling, self.parts, inertia_scale)

    def set_initial_qpos(self, qpos: Array) -> None:
        """Call it in a CPU system. The pose stays when the world enters another system."""
        model, blueprint = self._model, self._blueprint
        slots = self.joint_slots()
        positions = blueprint.joint_frames.sign * (qpos - model.qpos0)[model.jnt_qposadr]
        for index, root in enumerate(self.roots):
            joints = np.flatnonzero(blueprint.articulation_of_body[model.jnt_bodyid] == index)
            if root.is_root:
                pose = qpos[model.jnt_qposadr[joints[0]] :][:7]
                root.articulation.root_pose = Pose(pose[:3], pose[3:])
                joints = joints[1:]
            root.articulation.qpos = positions[joints[np.argsort(slots[joints])]]

    def enter(self, system: Any, offset: Array | None = None) -> None:
        """Move into a PhysX system, out of any earlier one."""
        for entity in self._entities if self._scene else ():
            self._scene.remove_entity(entity)  # type: ignore[union-attr]
        self.system, self._scene = system, Scene([system])  # without the list, also a renderer
        if offset is not None:
            system.set_scene_offset(self._scene, offset)
        for entity in self._entities:
            self._scene.add_entity(entity)

    def joint_slots(self) -> Array:
        """Return each joint's place in its articulation, which PhysX sets on entering a scene."""
        joint_of_link = {link: self._model.body_jntadr[body] for body, link in self.parts.items()}
        slots = np.full(self._model.njnt, -1)
        for root in self.roots:
            for slot, joint in enumerate(root.articulation.active_joints):
                slots[joint_of_link[joint.child_link]] = slot
        return slots

    def holder(self, number: int) -> Any:
        """Return the component for a value of `holder_of_geom`."""
        probed, body = self._blueprint.scene.probed_bodies, number - self._model.nbody
        return self.parts[number] if body < 0 else self.sensors[probed.index(body)]

    def set_friction(self, of_source: Array) -> None:
        wanted = of_source[self._blueprint.scene.source_of_geom]
        if not np.array_equal(wanted, self._friction):
            self._friction, values = wanted, self._blueprint.friction.per_shape(wanted).tolist()
            self._materials = [_material(value) for value in values]
            for shape, geom in self.geom_of_shape.items():
                shape.physical_material = self._materials[geom]

    def set_joint_friction(self, frictionloss: Array) -> None:
        """`frictionloss` is (nv,). A joint whose drive is a servo is left out."""
        for dof in np.flatnonzero(frictionloss != self._joint_friction).tolist():
            if dof in self._joint_of_dof and self._blueprint.drives.actuator[dof] < 0:
                joint = self._joint_of_dof[dof]
                joint.set_drive_properties(0, _FRICTION_DRIVE_DAMPING, frictionloss[dof])
        self._joint_friction[:] = frictionloss

    def set_implicit_damping(self, dof: int, damping: float) -> None:
        """With the damping force applied explicitly, this armature makes it implicit."""
        armature = self._model.dof_armature[dof] + self._model.opt.timestep * damping
        self._joint_of_dof[dof].armature = [armature]

    def enable_wheel_sphere(self, index: int, enabled: bool) -> None:
        """A disabled sphere shrinks to a point, since PhysX would not revive a filtered pair."""
        sphere = self._wheel_spheres[index]
        margin = self._model.geom_margin[self.geom_of_shape[sphere]]
        sphere.rest_offset = margin if enabled else -sphere.radius

    def _add[Component](self, component: Component, body: int) -> Component:
        entity = Entity().add_component(component)
        entity.pose = self._geometry.body_pose(body)
        self._entities.append(entity)
        return component

    def _add_weightless_link(self, parent: Link | None, body: int) -> Link:
        link = physx.PhysxArticulationLinkComponent(parent)
        link.mass, link.inertia = LEAST_LINK_MASS, [LEAST_LINK_INERTIA] * 3
        link.disable_gravity = True
        link.linear_damping = link.angular_damping = 0
        link.max_linear_velocity = link.max_angular_velocity = NO_SPEED_CAP
        link.max_depenetration_velocity = PARTING_SPEED
        link.joint.type = "fixed"
        if parent is not None:
            link.joint.friction = 0
        return self._add(link, body)

    def _add_link(self, body: int) -> Link:
        model = self._model
        index = model.body_jntadr[body]
        if model.jnt_type[index] == Joint.mjJNT_FREE:
            link = self._add_weightless_link(None, body)
            link.joint.type = "undefined"
            return link
        above = self._blueprint.part_of_body[model.body_parentid[body]]
        articulation = self._blueprint.articulation_of_body[body]
        if not above and articulation not in self._bases:
            self._bases[articulation] = self._add_weightless_link(None, 0)
        parent = self.parts[above] if above else self._bases[articulation]
        link = self._add_weightless_link(parent, body)
        joint, dof = link.joint, model.jnt_dofadr[index]
        slides = model.jnt_type[index] == Joint.mjJNT_SLIDE
        joint.type = "prismatic" if slides else "revolute_unwrapped"
        joint.pose_in_child = self._geometry.joint_pose(index, self._blueprint.joint_frames)
        joint.pose_in_parent = self._geometry.body_pose(body, above) * joint.pose_in_child
        limits = model.jnt_range[index] - model.qpos0[model.jnt_qposadr[index]]
        limits = np.sort(limits * self._blueprint.joint_frames.sign[index])
        joint.limit = [limits if model.jnt_limited[index] else [-np.inf, np.inf]]
        joint.friction = 0
        joint.max_velocity = NO_SPEED_CAP
        joint.set_drive_properties(*self._blueprint.drives.gains[dof])
        self._joint_of_dof[dof] = joint
        self.set_implicit_damping(dof, self._blueprint.drives.explicit.implicit_joint_damping[dof])
        return link

    def _set_inertia(self, part: int, worlds: Worlds, row: int) -> None:
        link, bodies = self.parts[part], np.flatnonzero(self._blueprint.part_of_body == part)
        own: list[Array] = [
            field[row, bodies]
            for field in (worlds.body_mass, worlds.body_ipos, worlds.body_inertia)
        ]
        link.mass, link.inertia, link.cmass_local_pose = self._geometry.merged_inertia(
            part, bodies, *own
        )
        link.disable_gravity = False

    def _add_sensor(self, body: int) -> Link:
        """Contact reports omit friction. The force on a fixed link that holds the shapes has it."""
        part = self._blueprint.part_of_body[body]
        sensor = self._add_weightless_link(self.parts[part], body)
        sensor.joint.pose_in_parent = self._geometry.body_pose(body, part)
        return sensor

    def _get_inertia_scale(self, worlds: Worlds, row: int, body: int) -> float:
        """Return the smallest ratio of an inertia in the body's articulation to the model's."""
        model, articulation = self._blueprint.scene.model, self._blueprint.articulation_of_body
        bodies = (articulation == articulation[body]) & (model.body_mass > 0)
        nominal = np.column_stack([model.body_mass, model.body_inertia])[bodies]
        actual = np.column_stack([worlds.body_mass[row], worlds.body_inertia[row]])[bodies]
        return float((actual[nominal > 0] / nominal[nominal > 0]).min())

    def _add_shapes(self, material: physx.PhysxMaterial, world_id: int) -> None:
        model, rolling = self._model, self._blueprint.rolling
        frames = self._blueprint.holder_of_geom % model.nbody
        for geom in range(model.ngeom):
            contype = int(model.geom_contype[geom])
            conaffinity = int(model.geom_conaffinity[geom] | rolling.plane_bit[geom])
            prism_scale = rolling.prism_scale[geom]
            shapes = [self._geometry.shape(geom, frames[geom], material, prism_scale)]
            if rolling.has_capsule[geom]:
                shapes.append(self._geometry.make_round_shape(geom, frames[geom], material))
            for shape in shapes:
                self._attach_shape(shape, geom, contype, conaffinity, world_id)
        for wheel, plane in rolling.sphere_pairs.tolist():
            sphere = self._geometry.make_round_shape(wheel, frames[wheel], material)
            self._attach_shape(sphere, wheel, int(rolling.plane_bit[plane]), 0, world_id)
            self._wheel_spheres.append(sphere)

    def _attach_shape(
        self,
        shape: physx.PhysxCollisionShape,
        geom: int,
        contype: int,
        conaffinity: int,
        world_id: int,
    ) -> None:
        shape.contact_offset += self._model.geom_margin[geom]
        shape.rest_offset = self._model.geom_margin[geom]
        masks = contype, conaffinity, int(self._blueprint.ignore_bits[geom])
        shape.set_collision_groups([*(mask & 0xFFFFFFFF for mask in masks), world_id << 16])
        self.holder(self._blueprint.holder_of_geom[geom]).attach(shape)
        self.geom_of_shape[shape] = geom
