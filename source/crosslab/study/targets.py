"""Where a policy is evaluated: an engine, perhaps on another device or with altered physics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from crosslab import settings
from crosslab.errors import UserError
from crosslab.sim import registry
from crosslab.sim.physics import Physics

_SECTION = "physics."


@dataclass(frozen=True, order=True)
class Target:
    engine: str
    device: str = "cpu"
    """Of the physics: `cpu` or `cuda`."""
    physics: tuple[tuple[str, Any], ...] = ()
    """Changes to the physics that the policy is otherwise scored under."""

    @classmethod
    def parse(cls, text: str, device: str = "cpu") -> Target:
        """Read `physx`, `physx@cpu` or `physx@rigid_solver=tgs@timestep=0.0005`."""
        name, *parts = (part.strip() for part in text.split("@"))
        engine, changes = registry.require_installed(name), {}
        if device not in ("cpu", "cuda"):
            raise UserError(
                f"the device must be cpu or cuda, not {device!r}; see CUDA_VISIBLE_DEVICES"
            )
        devices = registry.adapter(engine).devices
        kind = device if device in devices else "cpu"
        for part in parts:
            key, equals, value = part.partition("=")
            if equals:
                changes[key.removeprefix(_SECTION)] = value
            elif part in devices:
                kind = part
            else:
                raise UserError(
                    f"in {text!r}, {part!r} is neither a setting, as in friction_scale=0.5, "
                    f"nor a device of {engine}: {', '.join(devices)}"
                )
        values = settings.flatten(settings.override(Physics(), changes))
        return cls(engine, kind, tuple((key, values[key]) for key in sorted(changes)))

    @classmethod
    def of_path(cls, path: Mapping[str, Any], overrides: Mapping[str, Any] = {}) -> Target:
        """Of a path and the overrides that a run or a result has stored."""
        physics = [
            (key.removeprefix(_SECTION), value)
            for key, value in sorted(overrides.items())
            if key.startswith(_SECTION)
        ]
        return cls(path["engine"], path["device"], tuple(physics))

    @property
    def overrides(self) -> dict[str, Any]:
        return {_SECTION + key: value for key, value in self.physics}

    @property
    def changes(self) -> str:
        return "@".join(f"{key}={value}" for key, value in self.physics)

    def __str__(self) -> str:
        parts = self.engine, self.device * (self.device != "cpu"), self.changes
        return "@".join(filter(None, parts))


def parse_targets(words: Iterable[str], device: str = "cpu") -> list[Target]:
    """Each word may hold several, with commas or spaces between. `all` is each installed engine."""
    texts: list[str] = []
    for text in settings.typed_names(words):
        texts += registry.installed_engines() if text.lower() == "all" else [text]
    if not texts:
        raise UserError("name at least one engine, or `all`")
    return list(dict.fromkeys(Target.parse(text, device) for text in texts))


def without_physics(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides that change the episodes, and not the target."""
    return {key: value for key, value in overrides.items() if not key.startswith(_SECTION)}
