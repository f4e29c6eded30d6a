"""One training in several processes, started as `torchrun` starts them."""

import os
import socket
import subprocess
import sys

import pytest
import torch
from torch.distributed import TCPStore

from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.learn.run import Run
from crosslab.learn.training import resume

TRAIN = "train --task reach --engine mujoco --no-eval --num-envs 4 --set time_limit=0.1 "
TRAIN += "ppo.rollout_steps=4 ppo.hidden=8 ppo.schedule=halve_or_double"
EACH_RANK = """
import sys, torch
from crosslab.cli.main import main
from crosslab.learn.learner import Learner

def snapshot(self, original=Learner.snapshot):
    torch.save(self._algorithm.save(), f"rank{self._ranks.own}.pt")
    return original(self)

Learner.snapshot = snapshot
sys.exit(main(sys.argv[1:]))
"""


def in_two_ranks(folder, words):
    """`torchrun`'s own store would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-c", EACH_RANK, *words.split()]
    ranks = [
        subprocess.Popen(command, cwd=folder, env=os.environ | shared | {"RANK": each})
        for each in "01"
    ]
    try:
        return [each.wait(120) for each in ranks]
    finally:
        del store
        for each in ranks:
            each.kill()


def test_ranks_share_the_envs_keep_one_policy_and_resume_exactly(tmp_path):
    assert in_two_ranks(tmp_path, f"{TRAIN} --steps 128 --out whole") == [0, 0]
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    for part in "actor_state_dict", "critic_state_dict":
        torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)
    assert first["actor_state_dict"]["obs_normalizer.count"] >= 128

    whole = Run.open(tmp_path / "whole")
    own, other = (
        each["env"]["sim"]["qpos"]
        for each in files.read_checkpoint(whole.last_checkpoint)["learner"]["ranks"]
    )
    assert len(own) == len(other) == 2 and not torch.equal(own, other)

    assert in_two_ranks(tmp_path, f"{TRAIN} --steps 64 --out parts") == [0, 0]
    assert in_two_ranks(tmp_path, "train --resume parts --steps 128 --no-eval") == [0, 0]
    torch.testing.assert_close(
        torch.load(tmp_path / "rank0.pt")["actor_state_dict"],
        first["actor_state_dict"],
        rtol=0,
        atol=0,
    )
    with pytest.raises(UserError, match="started with 2 training processes, not 1"):
        resume(whole.folder)
