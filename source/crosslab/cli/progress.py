"""Shows a training's progress, and turns Ctrl-C or SIGTERM into a checkpoint and a stop."""

import signal
import time
from contextlib import ExitStack
from types import FrameType
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from crosslab.cli.output import console
from crosslab.learn.run import Run
from crosslab.learn.training import Status
from crosslab.settings import flatten

_TIMED_ITERATIONS = 3


class TrainingProgress:
    def __init__(self, *, suggest_recipe: bool, quiet: bool) -> None:
        self._suggest_recipe, self._iterations = suggest_recipe, 0
        self.run: Run | None = None
        self.stop_signal: int | None = None
        self._cleanup = ExitStack()
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.completed:,.0f}/{task.total:,.0f}"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=console(stderr=True),
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._bar.console.quiet = quiet
        self._line = self._bar.add_task("", total=0, start=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def __call__(self, status: Status) -> bool:
        if self.run is None:
            self._start(status)
        self._estimate(status)
        metrics = status.metrics
        self._bar.update(self._line, completed=status.steps, total=status.total_steps)
        if "episode/success" in metrics:
            rate, success = metrics["time/steps_per_second"], metrics["episode/success"]
            text = f"{rate:,.0f} steps/s, exploring {success:.0%}"
            self._bar.update(self._line, description=text)
        if "validation/success" in metrics:
            others = "".join(
                f", {name.removeprefix('validation/').replace('_', ' ')} {value:.2g}"
                for name, value in metrics.items()
                if name.startswith("validation/") and name != "validation/success"
            )
            others += "".join(
                f", {engine} {metrics[name]:.0%}"
                for engine in status.run.engines
                if (name := f"{engine}/validation/success") in metrics
            )
            success = metrics["validation/success"]
            self._say(f"{status.steps:>9,} steps: validation {success:.0%}{others}")
        return self.stop_signal is not None

    def _start(self, status: Status) -> None:
        self.run = run = status.run
        self._say(
            f"Training {run.record['contract']['name']} in {', '.join(run.engines)}, "
            f"seed {run.record['seed']}: {status.total_steps - status.steps:,} steps "
            f"with {run.record['config']['ppo.num_envs']} envs, into {run.folder}"
        )
        self._explain_cpu_defaults(run)
        self._bar.reset(self._line, completed=status.steps, total=status.total_steps)
        self._cleanup.enter_context(self._bar)
        for number in signal.SIGINT, signal.SIGTERM:
            self._cleanup.callback(signal.signal, number, signal.signal(number, self._request_stop))

    def _explain_cpu_defaults(self, run: Run) -> None:
        task, config = run.task(), run.record["config"]
        if run.record["device"] != "cpu" or not self._suggest_recipe:
            return
        cores, defaults = run.record["hardware"]["cores"], flatten(task.defaults)
        chosen = [
            f"{key}={value} (on a GPU {defaults[key]})"
            for key, value in task.cpu_settings(cores).items()
            if config[key] == value != defaults[key]
        ]
        if chosen:
            self._say(f"Chosen for {cores} CPU cores: {', '.join(chosen)}")
        if "quick" in task.recipes:
            self._say("The default settings need a GPU's budget. On a CPU, add: --recipe quick")

    def _estimate(self, status: Status) -> None:
        """Say once how long the rest will take. The first iteration is slow, and does not count."""
        if self._iterations == 1:
            self._timed_from = time.perf_counter(), status.steps
        if self._iterations == 1 + _TIMED_ITERATIONS:
            began, steps = self._timed_from
            rate = (status.steps - steps) / (time.perf_counter() - began)
            hours, minutes = divmod(round((status.total_steps - status.steps) / rate / 60), 60)
            if hours or minutes:
                duration = f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
                self._say(f"At {rate:,.0f} steps/s, this will take about {duration}")
        self._iterations += 1

    def _request_stop(self, number: int, _: FrameType | None) -> None:
        if self.stop_signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.stop_signal = number

    def _say(self, text: str) -> None:
        self._bar.console.print(text, soft_wrap=True)
