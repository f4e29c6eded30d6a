"""Which prims a scene becomes, and their paths. They keep the source's names where USD can."""

import re
from dataclasses import dataclass
from itertools import count
from string import digits
from typing import Literal

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.articulations import articulation_of_body
from crosslab.sim.portable.scene import PortableScene

ROOT = "/Scene"
MATERIALS, JOINTS, BASE = "materials", "joints", "fixed_base"


@dataclass(frozen=True)
class Asset:
    """What Isaac Lab takes as one `Articulation` or `RigidObject`."""

    path: str
    kind: Literal["fixed_base", "floating_base", "free", "kinematic"]
    bodies: list[int]
    """The root is first. A fixed base is a further link, `BASE`, with no shape."""


class Layout:
    """Elements are numbered as in the portable model."""

    def __init__(self, scene: PortableScene) -> None:
        self._scene, model = scene, scene.model
        self._taken = {f"{ROOT}/{MATERIALS}"}
        self.link_of_body: Array = np.where(
            model.body_mocapid[model.body_rootid] >= 0, model.body_rootid, np.arange(model.nbody)
        )
        """What is welded to a mocap body is part of it."""
        self.link_of_geom: Array = self.link_of_body[model.geom_bodyid]
        self.assets: list[Asset] = []
        self.links: dict[int, str] = {0: ROOT}
        self.joints: dict[int, str] = {}
        """Hinges and slides."""

        groups = articulation_of_body(model)
        for group in range(groups.max() + 1):
            self._add_moving(np.flatnonzero(groups == group).tolist())
        for body in np.flatnonzero(groups < 0)[1:].tolist():
            if model.body_mocapid[body] >= 0 or body in self.link_of_geom:
                self.links[body] = self._path(ROOT, "body", body)
                self.assets.append(Asset(self.links[body], "kinematic", [body]))
        self.geoms = [
            self._path(self.links[link], "geom", geom)
            for geom, link in enumerate(self.link_of_geom.tolist())
        ]

    def claim(self, parent: str, name: str, kind: str = "") -> str:
        """Return a new path. Isaac Lab tells the elements of a `kind` apart by name alone."""
        # USD takes letters, digits and underscores, and no digit first.
        leaf = stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        numbers = count(2)
        while (keys := {f"{parent}/{leaf}", f"{kind or parent}/{leaf}"}) & self._taken:
            leaf = f"{stem}_{next(numbers)}"
        self._taken |= keys
        return f"{parent}/{leaf}"

    def asset_of(self, body: int) -> Asset | None:
        return next((each for each in self.assets if body in each.bodies), None)

    def _add_moving(self, bodies: list[int]) -> None:
        model, root = self._scene.model, bodies[0]
        floats = model.jnt_type[model.body_jntadr[root]] == mujoco.mjtJoint.mjJNT_FREE
        if floats and len(bodies) == 1:
            self.links[root] = self._path(ROOT, "body", root)
            self.assets.append(Asset(self.links[root], "free", bodies))
            return
        path = self.claim(ROOT, self._name("body", model.body_rootid[root]))
        self.assets.append(Asset(path, "floating_base" if floats else "fixed_base", bodies))
        self._taken |= {f"{path}/{JOINTS}", f"{path}/{BASE}"}
        for body in bodies:
            self.links[body] = self._path(path, "body", body)
        for joint in np.flatnonzero(np.isin(model.jnt_bodyid, bodies[int(floats) :])).tolist():
            self.joints[joint] = self._path(f"{path}/{JOINTS}", "joint", joint)

    def _path(self, parent: str, kind: str, index: int) -> str:
        return self.claim(parent, self._name(kind, index), kind)

    def _name(self, kind: str, index: int) -> str:
        portable: str = getattr(self._scene.model, kind)(index).name
        if (prefix := portable.rstrip(digits)) != kind:
            return portable
        return getattr(self._scene.source, kind)(int(portable[len(prefix) :])).name or portable
