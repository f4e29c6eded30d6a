"""All the results under a folder, sorted into matrices."""

import weakref
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from crosslab.digest import digest
from crosslab.errors import UserError, differences
from crosslab.learn import files
from crosslab.study import archive
from crosslab.study.analysis.matrix import Matrix, protocol
from crosslab.study.analysis.results import Result
from crosslab.study.folder import DIAGNOSES, RESULTS, StudyFolder


@dataclass(frozen=True)
class Collection:
    title: str
    matrices: list[Matrix]
    parity: list[files.Document] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)
    """Why each planned job that has left no result has not."""


def collect(folder: str | PathLike[str]) -> Collection:
    """Read a study's folder as its last plan has it, any other folder of runs, or a pack."""
    path = Path(folder)
    if not path.is_dir():
        raise UserError(f"{path} is not a folder")
    found = _of_folder(path)
    if not found.matrices and (path / archive.NAME).is_file():
        unpacked = TemporaryDirectory()
        archive.unpack(path / archive.NAME, inside := Path(unpacked.name, path.resolve().name))
        found = _of_folder(inside)
        weakref.finalize(found, unpacked.cleanup)  # a report reads the learning curves later
    if not found.matrices:
        raise UserError(f"{path} holds no results; run `crosslab eval`, `matrix` or `study` first")
    return found


def _of_folder(path: Path) -> Collection:
    study = StudyFolder(path)
    return _of_study(study) if study.manifest.is_file() else _of_runs(path)


def _of_study(study: StudyFolder) -> Collection:
    manifest, outputs = files.read_json(study.manifest), cache(study.outputs)

    def made(jobs: list[str]) -> list[Path]:
        return [path for job in jobs for path in outputs(job) or []]

    matrices = [
        Matrix.of(
            each["name"], map(Result.read, paths), map(files.read_json, made(each["diagnose"]))
        )
        for each in manifest["matrices"]
        if (paths := made(each["evaluate"]))
    ]
    # A report needs no checkpoint, so those may have been deleted.
    trained = {
        job for each in manifest["matrices"] for job in each["train"] if study.succeeded(job)
    }
    undone = [job for job in manifest["jobs"] if job not in trained and not outputs(job)]
    missing = {job: study.error(job) or "no result" for job in undone}
    parity = list(map(files.read_json, made(manifest["parity"])))
    return Collection(manifest["name"], matrices, parity, missing)


def _of_runs(folder: Path) -> Collection:
    groups: dict[str, list[Result]] = {}
    firsts: dict[str, Result] = {}
    for result in map(Result.read, sorted(folder.rglob(RESULTS))):
        first = firsts.setdefault(result.about["task"], result)
        if first.about["contract"] != result.about["contract"]:
            fields = first.about["contract_fields"], result.about["contract_fields"]
            raise UserError(
                f"{first.run_folder} and {result.run_folder} have different contracts, so keep "
                f"them in different folders: {differences(*fields, 'is', 'against')}"
            )
        groups.setdefault(digest(protocol(result.about)), []).append(result)
    diagnoses = list(map(files.read_json, sorted(folder.rglob(DIAGNOSES))))
    tasks = Counter(results[0].about["task"] for results in groups.values())
    matrices = []
    for key, results in groups.items():
        about, policies = results[0].about, {each.about["checkpoint"] for each in results}
        name = about["task"] + f" {key[:6]}" * (tasks[about["task"]] > 1)
        own = [each for each in diagnoses if each["checkpoint"] in policies]
        matrices.append(Matrix.of(name, results, own))
    return Collection(folder.resolve().name, matrices)
