"""`eval`, `diagnose` and `play`, for a policy in any form, a Python function included."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from crosslab.learn.sources import Source, open_trained
from crosslab.learn.trained import Trained
from crosslab.sim.registry import chosen_engines
from crosslab.study import evaluation
from crosslab.study.targets import Target, parse_targets

type Engines = str | Sequence[str]
type Overrides = Mapping[str, object] | None


def evaluate(
    policy: Source,
    task: str | None = None,
    engines: Engines = "all",
    *,
    split: str = "test",
    episodes: int | None = None,
    overrides: Overrides = None,
    device: str = "cpu",
    workers: int | None = None,
) -> list[evaluation.Cell]:
    """Return a cell for each engine, as `crosslab eval --json` prints them."""
    chosen, trained = chosen_engines(engines), open_trained(policy, task, overrides)
    cells = evaluate_on(
        trained,
        chosen,
        split,
        episodes=episodes,
        overrides=overrides,
        device=device,
        workers=workers,
    )
    return list(cells)


def evaluate_on(
    run: Trained,
    engines: Sequence[str],
    split: str,
    during: Callable[[str], AbstractContextManager[object]] = nullcontext,
    **options: Any,
) -> Iterator[evaluation.Cell]:
    """The run's own engines come first, since the others' paths are compared with theirs."""
    for engine in sorted(engines, key=[*run.engines, *engines].index):
        with during(f"Evaluating on {engine}"):
            cell = evaluation.evaluate(run, engine, split, **options)
        yield cell


def diagnose(
    policy: Source,
    task: str | None = None,
    engines: Engines = "all",
    *,
    split: str = "dev",
    episodes: int | None = None,
    overrides: Overrides = None,
    device: str = "cpu",
    workers: int | None = None,
    starting: Callable[[str], object] = lambda _: None,
) -> dict[str, Any]:
    """Return what `crosslab diagnose --json` prints.

    Home is a training engine, named or not. For a policy from elsewhere it is the first engine
    named, or MuJoCo.
    """
    from crosslab.study.diagnosis import diagnose as diagnosis

    words = [engines] if isinstance(engines, str) else list(engines)
    targets, trained = parse_targets(words, device), open_trained(policy, task, overrides)
    homes = [each for each in targets if each.engine in trained.engines and not each.physics]
    homes += [Target.parse(engine, device) for engine in trained.engines[:1]]
    homes += [Target.parse("mujoco")] if words[0].strip().lower() == "all" else targets
    ordered = list(dict.fromkeys([homes[0], *targets]))
    return diagnosis.diagnose(
        trained, ordered, split, episodes, overrides=overrides, workers=workers, starting=starting
    )


def play(
    policy: Source,
    task: str | None = None,
    engines: Engines | None = None,
    *,
    start: int = 0,
    overrides: Overrides = None,
    overlay: bool = False,
    steer: Sequence[float] | None = None,
    meshes: Path | None = None,
    video: str | PathLike[str] | None = None,
    seconds: float | None = None,
    port: int = 8080,
    serving: Callable[[str], object] = lambda url: print(f"Open {url}. Ctrl-C ends the viewer."),
) -> dict[str, Any]:
    """Serve the viewer until Ctrl-C, or write a video. Return each episode that ended."""
    from crosslab.view.playback import Playback

    chosen = chosen_engines(engines) if engines else None
    trained = open_trained(policy, task, overrides)
    lanes = chosen or trained.engines or ["mujoco"]
    playback = Playback(trained, lanes, start, overrides or {}, meshes)
    if steer is not None:
        playback.steer(tuple(steer))
    if video:
        from crosslab.view.video import record_video

        record_video(playback, Path(video), seconds=seconds, overlay=overlay)
    else:
        from crosslab.view.browser import Browser

        with playback, Browser(playback, port, overlay=overlay) as browser:
            serving(browser.url)
            with suppress(KeyboardInterrupt):
                browser.run()
    return {lane.engine: lane.row for lane in playback.lanes}
