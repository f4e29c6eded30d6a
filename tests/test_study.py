"""Whole studies through the command line, on local processes and on a Dask cluster."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import crosslab
from crosslab.cli.main import main
from crosslab.learn import files

TASK = """
from crosslab_tasks.panda.reach import Reach

class Own(Reach):
    def rewards(self):
        return {name: 1.0 * term for name, term in super().rewards().items()}
"""
ENGINE = """
import os
from dataclasses import replace
from crosslab_adapters.mujoco import ADAPTER

def crash(*arguments):
    os.kill(os.getpid(), 11)

BROKEN = replace(ADAPTER, engine="own_engine:crash")
"""
ENTRY_POINTS = (
    "[crosslab.tasks]\nown = own_task:Own\n[crosslab.engines]\nbroken = own_engine:BROKEN"
)
TINY = "--task own --split dev --episodes 3 --diagnose 0 --out out --json --set time_limit=0.1 "
TINY += "ppo.num_envs=4 ppo.rollout_steps=4 ppo.hidden=8"


class Lab:
    """A folder with a user's own task and engine installed in it."""

    def __init__(self, folder, stack):
        self.folder, self.jobs, self._stack = folder, folder / "out/jobs", stack
        (about := folder / "own-1.dist-info").mkdir()
        (about / "METADATA").write_text("Name: own\nVersion: 1\n")
        (about / "entry_points.txt").write_text(ENTRY_POINTS)
        (folder / "own_task.py").write_text(TASK)
        (folder / "own_engine.py").write_text(ENGINE)

    def start(self, words, **options):
        environment = os.environ | {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}
        process = subprocess.Popen(
            [sys.executable, "-m", *words.split()],
            cwd=self.folder,
            env=environment,
            text=True,
            **options,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def matrix(self, words):
        return self.start(
            f"crosslab matrix {TINY} {words}", stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def finish(self, process):
        out, err = process.communicate(timeout=300)
        return process.returncode, json.loads(out or "null"), err

    def receipts(self):
        return {path.name: path.stat().st_mtime_ns for path in self.jobs.glob("*.json")}

    def processes(self):
        """The jobs and their engines' workers, all of which write to a job's log."""
        found = []
        for link in Path("/proc").glob("[0-9]*/fd/2"):
            with suppress(OSError):
                found += [link.parents[1]] * (link.readlink().parent == self.jobs)
        return found


@pytest.fixture
def lab(tmp_path):
    (folder := tmp_path / "é lab").mkdir()
    with ExitStack() as stack:
        yield Lab(folder, stack)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_a_killed_study_goes_on_without_repeating_work_and_an_edited_reward_is_retrained(lab):
    words = "--engines mujoco --seeds 2 --steps 960 --jobs 1"
    study = lab.matrix(words)
    (last,) = until(lambda: list(lab.folder.glob("out/runs/*seed1*/checkpoints/last.pt")))
    study.kill()
    until(lambda: not lab.processes(), 10)
    done, cut_at = lab.receipts(), 16 * files.read_checkpoint(last)["iteration"]
    assert len(done) == 1 and 0 < cut_at < 960

    status, cells, _ = lab.finish(lab.matrix(words.replace("--jobs 1", "")))
    assert status == 0 and done.items() < lab.receipts().items()
    assert f"Training from {cut_at} to 960" in next(lab.jobs.glob("train*seed1*.log")).read_text()
    assert [(c["train_engines"], c["engine"], c["episodes"]) for c in cells] == [
        (["mujoco"], "mujoco", 6)
    ]
    curve = files.read_json(last.parents[1] / "curve.json")["validations"]
    assert [point["steps"] for point in curve] == [*range(128, 960, 128), 960]
    assert sorted(seconds := [point["seconds"] for point in curve]) == seconds

    done, task = lab.receipts(), lab.folder / "own_task.py"
    shutil.rmtree(last.parent)  # nothing that is left to do needs it
    task.write_text(TASK + "# A comment changes nothing.")
    assert lab.finish(lab.matrix(words))[:2] == (0, cells) and lab.receipts() == done
    task.write_text(TASK.replace("1.0", "2.0"))
    status, (edited,), _ = lab.finish(lab.matrix("--engines mujoco --seeds 1 --steps 960"))
    assert status == 0 and edited["recipe"] != cells[0]["recipe"] and len(lab.receipts()) == 6
    assert set(crosslab.load_results(lab.folder / "out")["recipe"]) == {edited["recipe"]}


def test_a_crashing_engine_fails_its_own_jobs_and_no_others(lab):
    status, cells, err = lab.finish(lab.matrix("--engines broken,mujoco --seeds 1 --steps 16"))
    assert status == 1 and [(c["trained"], c["target"]) for c in cells] == [("mujoco", "mujoco")]
    assert "Jobs that failed: 2" in err and "killed by SIGSEGV" in err and "Traceback" not in err
    page = (lab.folder / "out/report/index.html").read_text()
    assert "Jobs without a result: 4" in page and "killed by SIGSEGV" in page


def test_a_cluster_finishes_the_study_although_a_worker_is_killed(lab, capfd):
    distributed = pytest.importorskip("distributed")
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    lab.start(f"dask scheduler --port 0 --scheduler-file scheduler.json {local}")
    about = lab.folder / "scheduler.json"
    address = json.loads(until(lambda: about.exists() and about.read_text()))["address"]
    words = f"dask worker {address} --no-nanny --nthreads 1 --resources CPU=1 {local}"
    workers = {each.pid: each for each in (lab.start(words), lab.start(words))}
    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=60)

    out = ["--out", str(lab.folder / "other")]
    assert (
        main(["matrix", "--engines", "mujoco", "--cores", "2", "--scheduler", address, *out]) == 2
    )
    assert '--resources "CPU=2"' in capfd.readouterr().err

    study = lab.matrix(f"--engines mujoco --seeds 2 --steps 960 --scheduler {address}")
    until(lambda: len(list(lab.folder.glob("out/runs/*/checkpoints/last.pt"))) == 2)
    parents = {
        int((each / "stat").read_text().rpartition(")")[2].split()[1]) for each in lab.processes()
    }
    workers[min(parents & workers.keys())].kill()
    status, cells, err = lab.finish(study)
    assert (status, cells[0]["seeds"]) == (0, [0, 1]), err
    starts = [log.read_text().count("Training from") for log in lab.jobs.glob("train*.log")]
    assert sorted(starts) == [1, 2] and not lab.processes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("matrix --task insertoin", "did you mean 'insertion'"),
        ("matrix --engines mujoco --episodes 201", "200 starts"),
        ("matrix --engines mujoco --split tset", "split cannot be 'tset'"),
        ("matrix --engines mujoco --set ppo.num_envs=999999999", "of memory"),
        ("matrix --jobs 1 --scheduler x", "not allowed with"),
        ("study nowhere.toml", "no plan at"),
        ("report nowhere", "not a folder"),
        ("report .", "holds no results"),
        ("diagnose kangaroo --engines physx@rigid_solver=x", "rigid_solver cannot be"),
        ("diagnose kangaroo --engines mujoco --set action_clip=1", "another contract"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(words, message, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_default_matrix_has_a_diagonal_of_80_percent(capfd, tmp_path):
    assert main(["matrix", "--split", "dev", "--out", str(tmp_path), "--json"]) == 0
    cells = json.loads(capfd.readouterr().out)
    assert len(cells) == 16 and {cell["episodes"] for cell in cells} == {100}
    assert min(cell["success"] for cell in cells if not cell["held_out"]) >= 0.8
