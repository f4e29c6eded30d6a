"""What a study is to train and evaluate, as a TOML file or the command line gives it."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from crosslab import task_files
from crosslab.errors import SEED_LIMIT, UserError, unknown_name
from crosslab.settings import DEFAULT_FORCE_PENALTY, Count

type _SeedCount = Annotated[int, Field(gt=0, le=1000)]
type _SeedList = Annotated[list[Annotated[int, Field(ge=0, lt=SEED_LIMIT)]], Field(min_length=1)]
type _Words = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def _dotted(table: Any) -> Any:
    """TOML reads `ppo.steps = 1` as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}".rstrip("."): each for name, each in inner.items()}
    return flat


type _Settings = Annotated[dict[str, Any], BeforeValidator(_dotted)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @classmethod
    def checked(cls, where: str, table: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            # A misspelt key also makes the right one missing, and is the better thing to name.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            key = str(fault["loc"][0])
            if fault["type"] == "extra_forbidden":
                raise UserError(f"{where}: {unknown_name('key', key, cls.model_fields)}") from None
            if fault["type"] == "missing":
                raise UserError(f"{where} needs the key {key!r}") from None
            reason = fault["msg"].replace("Input", "it", 1)
            raise UserError(f"{where}: {key} cannot be {table[key]!r}: {reason}") from None


class MatrixPlan(_Table):
    task: str
    name: str = ""
    engines: _Words = Field(default=["all"])
    evaluate_on: _Words = Field(default=[])
    """Targets beyond the training engines."""
    conditions: _Words = Field(default=["base"])
    optional_conditions: _Words = Field(default=[])
    seeds: _SeedCount | _SeedList = 2
    steps: Count | None = None
    recipe: str | None = None
    set: _Settings = Field(default={})
    force_penalty: Annotated[float, Field(gt=0, allow_inf_nan=False)] = DEFAULT_FORCE_PENALTY
    split: Literal["test", "dev", "validation", "regression"] = "test"
    episodes: Count | None = None
    evaluate_set: _Settings = Field(default={})
    diagnose: Annotated[int, Field(ge=0)] = 1
    """How many seeds of each cohort."""
    device: Literal["cpu", "cuda"] = "cpu"
    cores: Count = 1
    """For each job."""

    @property
    def title(self) -> str:
        return self.name or self.task.rpartition(":")[2]

    def seen_from(self, folder: Path) -> Self:
        if not task_files.is_reference(self.task):
            return self
        return self.model_copy(update={"task": task_files.resolve(self.task, folder)})

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else dict.fromkeys(self.seeds))


class Plan(_Table):
    name: str
    parity: bool = False
    matrix: Annotated[list[MatrixPlan], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path, **changes: object) -> Plan:
        """A matrix's key at the top of the file is its default in every matrix.

        `changes` overrule both.
        """
        if not path.is_file():
            raise UserError(f"there is no plan at {path}")
        try:
            top = tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{path} is not TOML in UTF-8: {error}") from None
        for key in top.keys() - (known := {*cls.model_fields, *MatrixPlan.model_fields}):
            raise UserError(f"{path}: {unknown_name('key', key, known)}")
        tables = top.get("matrix", [{}])
        if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
            raise UserError(f"{path}: write each matrix under [[matrix]], with two brackets")
        shared = {key: top.pop(key) for key in top.keys() - cls.model_fields.keys()}
        matrices = [
            MatrixPlan.checked(f"{path}, matrix {number}", _merged(shared, table) | changes)
            for number, table in enumerate(tables, 1)
        ]
        matrices = [each.seen_from(path.parent) for each in matrices]
        for title, count in Counter(each.title for each in matrices).items():
            if count > 1:
                raise UserError(f"{path} has {count} matrices called {title!r}; give each a name")
        return cls.checked(str(path), {"name": path.stem} | top | {"matrix": matrices})


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A matrix's settings come on top of the shared ones, and do not drop them."""
    both = [key for key in own if isinstance(own[key], dict) and isinstance(shared.get(key), dict)]
    return shared | own | {key: _dotted(shared[key]) | _dotted(own[key]) for key in both}
