"""A contract is all that defines a problem. A recipe is all that defines how it was learnt."""

import ast
import json
import sys
from dataclasses import asdict, dataclass
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from crosslab import settings, task_files
from crosslab.digest import digest
from crosslab.env.compatibility import RELEASED_SOURCE_DIGESTS, omit_neutral_settings
from crosslab.env.config import CONDITIONS
from crosslab.env.env import Env
from crosslab.env.factory import for_evaluation
from crosslab.env.layouts import frozen_layouts
from crosslab.env.task import Task
from crosslab.errors import UserError, differences
from crosslab.sim.fingerprint import scene_fingerprint

_RECIPE_SECTIONS = ("rewards", "ppo", "physics")


@dataclass(frozen=True)
class Identity:
    """Named fields under one hash, so that a mismatch can say what differs."""

    name: str
    fields: dict[str, Any]

    @property
    def hash(self) -> str:
        return digest(self.fields)

    @property
    def stored(self) -> dict[str, Any]:
        """As the record of a run holds it."""
        return asdict(self) | {"hash": self.hash}

    def require_equal(self, stored: Identity, refusal: str) -> None:
        if changed := differences(stored.fields, self.fields, "was", "and is now"):
            raise UserError(f"{refusal}: {changed}")


def contract_of(env: Env) -> Identity:
    task, name = env.task, f"{env.task.name}-v{env.task.version}"
    # Evaluation undoes `training_settings`, so it is their evaluated values that count.
    evaluated = for_evaluation(task, {"physics.profile": "audit"})
    fields = {key: value for key, value in _settings(evaluated) if not is_recipe(task, key)}
    fields |= {"task": name, "actions": env.num_actions}
    # The standard profile may simplify the scene.
    scene = evaluated.scene()
    fields |= {f"scene.{part}": value for part, value in scene_fingerprint(scene).items()}
    for group, layout in env.obs_layout.items():
        fields[f"observations.{group}"] = [
            [term, at.stop - at.start] for term, at in layout.items()
        ]
    for rule_name, rule in {"controller": task.controller(), "overload": task.overload()}.items():
        if rule is not None:
            fields |= {f"{rule_name}.{key}": value for key, value in settings.flatten(rule).items()}
    return Identity(name, json.loads(json.dumps(fields)))


def recipe_of(task: Task[Any]) -> Identity:
    fields = {
        key: value
        for key, value in _settings(task)
        if is_recipe(task, key) or settings.is_under(key, task.training_settings)
    }
    del fields["ppo.steps"]  # the budget is a condition of the run
    source_digest = digest(_sources(type(task)))
    fields["source"] = RELEASED_SOURCE_DIGESTS.get(source_digest, source_digest)
    fields["layouts"] = frozen_layouts(task, "validation").hash
    return Identity(task.name, fields)


def _settings(task: Task[Any]) -> list[tuple[str, Any]]:
    flat = omit_neutral_settings(settings.flatten(task.config))
    return [(key, value) for key, value in flat.items() if not settings.is_under(key, CONDITIONS)]


def is_recipe(task: Task[Any], key: str) -> bool:
    return settings.is_under(key, (*_RECIPE_SECTIONS, *task.start_settings))


def _is_helper(top_level_name: str) -> bool:
    """Whether a module or package lies beside a task file."""
    module = sys.modules.get(top_level_name)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(Path(place).parent in task_files.FOLDERS for place in places)


def _sources(task: type) -> list[str]:
    """Return a task's code, and all that it imports of its own packages, less comments."""
    pending = [each.__module__ for each in task.__mro__ if Task in each.__mro__[1:]]
    packages, found = {name.partition(".")[0] for name in pending}, {}
    while pending:
        module = sys.modules.get(name := pending.pop())
        top = name.partition(".")[0]
        if module is None or name in found or not (top in packages or _is_helper(top)):
            continue
        tree = ast.parse(Path(module.__file__).read_bytes() if module.__file__ else "")
        found[name] = ast.unparse(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                pending += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
                pending += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return sorted(filter(None, found.values()))
