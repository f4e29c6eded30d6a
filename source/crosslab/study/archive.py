"""All that a report's tables need, in one small file that can go in a repository."""

import io
import lzma
import tarfile
from pathlib import Path

from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.study.folder import DIAGNOSES, RESULTS, StudyFolder

NAME = "results.tar.xz"


def pack(folder: Path) -> bytes:
    """The same results give the same bytes. Nothing of the user or the machine is added."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:xz", preset=9) as archive:
        for path in _needed(folder):
            entry, text = tarfile.TarInfo(str(path.relative_to(folder))), path.read_bytes()
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    return content.getvalue()


def unpack(file: Path, folder: Path) -> None:
    try:
        with tarfile.open(file, "r:xz") as archive:
            archive.extractall(folder, [each for each in archive if each.isfile()], filter="data")
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise files.Damaged(f"{file} is damaged: {error}") from None


def _needed(folder: Path) -> list[Path]:
    """Of a study, only what its last plan names."""
    study = StudyFolder(folder)
    if study.manifest.is_file():
        jobs = files.read_json(study.manifest)["jobs"]
        made = [path for job in jobs for path in study.outputs(job) or []]
        found = [study.manifest, *map(study.receipt, filter(study.succeeded, jobs)), *made]
    else:
        found = [*folder.rglob(RESULTS), *folder.rglob(DIAGNOSES)]
    found += [path.parents[1] / "curve.json" for path in found if path.parent.name == "results"]
    if not (kept := sorted({each for each in found if each.suffix == ".json" and each.is_file()})):
        raise UserError(f"{folder} is packed already")
    return kept
