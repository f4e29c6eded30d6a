"""Random MJCF mechanisms that use every portable feature, for the differential test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

_SHAPE_SIZE_COUNTS = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3, "mesh": 0}
_UNMATCHED_CONTYPE = 1 << 30
_SECTIONS = "asset", "worldbody", "tendon", "equality", "actuator"


@dataclass
class Mechanism:
    """MJCF elements by section. Their names are unique, so that mechanisms can share a scene."""

    name: str
    sections: dict[str, Element] = field(
        default_factory=lambda: {tag: Element(tag) for tag in _SECTIONS}
    )


def sample_option(rng: np.random.Generator) -> Element:
    option = Element("option")
    _set_attributes(
        option,
        timestep=rng.choice([0.001, 0.002, 0.004]),
        integrator=rng.choice(["implicitfast", "Euler", "implicit", "RK4"], p=[0.5, 0.3, 0.1, 0.1]),
        cone=rng.choice(["pyramidal", "elliptic"]),
        gravity=[*rng.uniform(-1, 1, 2), -rng.uniform(5, 15)],
    )
    _add(option, "flag", eulerdamp="enable" if rng.random() < 0.7 else "disable")
    return option


def assemble_spec(option: Element, mechanisms: Sequence[Mechanism]) -> mujoco.MjSpec:
    """Return a scene whose `qpos`, `qvel` and `ctrl` are those of the mechanisms, in order."""
    root = Element("mujoco")
    _add(root, "compiler", angle="radian")
    root.append(option)
    for tag in _SECTIONS:
        section = SubElement(root, tag)
        for mechanism in mechanisms:
            section.extend(mechanism.sections[tag])
    return mujoco.MjSpec.from_string(tostring(root, encoding="unicode"))


def sample_slider(rng: np.random.Generator, index: int) -> Mechanism:
    """Return a shape that slides on a plane of its own, along a random heading."""
    mechanism = Mechanism(f"slider{index}")
    worldbody = mechanism.sections["worldbody"]
    collision_mask = {"contype": 1 << index, "conaffinity": 1 << index}
    floor = _add(worldbody, "body")
    _add(floor, "geom", type="plane", size=[1, 1, 1], **collision_mask, **_sample_material(rng))
    body = _add(worldbody, "body", pos=[0, 0, 0.2])
    heading = rng.uniform(-np.pi, np.pi)
    _add(body, "joint", type="slide", axis=[np.cos(heading), np.sin(heading), 0])
    _add(body, "joint", type="slide", axis=[0, 0, 1])
    _add_inertial(rng, body)
    shape = str(rng.choice(list(_SHAPE_SIZE_COUNTS)))
    geometry: dict[str, Any] = {"size": rng.uniform(0.02, 0.06, _SHAPE_SIZE_COUNTS[shape])}
    if shape == "mesh":
        vertices = rng.uniform(-0.05, 0.05, 3 * 12)
        _add(mechanism.sections["asset"], "mesh", name=mechanism.name, vertex=vertices)
        geometry = {"mesh": mechanism.name}
    attributes = geometry | collision_mask | _sample_material(rng)
    _add(body, "geom", type=shape, quat=rng.normal(size=4), **attributes)
    return mechanism


def sample_linkage(rng: np.random.Generator, index: int) -> Mechanism:
    """Return a contact-free tree of up to four bodies, with actuators, tendons and equalities."""
    return _LinkageSampler(rng, Mechanism(f"linkage{index}")).sample()


class _LinkageSampler:
    def __init__(self, rng: np.random.Generator, mechanism: Mechanism) -> None:
        self._rng = rng
        self._mechanism = mechanism
        self._scalar_joints: list[str] = []
        self._element_count = 0
        # Real grippers and telescopes couple parallel joints, which random axes would never give.
        self._common_joint: dict[str, Any] | None = None
        if self._is_drawn(0.3):
            self._common_joint = {
                "type": rng.choice(["hinge", "slide"]),
                "axis": rng.normal(size=3),
            }

    def sample(self) -> Mechanism:
        rng = self._rng
        bodies = [self._add_body(self._mechanism.sections["worldbody"], self._is_drawn(0.3))]
        if self._is_drawn(0.3):  # it has no partner, but an adapter may prepare for contact
            _add(bodies[0], "geom", size=0.01, contype=_UNMATCHED_CONTYPE, conaffinity=0)
        for _ in range(rng.integers(4)):
            bodies.append(self._add_body(bodies[rng.integers(len(bodies))], is_free=False))
        for joint in self._scalar_joints:
            for _ in range(rng.choice(3, p=[0.25, 0.65, 0.1])):
                self._add_actuator(joint=joint)
        if len(self._scalar_joints) > 1 and self._is_drawn(0.25):
            self._add_tendon()
        if len(self._scalar_joints) > 1 and self._is_drawn(0.6 if self._common_joint else 0.1):
            self._add_coupling()
        if len(self._scalar_joints) > 2 and self._is_drawn(0.15):
            self._add_loop(bodies[-1])
        return self._mechanism

    def _is_drawn(self, probability: float) -> bool:
        return bool(self._rng.random() < probability)

    def _sample_optional(self, probability: float, low: float, high: float) -> float:
        return _sample_log_uniform(self._rng, low, high) * self._is_drawn(probability)

    def _sample_range(self, probability: float, low: float, high: float) -> list[float] | None:
        if not self._is_drawn(probability):
            return None
        bound = _sample_log_uniform(self._rng, low, high)
        return [-bound * (self._rng.uniform(0.2, 2) if self._is_drawn(0.25) else 1), bound]

    def _create_name(self) -> str:
        self._element_count += 1
        return f"{self._mechanism.name}_{self._element_count}"

    def _add_body(self, parent: Element, is_free: bool) -> Element:
        rng = self._rng
        is_root = parent.tag == "worldbody"
        body = _add(
            parent,
            "body",
            name=self._create_name(),
            pos=rng.uniform(-0.2, 0.2, 3),
            quat=None if self._common_joint else rng.normal(size=4),
            gravcomp=rng.choice([0, 1, rng.uniform(0, 1.5)], p=[0.7, 0.15, 0.15]),
        )
        _add_inertial(rng, body)
        if is_free:
            _add(body, "freejoint")
        elif self._is_drawn(0.08):
            damping = self._sample_optional(0.5, 0.01, 1)
            _add(body, "joint", type="ball", pos=rng.uniform(-0.1, 0.1, 3), damping=damping)
        else:
            for _ in range(max(rng.choice(3, p=[0.1, 0.75, 0.15]), int(is_root))):
                self._add_scalar_joint(body)
                if self._common_joint:
                    break  # a second, parallel joint would make the mass matrix singular
        return body

    def _add_scalar_joint(self, body: Element) -> None:
        rng = self._rng
        self._scalar_joints.append(self._create_name())
        joint = self._common_joint or {
            "type": rng.choice(["hinge", "slide"], p=[0.75, 0.25]),
            "axis": rng.normal(size=3),
        }
        reference = rng.uniform(-0.5, 0.5) * self._is_drawn(0.3)
        limits = self._sample_range(0.2, 0.05, 1)
        _add(
            body,
            "joint",
            name=self._scalar_joints[-1],
            type=joint["type"],
            axis=joint["axis"] * rng.choice([-1, 1]),
            pos=rng.uniform(-0.1, 0.1, 3),
            ref=reference,
            range=limits and np.add(limits, reference),
            margin=self._sample_optional(0.2, 0.001, 0.005),
            stiffness=self._sample_optional(0.25, 0.5, 200),
            springref=rng.uniform(-0.5, 0.5),
            damping=self._sample_optional(0.5, 0.01, 30),
            armature=self._sample_optional(0.5, 0.001, 0.2),
            frictionloss=self._sample_optional(0.15, 0.02, 5),
            actuatorfrcrange=self._sample_range(0.25, 0.5, 30),
        )

    def _add_actuator(self, **transmission: str) -> None:
        rng = self._rng
        stiffness = _sample_log_uniform(rng, 2, 2000)
        damping = _sample_log_uniform(rng, 0.05, 200)
        gains: dict[str, dict[str, Any]] = {
            "motor": {},
            "position": {"kp": stiffness, "kv": damping * self._is_drawn(0.8)},
            "velocity": {"kv": damping},
            "general": {
                "gainprm": rng.uniform(-1, 1) * stiffness,
                "biastype": "affine",
                "biasprm": [rng.uniform(-3, 3), -stiffness, -damping],
            },
        }
        tag = str(rng.choice(list(gains)))
        _add(
            self._mechanism.sections["actuator"],
            tag,
            gear=rng.choice([-1, 1]) * _sample_log_uniform(rng, 0.3, 3)
            if self._is_drawn(0.4)
            else 1,
            ctrlrange=self._sample_range(0.3, 0.2, 2),
            forcerange=self._sample_range(0.6, 0.5, 50),
            **gains[tag],
            **transmission,
        )

    def _add_tendon(self) -> None:
        name = self._create_name()
        tendon = _add(
            self._mechanism.sections["tendon"],
            "fixed",
            name=name,
            stiffness=self._sample_optional(0.5, 1, 100),
            damping=self._sample_optional(0.5, 0.01, 2),
            range=self._sample_range(0.15, 0.5, 1),
        )
        for joint in self._rng.choice(self._scalar_joints, 2, replace=False):
            _add(tendon, "joint", joint=joint, coef=self._rng.uniform(-1, 1))
        if self._is_drawn(0.6):
            self._add_actuator(tendon=name)

    def _add_coupling(self) -> None:
        rng = self._rng
        first, second = rng.choice(self._scalar_joints, 2, replace=False)
        ratio = rng.choice([-1, 1]) * _sample_log_uniform(rng, 0.3, 3)
        polycoef = [0, ratio, self._sample_optional(0.15, 0.1, 1), 0, 0]
        section = self._mechanism.sections["equality"]
        _add(section, "joint", joint1=first, joint2=second, polycoef=polycoef, solref=[0.01, 1])

    def _add_loop(self, body: Element) -> None:
        tag = "weld" if self._is_drawn(0.2) else "connect"
        anchor = self._rng.uniform(-0.1, 0.1, 3)
        section = self._mechanism.sections["equality"]
        _add(section, tag, body1=body.get("name"), anchor=anchor, solref=[0.01, 1])


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_material(rng: np.random.Generator) -> dict[str, Any]:
    return {
        "friction": rng.uniform(0.1, 1.2),
        "priority": rng.integers(2),
        "condim": rng.choice([1, 3, 4, 6], p=[0.15, 0.65, 0.1, 0.1]),
    }


def _add_inertial(rng: np.random.Generator, body: Element) -> None:
    mass = _sample_log_uniform(rng, 0.1, 5)
    half_sizes_squared = rng.uniform(0.04, 0.2, 3) ** 2
    _add(
        body,
        "inertial",
        mass=mass,
        pos=rng.uniform(-0.1, 0.1, 3),
        quat=rng.normal(size=4),
        diaginertia=mass / 3 * (half_sizes_squared.sum() - half_sizes_squared),
    )


def _add(parent: Element, tag: str, /, **attributes: Any) -> Element:
    element = SubElement(parent, tag)
    _set_attributes(element, **attributes)
    return element


def _set_attributes(element: Element, **attributes: Any) -> None:
    for key, value in attributes.items():
        if value is not None:
            element.set(key, " ".join(map(str, np.ravel(value))))
