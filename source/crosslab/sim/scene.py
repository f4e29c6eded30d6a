"""What is simulated: a MuJoCo spec, its geometry variants and its contact probes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np
from numpy.typing import NDArray

from crosslab.errors import UserError, unknown_name

type ElementKind = Literal["body", "site", "geom", "joint"]

FIXED_URDF_BASE = (
    "the URDF's base is fixed to the world; for a floating base, add a link named world "
    "and a joint of type floating from it to the root link"
)
_COUNT_FIELDS = {"body": "nbody", "site": "nsite", "geom": "ngeom", "joint": "njnt"}
# Kinematics, controllers and some adapters take these from the first variant, for every world.
_SHARED_BY_VARIANTS = (
    "body_parentid body_pos body_quat jnt_type jnt_pos jnt_axis qpos0 site_pos site_quat "
    "geom_bodyid geom_contype geom_conaffinity geom_condim geom_priority exclude_signature "
    "body_gravcomp jnt_range jnt_stiffness jnt_actfrcrange qpos_spring dof_damping dof_armature "
    "actuator_trnid actuator_gear actuator_gainprm actuator_biasprm actuator_ctrlrange "
    "actuator_forcerange wrap_prm tendon_stiffness tendon_damping eq_data"
)


def element_id(model: mujoco.MjModel, kind: ElementKind, name: str | int) -> int:
    element = getattr(model, kind)
    try:
        return int(element(name).id)
    except KeyError:
        count = getattr(model, _COUNT_FIELDS[kind])
        raise unknown_name(kind, str(name), (element(i).name for i in range(count))) from None


def subtree(model: mujoco.MjModel, root: int) -> NDArray[np.bool_]:
    """Return the mask of a body and its descendants."""
    inside: NDArray[np.bool_] = np.arange(model.nbody) == root
    for body in range(root + 1, model.nbody):
        inside[body] = inside[model.body_parentid[body]]
    return inside


def mesh_of(model: mujoco.MjModel, geom: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Return a mesh geom's vertices and faces."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]


@dataclass(frozen=True)
class Shapes:
    """A set of collision shapes: one geom, a body's own geoms, or all geoms of its subtree."""

    kind: Literal["geom", "body", "subtree"]
    name: str

    def mask(self, model: mujoco.MjModel) -> NDArray[np.bool_]:
        if self.kind == "geom":
            return np.arange(model.ngeom) == element_id(model, "geom", self.name)
        body = element_id(model, "body", self.name)
        bodies = subtree(model, body) if self.kind == "subtree" else np.arange(model.nbody) == body
        return bodies[model.geom_bodyid]


@dataclass(frozen=True)
class TouchProbe:
    """The summed normal force between two sets of shapes, at the end of each step."""

    name: str
    first: Shapes
    second: Shapes


@dataclass(frozen=True, eq=False)
class Scene:
    """One world, in one or more variants that differ only in the form and place of geoms."""

    variants: tuple[mujoco.MjSpec, ...]
    wrench_probes: tuple[str, ...] = ()
    """Moving bodies whose total contact wrench, friction included, is read every substep."""
    touch_probes: tuple[TouchProbe, ...] = ()
    approach_speed: float = 2.0
    """The speed, in m/s, up to which an engine with rigid contact must see an impact coming."""
    max_contacts: int | None = None
    """Room per world, in engines that need it fixed. By default, an estimate from the geoms."""
    approximations: tuple[str, ...] = ()
    """What loading the model file decided on the user's behalf."""

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Scene:
        """Load an MJCF or URDF file."""
        if not Path(path).is_file():
            raise UserError(f"there is no model file at {path}")
        if Path(path).suffix not in (".xml", ".urdf"):
            raise UserError(f"MuJoCo reads model files that end in .xml or .urdf; rename {path}")
        text = re.sub(rb"<!--.*?-->", b"", Path(path).read_bytes(), flags=re.DOTALL)
        if macro := re.search(rb"<xacro:[\w-]+", text):  # MuJoCo would skip it
            raise UserError(
                f"{path} has an unexpanded {macro[0].decode()}> element; "
                "expand it first: xacro FILE > robot.urdf"
            )
        try:
            spec = mujoco.MjSpec.from_file(str(path))
        except ValueError as error:
            raise UserError(f"cannot read {path}: {_one_line(error)}") from None
        is_urdf = re.search(rb"<robot\b", text) is not None
        is_floating = any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints)
        return cls(
            (spec,), approximations=(FIXED_URDF_BASE,) if is_urdf and not is_floating else ()
        )

    @cached_property
    def models(self) -> tuple[mujoco.MjModel, ...]:
        """The compiled variants. Edit the specs through `edited`, never these."""
        try:
            models = tuple(spec.compile() for spec in self.variants)
        except ValueError as error:
            raise UserError(f"the model does not compile: {_one_line(error)}") from None
        for field in _SHARED_BY_VARIANTS.split():
            if not all(
                np.array_equal(getattr(m, field), getattr(models[0], field)) for m in models
            ):
                raise UserError(f"scene variants may differ in geometry only, not in {field}")
        self._check_probes(models[0])
        return models

    @property
    def model(self) -> mujoco.MjModel:
        """The nominal model: the first variant."""
        return self.models[0]

    def edited(self, edit: Callable[[mujoco.MjSpec], None]) -> Scene:
        """Return a copy with `edit` applied to each variant."""
        copies = tuple(spec.copy() for spec in self.variants)
        for spec in copies:
            edit(spec)
        return replace(self, variants=copies)

    def _check_probes(self, model: mujoco.MjModel) -> None:
        for name in self.wrench_probes:
            if model.body_treeid[element_id(model, "body", name)] < 0:
                raise UserError(f"a wrench probe needs a moving body, and {name!r} is fixed")
        sets = [Shapes("body", name) for name in self.wrench_probes]
        sets += [side for probe in self.touch_probes for side in (probe.first, probe.second)]
        for shapes in sets:
            if not shapes.mask(model).any():
                raise UserError(f"the probed {shapes.kind} {shapes.name!r} has no geoms")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
