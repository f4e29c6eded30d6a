"""Turns a plan into jobs, and finds every mistake in it that can be found before they run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from crosslab import settings
from crosslab.env.config import CONDITIONS
from crosslab.env.contract import contract_of, recipe_of
from crosslab.env.factory import env_of, for_evaluation, make_task, task_identity
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.task import Task
from crosslab.errors import UserError, unknown_name
from crosslab.learn import files
from crosslab.learn.room import require_learnable
from crosslab.learn.trained import require_evaluation_settings
from crosslab.sim import registry
from crosslab.study.diagnosis.diagnose import EPISODES
from crosslab.study.planning.jobs import Diagnosis, Evaluation, Job, Parity, Training
from crosslab.study.planning.plan import MatrixPlan, Plan
from crosslab.study.planning.stored_defaults import MANIFEST_KEY, apply_stored_defaults
from crosslab.study.targets import Target, parse_targets

_GROUPINGS = ("base", "mixed", "leave-one-out", "leave-solver-out")
_ADDITIONS = ("dr", "penalty")


@dataclass
class Expansion:
    name: str
    jobs: dict[str, Job] = field(default_factory=dict)
    """By name, each after those that it needs. Matrices share the jobs that are equal."""
    matrices: list[dict[str, Any]] = field(default_factory=list)

    @property
    def manifest(self) -> files.Document:
        parity = [name for name, job in self.jobs.items() if isinstance(job, Parity)]
        return {
            "name": self.name,
            "matrices": self.matrices,
            "parity": parity,
            "jobs": [*self.jobs],
        }


def expand(
    plan: Plan, *, optional: bool = False, stored_defaults: Mapping[str, dict[str, Any]] = {}
) -> Expansion:
    """`stored_defaults` has the result of `read_stored_defaults`, for a study that resumes."""
    expansion = Expansion(plan.name)
    for matrix in plan.matrix:
        defaults = stored_defaults.get(matrix.title, {})
        try:
            jobs = {j.name: j for j in _jobs(apply_stored_defaults(matrix, defaults), optional)}
        except UserError as error:
            raise UserError(f"{matrix.title}: {error}" if plan.matrix[1:] else error) from None
        expansion.jobs = expansion.jobs | jobs
        names = {
            kind.kind: [name for name, job in jobs.items() if isinstance(job, kind)]
            for kind in (Training, Evaluation, Diagnosis)
        }
        expansion.matrices.append({"name": matrix.title, MANIFEST_KEY: defaults} | names)
    if plan.parity:
        used = {
            replace(each, physics=()) for job in expansion.jobs.values() for each in job.targets
        }
        checks = [Parity(**_on(target), cores=1) for target in sorted(used)]
        expansion.jobs = {job.name: job for job in checks} | expansion.jobs
    return expansion


def _jobs(matrix: MatrixPlan, optional: bool) -> Iterator[Job]:
    engines = parse_targets(matrix.engines, matrix.device)
    if altered := [each for each in engines if each.physics]:
        raise UserError(
            f"{altered[0]} can be evaluated on, but not trained in: all policies of a matrix "
            "learn under the same physics settings"
        )
    others = parse_targets(matrix.evaluate_on, matrix.device) if matrix.evaluate_on else []
    conditions = settings.typed_names(matrix.conditions + matrix.optional_conditions * optional)
    for condition in dict.fromkeys(map(str.lower, conditions)) or [""]:
        grouping, additions = _parse(condition)
        task = _task(matrix, additions)
        require_learnable(task, memory_device="cpu" if matrix.device == "cpu" else None)
        identities = _identities(matrix.task, task)
        targets = list(dict.fromkeys(_effective(task, each) for each in engines + others))
        evaluated = _evaluated(matrix, task, targets)
        layouts = frozen_layouts(evaluated, matrix.split, matrix.episodes)
        standard = settings.flatten(for_evaluation(task).config)
        changed = {k: v for k, v in settings.flatten(evaluated.config).items() if v != standard[k]}

        groups = _groups(grouping, engines)
        for group in groups:
            _require_fit(task, group)

        for number, seed in enumerate(matrix.seed_list):
            for group in groups:
                training = Training(**_on(*group), cores=matrix.cores, seed=seed, **identities)
                shared: dict[str, Any] = {"cores": matrix.cores, "training": training}
                shared |= {"split": matrix.split, "overrides": changed}
                home = Evaluation(**_on(group[0]), **shared, **_starts(layouts), home=None)
                away = [each for each in targets if each != group[0]]
                yield from (training, home)
                yield from (replace(home, **_on(each), home=home) for each in away)
                if number < matrix.diagnose:
                    firsts = _starts(LayoutSet(layouts.rows[:EPISODES]))
                    yield Diagnosis(**_on(group[0], *away), **shared, **firsts)


def _on(*targets: Target) -> dict[str, Any]:
    versions = {each.engine: registry.installed_version(each.engine) for each in targets}
    return {"targets": targets, "versions": versions}


def _starts(layouts: LayoutSet) -> dict[str, Any]:
    return {"episodes": len(layouts), "layouts": layouts.hash}


def _parse(condition: str) -> tuple[str, set[str]]:
    words = condition.split("+")
    for word in words:
        if word not in (*_GROUPINGS, *_ADDITIONS):
            raise unknown_name("condition", word, (*_GROUPINGS, *_ADDITIONS))
    groupings = [word for word in words if word in _GROUPINGS]
    if len(groupings) > 1:
        raise UserError(f"the condition {condition!r} may hold only one of {', '.join(groupings)}")
    return groupings[0] if groupings else "base", set(words) & set(_ADDITIONS)


def _groups(grouping: str, engines: list[Target]) -> list[tuple[Target, ...]]:
    """Return the engines of each training. They are sorted, so that equal ones share a run."""
    if grouping == "base":
        return [(each,) for each in engines]
    held_out: list[set[Target]] = [set()]
    if grouping == "leave-one-out":
        held_out = [{each} for each in engines]
    if grouping == "leave-solver-out":
        kin = [{b for b in engines if registry.share_a_solver(a.engine, b.engine)} for a in engines]
        held_out = [{each, *own} for each, own in zip(engines, kin, strict=True) if own]
        if not held_out:
            raise UserError("leave-solver-out needs two engines with one solver: mujoco and newton")
    groups = list(dict.fromkeys(tuple(sorted(set(engines) - each)) for each in held_out))
    if min(map(len, groups)) < 2:
        raise UserError(f"{grouping} must leave at least two engines to train in; name more")
    return groups


def _task(matrix: MatrixPlan, additions: set[str]) -> Task[Any]:
    if taken := matrix.set.keys() & {"dr.enabled", "force_penalty"}:
        raise UserError(f"{taken.pop()} is chosen by the conditions `dr` and `penalty`, not by set")
    if matrix.steps and str(matrix.set.get("ppo.steps", matrix.steps)) != str(matrix.steps):
        raise UserError("the budget is given twice, as steps and as ppo.steps")
    overrides = matrix.set | ({"ppo.steps": matrix.steps} if matrix.steps else {})
    if "dr" not in additions:  # its ranges would only tell equal runs apart
        make_task(matrix.task, overrides)
        overrides = {k: v for k, v in overrides.items() if not settings.is_under(k, CONDITIONS)}
    overrides["dr.enabled"] = "dr" in additions
    overrides["force_penalty"] = matrix.force_penalty * ("penalty" in additions)
    cores = matrix.cores if matrix.device == "cpu" else None
    return make_task(matrix.task, overrides, matrix.recipe, cores)


def _identities(name: str, task: Task[Any]) -> dict[str, Any]:
    with env_of(task, "mujoco", 1) as env:
        return {
            **task_identity(name),
            "config": settings.flatten(task.config),
            "contract": contract_of(env).hash,
            "recipe": recipe_of(task).hash,
        }


def _effective(task: Task[Any], target: Target) -> Target:
    """Return the target without the changes that change nothing."""
    usual = settings.flatten(for_evaluation(task).config.physics)
    return replace(target, physics=tuple((k, v) for k, v in target.physics if usual[k] != v))


def _evaluated(matrix: MatrixPlan, task: Task[Any], targets: list[Target]) -> Task[Any]:
    require_evaluation_settings(task, matrix.evaluate_set)
    if physics := [key for key in matrix.evaluate_set if key.startswith("physics.")]:
        raise UserError(f"{physics[0]} belongs to a target, as in physx@rigid_solver=tgs")
    with env_of(for_evaluation(task), "mujoco", 1) as env:
        contract = contract_of(env)
    for physics_changes in {target.physics for target in targets}:
        changes = matrix.evaluate_set | Target("mujoco", physics=physics_changes).overrides
        if changes:
            with env_of(for_evaluation(task, changes), "mujoco", 1) as env:
                contract_of(env).require_equal(contract, "evaluation cannot change the contract")
    return for_evaluation(task, matrix.evaluate_set)


def _require_fit(task: Task[Any], group: tuple[Target, ...]) -> None:
    engines, envs = [each.engine for each in group], task.config.ppo.num_envs
    registry.require_all_installed(engines)
    if envs < len(engines):
        raise UserError(f"{len(engines)} engines need at least as many envs, not {envs}")
    on_gpu = [each for each in group if each.device != "cpu"]
    if on_gpu and any(Target.parse(each.engine, "cuda") != each for each in group):
        raise UserError("engines that train together must all use the GPU if they can, or none")
