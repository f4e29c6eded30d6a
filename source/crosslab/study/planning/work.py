"""What each kind of job does."""

from pathlib import Path

from crosslab.env.contract import recipe_of
from crosslab.env.factory import make_task
from crosslab.errors import UserError, differences
from crosslab.learn import files, training
from crosslab.learn.run import Run
from crosslab.sim import registry
from crosslab.study.diagnosis.diagnose import diagnose
from crosslab.study.evaluation import evaluate
from crosslab.study.folder import StudyFolder
from crosslab.study.parity import check_engine, registered_checks
from crosslab.study.planning.jobs import Diagnosis, Evaluation, Job, Training


def perform(job: Job, folder: StudyFolder) -> list[Path]:
    """Return the files without which the job would have to be done again."""
    here = {engine: registry.installed_version(engine) for engine in job.versions}
    if changed := differences(job.versions, here, "was planned as", "and is here"):
        raise UserError(f"this machine has other engines than the plan: {changed}")
    first = job.targets[0]
    match job:
        case Training():
            return [_train(job, folder).best_checkpoint]
        case Evaluation():
            cell = evaluate(
                _run(job.training, folder),
                first.engine,
                job.split,
                job.episodes,
                overrides=job.overrides | first.overrides,
                device=first.device,
                noise_floor=True,
            )
            return [Path(cell["file"])]
        case Diagnosis():
            run = _run(job.training, folder)
            found = diagnose(run, job.targets, job.split, job.episodes, overrides=job.overrides)
            return [Path(found["file"])]
    file = folder.path / "parity" / f"{job.name}.json"
    result = check_engine(first.engine, registered_checks(), first.device, lambda _: None)
    files.write_json(file, result)
    return [file]


def _train(job: Training, folder: StudyFolder) -> Run:
    out = folder.run(job.run_name)
    if (out / "run.json").exists():
        return training.resume(
            _run(job, folder).folder, watch=_print_progress, task_file=job.task_file
        ).run
    _require_planned_code(job)
    engines = [each.engine for each in job.targets]
    return training.train(
        job.task_name,
        engines,
        seed=job.seed,
        device=job.device,
        overrides=job.config,
        out=out,
        watch=_print_progress,
    ).run


def _run(job: Training, folder: StudyFolder) -> Run:
    _require_planned_code(job)
    run = Run.open(folder.run(job.run_name), job.task_file)
    if changed := differences(job.config, run.record["config"], "was planned as", "and is"):
        raise UserError(f"{run.folder} was changed outside the study, so move it away: {changed}")
    return run


def _require_planned_code(job: Training) -> None:
    if recipe_of(make_task(job.task_name, job.config)).hash != job.recipe:
        raise UserError(f"the code of {job.task} here is not that with which the study was started")


def _print_progress(status: training.Status) -> None:
    if not status.metrics:
        print(f"Training from {status.steps:,} to {status.total_steps:,} steps", flush=True)
    elif (success := status.metrics.get("validation/success")) is not None:
        print(f"{status.steps:,} steps: validation {success:.0%}", flush=True)
