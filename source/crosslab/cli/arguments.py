"""The command line's grammar."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from crosslab.errors import UserError
from crosslab.settings import DEFAULT_FORCE_PENALTY

_DEVICE_HELP = "cpu (default), cuda or cuda:N"
_RUN_HELP = "a run folder, an ONNX file, or `kangaroo` for the shipped one"
_RECIPE_HELP = "a named set of settings; see `crosslab list TASK`"
_PROFILE_HELP = "standard or audit; default: the run's own"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def make_parser() -> ArgumentParser:
    parser = _Parser(
        prog="crosslab",
        description="Train a robot policy in one physics engine and measure it in the others.",
    )
    parser.add_argument("--version", action="version", version=version("crosslab"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print only JSON on standard output")
        return added

    train = command("train", "Train a policy with PPO, then evaluate it on each installed engine.")
    train.add_argument("--task", help="one of `crosslab list`, or your own as FILE.py:NAME")
    train.add_argument(
        "--engine", "--engines", nargs="+", metavar="A,B", help="one engine, or several at once"
    )
    train.add_argument("--dr", action="store_const", const=True, help="randomize the physics")
    train.add_argument(
        "--force-penalty",
        nargs="?",
        const=DEFAULT_FORCE_PENALTY,
        type=_number,
        metavar="WEIGHT",
        help=f"penalize contact force; the weight is {DEFAULT_FORCE_PENALTY:g} unless given",
    )
    train.add_argument("--recipe", help=_RECIPE_HELP)
    train.add_argument("--steps", type=_at_least(1), help="the budget, in transitions")
    train.add_argument("--seed", type=_at_least(0), help="default: 0")
    train.add_argument("--num-envs", type=_at_least(1), help="worlds stepped at once")
    train.add_argument("--out", metavar="DIR", help="the run folder; default: a new one in runs/")
    train.add_argument("--resume", metavar="DIR", help="finish this run; --steps can extend it")
    train.add_argument("--no-eval", action="store_true", help="skip the final evaluation")
    train.add_argument("--wandb", metavar="PROJECT", help="also log to Weights & Biases")
    _add_simulation_options(train)

    evaluate = command("eval", "Evaluate runs on frozen starts.")
    evaluate.add_argument("runs", nargs="+", metavar="RUN", help=_RUN_HELP)
    _add_engines_option(evaluate)
    evaluate.add_argument("--episodes", type=_at_least(1), help="default: the whole split")
    _add_split_option(evaluate, "test")
    evaluate.add_argument("--profile", help=_PROFILE_HELP)
    _add_simulation_options(evaluate)

    matrix = command("matrix", "Train what is missing, evaluate it everywhere and write a report.")
    matrix.add_argument("--task", default="insertion", help="default: insertion")
    _add_engines_option(matrix)
    matrix.add_argument(
        "--evaluate-on", nargs="+", metavar="A,B", help="more, such as physx@friction_scale=0.5"
    )
    matrix.add_argument(
        "--conditions",
        nargs="+",
        metavar="A,B",
        help="base (default), dr, penalty, leave-one-out, leave-solver-out, mixed; join with +",
    )
    matrix.add_argument("--seeds", type=_at_least(1), default=2, help="how many; default: 2")
    matrix.add_argument("--steps", type=_at_least(1), help="each training's budget, in transitions")
    matrix.add_argument("--recipe", help=_RECIPE_HELP)
    matrix.add_argument("--episodes", type=_at_least(1), help="starts in each cell; default: 50")
    _add_split_option(matrix, "test")
    matrix.add_argument(
        "--diagnose", type=_at_least(0), metavar="N", help="seeds to diagnose; default: 1"
    )
    _add_set_option(matrix)
    _add_study_options(matrix, "runs/matrix-TASK")

    study = command("study", "Do the jobs of a plan that are not done yet, and write a report.")
    study.add_argument("plan", type=Path, metavar="PLAN", help="a TOML file; see plans/")
    study.add_argument("--optional", action="store_true", help="add its optional conditions")
    _add_study_options(study, "runs/PLAN")

    diagnose = command("diagnose", "Find why a policy does worse in other engines.")
    diagnose.add_argument("run", metavar="RUN", help=_RUN_HELP)
    _add_engines_option(diagnose)
    diagnose.add_argument("--episodes", type=_at_least(1), help="default: 24")
    _add_split_option(diagnose, "dev")
    _add_simulation_options(diagnose, devices="cpu (default) or cuda")

    report = command("report", "Write a static site, figures and tables from stored results.")
    report.add_argument("--out", type=Path, metavar="DIR", help="default: DIR/report")
    pack = command("pack", "Keep a report's results, figures and checkpoint hashes, to publish.")
    pack.add_argument("--out", type=Path, required=True, metavar="DIR", help="where they go")
    for reading in report, pack:
        reading.add_argument(
            "folder", type=Path, metavar="DIR", help="a study, a run or a folder of runs"
        )

    play = command("play", "Watch a policy play the same start in one engine or several.")
    play.add_argument("run", metavar="RUN", help=_RUN_HELP)
    play.add_argument(
        "--engines", "--engine", nargs="+", metavar="A,B", help="or `all`; default: the run's own"
    )
    play.add_argument("--start", type=_at_least(0), default=0, help="which dev start; default: 0")
    play.add_argument("--overlay", action="store_true", help="in one place, not side by side")
    play.add_argument(
        "--steer", nargs="+", type=_number, metavar="X", help="a value for each of the sliders"
    )
    play.add_argument("--port", type=_port, default=8080, help="default: 8080, or the next free")
    play.add_argument("--video", metavar="FILE", help="write an .mp4 or .webm file instead")
    play.add_argument("--seconds", type=_duration, help="of video, at most; default: the episode")
    play.add_argument("--profile", help=_PROFILE_HELP)

    export = command("export", "Write a run's best policy as one ONNX file.")
    export.add_argument("run", metavar="RUN", help="a run folder")
    export.add_argument("--out", metavar="FILE", help="default: RUN/policy-STEPS.onnx")

    usd = command("usd", "Write a task's scene, or a model, as USD for Isaac Lab.")
    usd.add_argument("source", metavar="TASK", help="a task, or an MJCF or URDF file")
    usd.add_argument("--out", type=Path, metavar="FILE", help="default: TASK.usda")
    usd.add_argument("--variant", type=_at_least(0), default=0, help="of the geometry; default: 0")
    usd.add_argument("--profile", help="standard (default) or audit")

    for drawing in play, usd:
        drawing.add_argument(
            "--meshes", type=Path, metavar="MODEL", help="draw the robot with this MJCF's meshes"
        )
        _add_set_option(drawing)

    for taking_a_policy in evaluate, diagnose, play, export:
        taking_a_policy.add_argument(
            "--task", help="of a policy trained elsewhere, or where a run's task file is now"
        )

    parity = command("parity", "Check that the engines simulate the same scene.")
    parity.add_argument(
        "model", nargs="?", metavar="MODEL", help="an MJCF or URDF file; default: built-in checks"
    )
    _add_engines_option(parity)
    parity.add_argument("--seconds", type=_duration, help="how long to drive MODEL; default: 1")
    parity.add_argument("--device", help=_DEVICE_HELP)

    bench = command("bench", "Time stepping, training, evaluation, diagnosis and reports.")
    bench.add_argument(
        "--tasks", "--task", nargs="+", default=["all"], metavar="A,B", help="default: all"
    )
    _add_engines_option(bench)
    bench.add_argument(
        "--num-envs", nargs="+", default=["1,64,1024"], metavar="N,M", help="default: 1,64,1024"
    )
    bench.add_argument(
        "--parts",
        nargs="+",
        default=["steps,training,commands"],
        metavar="A,B",
        help="steps, training or commands; default: all three",
    )
    bench.add_argument(
        "--seconds", type=_duration, default=3.0, help="the least for each figure; default: 3"
    )
    _add_simulation_options(bench)

    listing = command("list", "List the tasks and engines, or one task's settings.")
    listing.add_argument("task", nargs="?", metavar="TASK")
    command("doctor", "Check that each installed engine works on this machine.")
    return parser


def overrides_of(options: Namespace, **flags: object) -> dict[str, object]:
    """Return the `--set` pairs, with those of `flags` (by setting key) that were given."""
    merged: dict[str, object] = {}
    given = [(key, value) for key, value in flags.items() if value is not None]
    for key, value in [*(options.set or []), *given]:
        if str(merged.setdefault(key, value)) != str(value):
            raise UserError(f"{key} is given twice, as {merged[key]} and as {value}")
    return merged


def _add_engines_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--engines", "--engine", nargs="+", default=["all"], metavar="A,B", help="default: all"
    )


def _add_split_option(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--split", default=default, help=f"test, dev, validation or regression; default: {default}"
    )


def _add_study_options(parser: ArgumentParser, folder: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"default: {folder}")
    parser.add_argument("--dry-run", action="store_true", help="only count the jobs and their cost")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="for engines that can use it")
    parser.add_argument("--cores", type=_at_least(1), help="for each job")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=_at_least(1), help="the most at once on this machine")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask cluster")


def _add_set_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        type=_assignment,
        metavar="KEY=VALUE",
        help="change settings; see `crosslab list TASK`",
    )


def _add_simulation_options(parser: ArgumentParser, devices: str = _DEVICE_HELP) -> None:
    _add_set_option(parser)
    parser.add_argument("--device", help=devices)
    parser.add_argument(
        "--workers", type=_at_least(1), help="physics processes; default: one per core"
    )


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number")


def _duration(text: str) -> float:
    with suppress(ArgumentTypeError):
        if _number(text) > 0:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _port(text: str) -> int:
    if (port := _at_least(1)(text)) > 65535:
        raise ArgumentTypeError(f"it must be at most 65535, not {port}")
    return port


def _at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise ArgumentTypeError(f"{text!r} is not a whole number") from None
        if value < minimum:
            raise ArgumentTypeError(f"it must be at least {minimum}, not {value}")
        return value

    return whole_number
