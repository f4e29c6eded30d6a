"""The defaults under which a study was started, where they differ from today's."""

from typing import Any

from crosslab.env.compatibility import (
    CHANGED_DEFAULTS,
    FORMAT_1_FORCE_PENALTY,
    add_neutral_settings,
)
from crosslab.learn import files
from crosslab.study.folder import StudyFolder
from crosslab.study.planning.plan import MatrixPlan

MANIFEST_KEY = "stored_defaults"


def read_stored_defaults(study: StudyFolder) -> dict[str, dict[str, Any]]:
    """Return flat settings by matrix name. They are empty for a matrix on today's defaults."""
    if not study.manifest.is_file():
        return {}
    return {
        matrix["name"]: matrix[MANIFEST_KEY]
        if MANIFEST_KEY in matrix
        else _read_format_1_defaults(study, matrix["train"])
        for matrix in files.read_json(study.manifest)["matrices"]
    }


def apply_stored_defaults(matrix: MatrixPlan, defaults: dict[str, Any]) -> MatrixPlan:
    """Return the matrix with `defaults` in place of what its plan leaves unset."""
    overrides = dict(defaults)
    force_penalty = overrides.pop("force_penalty", matrix.force_penalty)
    if "force_penalty" in matrix.model_fields_set:
        force_penalty = matrix.force_penalty
    return matrix.model_copy(update={"set": overrides | matrix.set, "force_penalty": force_penalty})


def _read_format_1_defaults(study: StudyFolder, training_jobs: list[str]) -> dict[str, Any]:
    """Format 1 stores settings in runs only, so a matrix without a run has none."""
    for job_name in training_jobs:
        record_path = study.run(job_name.removeprefix("train-")) / "run.json"
        if record_path.is_file():
            config = add_neutral_settings(files.read_json(record_path)["config"])
            defaults = {key: config[key] for key in CHANGED_DEFAULTS}
            return defaults | {"force_penalty": FORMAT_1_FORCE_PENALTY}
    return {}
