import gc
import os
from pathlib import Path

import pytest

from crosslab import plugins
from crosslab.cli.main import main
from crosslab.sim import registry
from crosslab_adapters.isaaclab import environment

REFERENCES = Path(__file__).parents[2] / "shared"
ISAAC_LAB = [name for name in plugins.names("engine") if name.startswith("isaaclab")]


def pytest_addoption(parser):
    parser.addoption("--isaaclab", action="store_true", help="test Isaac Lab, and nothing else")
    parser.addoption("--slow", action="store_true", help="also run installs and full trainings")


def pytest_configure(config):
    if not config.getoption("--isaaclab"):
        os.environ[environment.VARIABLE] = os.devnull  # or `all` would depend on the machine
    elif not registry.installed_version("isaaclab"):
        raise pytest.UsageError("Isaac Lab is not installed; run scripts/isaaclab.sh")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if engine in ISAAC_LAB:
            fits = config.getoption("--isaaclab") and registry.installed_version(engine)
        else:
            fits = bool(item.get_closest_marker("isaaclab")) == config.getoption("--isaaclab")
        return fits and (config.getoption("--slow") or "slow" not in item.keywords)

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(scope="session", params=plugins.names("engine"))
def engine(request):
    if not registry.installed_version(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def on_engines(*quick):
    """Run a test on these engines, and with --slow on all. Workers are slow to start on some."""
    cases = [
        pytest.param(name, marks=[] if name in quick else pytest.mark.slow)
        for name in plugins.names("engine")
    ]
    return pytest.mark.parametrize("engine", cases, indirect=True)


@pytest.fixture(scope="session")
def reference_file():
    def find(name):
        if not (REFERENCES / name).is_file():
            pytest.skip(f"the vendor-derived {name} is not distributed with crosslab")
        return REFERENCES / name

    return find


@pytest.fixture(scope="session")
def reference_scene(reference_file):
    return lambda name: str(reference_file(f"engines/scenes/{name}"))


@pytest.fixture(scope="session")
def short_run(tmp_path_factory):
    """A real training that is just long enough to learn insertion's basics. Copy it to edit it."""
    from crosslab.learn.training import train

    folder = tmp_path_factory.mktemp("runs") / "insertion [é] run"
    return train("insertion", "mujoco", overrides={"ppo.steps": 24_576}, out=folder).run


@pytest.fixture(name="crosslab")
def command_line(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(words, *paths):
        capfd.readouterr()
        return main([*words.split(), *map(str, paths)]), *capfd.readouterr()

    return call


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def end_isaac_lab_processes(request):
    """A simulation that a test leaves open holds half a gigabyte until it is collected."""
    yield
    if request.config.getoption("--isaaclab"):
        gc.collect()
