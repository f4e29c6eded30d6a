"""A study's folder: which jobs make up its matrices, and the receipt that each job leaves."""

from dataclasses import dataclass
from pathlib import Path

from crosslab.learn import files

RESULTS, DIAGNOSES = "results/*-*-*.json", "diagnoses/*.json"
"""Patterns for the files in any run folder."""


@dataclass(frozen=True)
class StudyFolder:
    """It may hold runs of earlier plans too. Only the jobs in `study.json` count."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def run(self, name: str) -> Path:
        return self.path / "runs" / name

    def log(self, job: str) -> Path:
        return self.path / "jobs" / f"{job}.log"

    def receipt(self, job: str) -> Path:
        return self.path / "jobs" / f"{job}.json"

    def outputs(self, job: str) -> list[Path] | None:
        """Return the files that the job made, or None unless it finished and they still exist."""
        made = [self.path / each for each in self._read(job).get("outputs", [])]
        return made if made and all(each.is_file() for each in made) else None

    def succeeded(self, job: str) -> bool:
        return "outputs" in self._read(job)

    def error(self, job: str) -> str | None:
        return self._read(job).get("error")

    def note_success(self, job: str, outputs: list[Path], seconds: float) -> None:
        made = [str(each.relative_to(self.path)) for each in outputs]
        files.write_json(self.receipt(job), {"outputs": made, "seconds": seconds})

    def note_failure(self, job: str, error: str) -> None:
        files.write_json(self.receipt(job), {"error": error})

    def _read(self, job: str) -> files.Document:
        return files.read_json(self.receipt(job)) if self.receipt(job).is_file() else {}
