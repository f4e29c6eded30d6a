"""Each shortcut gives what the long way gives. Nothing here is timed."""

import json
from contextlib import ExitStack

import mujoco
import numpy as np
import pytest
import torch
import warp as wp
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import crosslab
from conftest import on_engines
from crosslab import plugins
from crosslab.bench.workload import Workload
from crosslab.cli.main import main
from crosslab.learn.activation import Elu
from crosslab.learn.actor import Actor
from crosslab.learn.networks import as_batch, make_networks
from crosslab.sim import registry
from crosslab.sim.portable.culling import Culling, Socket
from crosslab_tasks.panda.socket import insertion_spec


def rough_insertions(engine):
    noise, peaks = torch.Generator().manual_seed(0), []
    with crosslab.make("insertion", engine, 8, workers=1) as env:
        for step in range(90):
            shaking = 0.6 * (step > 35) * torch.randn(8, 6, generator=noise)
            env.step(env.task.scripted_action().clamp(-1, 1) + shaking)
            peaks.append(env.sim.peak_wrench("hand")[:, 0, 0])
        return torch.stack(peaks), env.sim.qpos


@pytest.mark.parametrize(
    "engine", ["mujoco", pytest.param("newton", marks=pytest.mark.slow)], indirect=True
)
def test_leaving_out_clear_facets_changes_no_bit(engine, monkeypatch):
    culled = rough_insertions(engine)
    monkeypatch.setattr(Socket, "find", lambda variants: None)
    plain = rough_insertions(engine)
    assert (plain[0] > 1).sum() > 30
    assert torch.equal(culled[0], plain[0]) and torch.equal(culled[1], plain[1])


@pytest.mark.parametrize("margin", [0, 2e-4])
def test_a_hull_that_mujoco_touches_is_never_called_clear(margin):
    spec = insertion_spec(1e-4)
    spec.delete(spec.geom("rod"))
    peg = spec.worldbody.add_body(name="peg")
    peg.add_freejoint()
    shape = {"size": [0.008, 0.04, 0], "pos": [0, 0, 0.04], "margin": margin}
    peg.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, **shape)
    random, count = np.random.default_rng(0), 2000
    spread = 10 ** random.uniform(-2.5, 0, (count, 1))  # from a near miss to lying across the rim
    place = spread * random.normal(0, 0.01, (count, 3)) + spec.body("socket").pos
    place[:, 2] += random.uniform(-0.025, 0.003, count)
    turn = np.hstack([np.ones((count, 1)), spread**2 * random.normal(size=(count, 3))])
    with crosslab.Simulation(spec, num_worlds=count, workers=1) as sim:
        sim.set_state(np.hstack([np.zeros((count, 7)), place, turn]))
        model, data, socket = sim.model, mujoco.MjData(sim.model), Socket.find([sim.model])
        near = wp.ones((count, model.ngeom), int, "cpu")
        Culling(socket, model, np.arange(count), sim._buffers.map(wp.from_torch), near).update()
        touching = np.zeros((count, model.ngeom), bool)
        for world, data.qpos in enumerate(sim.qpos.numpy()):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            touching[world, data.contact.geom.ravel()] = True
    near, touching = near.numpy()[:, socket.hulls] == 1, touching[:, socket.hulls]
    assert touching.sum() > 10_000 and near[touching].all()
    assert (~near[~touching]).mean() > 0.8


def test_nothing_is_left_out_if_a_variants_peg_has_another_form():
    round_peg, square_peg = insertion_spec(1e-4), insertion_spec(1e-4)
    square_peg.geom("rod").type, square_peg.geom("rod").size = (
        mujoco.mjtGeom.mjGEOM_BOX,
        [0.005] * 3,
    )
    assert Socket.find([round_peg.compile()])
    assert Socket.find([round_peg.compile(), square_peg.compile()]) is None


def test_the_fast_elu_is_torchs():
    inputs = torch.linspace(-20, 20, 4001, requires_grad=True)
    ours, torchs = Elu()(inputs), torch.nn.functional.elu(inputs)
    assert torch.allclose(ours, torchs, atol=1e-7, rtol=0)
    slopes = [torch.autograd.grad(each.sum(), inputs)[0] for each in (ours, torchs)]
    assert torch.allclose(*slopes, atol=1e-7, rtol=0)


@pytest.mark.parametrize(("activation", "normalize"), [("elu", True), ("tanh", False)])
def test_an_actor_made_from_weights_acts_as_rsl_rls(activation, normalize):
    settings = {"ppo.activation": activation, "ppo.normalize_observations": normalize}
    with crosslab.make("reach", num_envs=4, overrides=settings) as env:
        model, observations = make_networks(env, seed=0)[0], env.observe()
    model.update_normalization(as_batch(observations))
    actions = Actor.of(model.state_dict(), activation)(observations)
    assert torch.allclose(actions, model(as_batch(observations)), atol=1e-7)


class SyncingOperators(TorchDispatchMode):
    """Lists what would wait for a GPU: reads, shapes that depend on values, and uploads."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if name.startswith("index") and isinstance(args[1], list | tuple):
            syncs = any(each is not None and each.dtype == torch.bool for each in args[1])
        elif name == "lift_fresh":
            syncs = args[0].dim() > 0
        else:
            tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            syncs = name == "_linalg_check_errors" or bool(tags & set(operator.tags))
        self.found += [name] * syncs
        return operator(*args, **kwargs or {})


class Downloads(TorchFunctionMode):
    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.found += [function.__name__] * (function.__name__ in ("tolist", "numpy", "cpu"))
        return function(*args, **kwargs or {})


def host_syncs(work):
    found = []
    with ExitStack() as stack:
        stack.enter_context(SyncingOperators(found)), stack.enter_context(Downloads(found))
        work()
    return found


def test_the_watch_for_host_syncs_sees_each_kind():
    values = torch.ones(3)
    kinds = [values.tolist, values.nonzero, lambda: bool(values.any()), lambda: values[values > 0]]
    kinds += [lambda: values.new_tensor([1, 2]), lambda: values[[0, 1]]]
    assert all(map(host_syncs, kinds)) and not host_syncs(values.sum)


@pytest.mark.parametrize("name", plugins.names("task"))
def test_a_step_as_a_gpu_takes_it_makes_no_host_sync(name):
    conditions = {} if name == "kangaroo" else {"dr.enabled": True}
    conditions |= {} if name in ("kangaroo", "reach") else {"force_penalty": 1}
    with crosslab.make(name, num_envs=4, overrides={"time_limit": 0.04} | conditions) as env:
        env.sim.may_look, action = False, torch.zeros(4, env.num_actions)
        env.step(action)
        assert host_syncs(lambda: [env.step(action) for _ in range(3)]) == []
        assert (env.task.episode_steps == 0).all()


@pytest.mark.skipif(not registry.installed_version("newton"), reason="newton is not installed")
def test_newtons_physics_for_a_whole_step_is_one_graph_and_no_read(monkeypatch):
    with crosslab.make("insertion", "newton", 2) as env:
        calls, before, (stepper,) = [], env.sim.qpos, env.sim._runner._steppers
        assert stepper._step.func is wp.capture_launch
        for name in "launch", "copy", "synchronize", "synchronize_device":
            monkeypatch.setattr(wp, name, lambda *_, name=name, **__: calls.append(name))
        monkeypatch.setattr(wp.array, "numpy", lambda _: calls.append("numpy"))
        env.sim.step([0.57, 0, 0.2, 0, 1, 0, 0])
        assert calls == [] and not torch.equal(env.sim.qpos, before)


@on_engines("mujoco", "physx")
def test_a_bare_step_leaves_the_state_as_it_was(engine):
    with crosslab.make("reach", engine, 4, workers=1) as env:
        ends = []
        for interrupted in False, True:
            env.reset(seed=0)
            for _ in range(5):
                env.step(torch.ones(4, env.num_actions))
                if interrupted:
                    env.sim.step_bare()
            ends.append(env.sim.qpos)
    assert torch.allclose(*ends, atol=1e-5)


def test_the_benchmarks_worlds_are_at_all_stages_of_their_episodes():
    with crosslab.make("insertion", num_envs=64, workers=1) as env:
        Workload(env, scripted=True).stagger()
        depth = -env.observe()["policy"][:, env.obs_layout["policy"]["tip_from_socket_mm"]][:, 2]
    assert (depth > 5).sum() > 8 and (depth < 0).sum() > 8


def test_bench_gives_each_figure_as_json(capfd):
    words = "bench --task push --engine MuJoCo --num-envs 4 --parts steps,training --seconds 0.05"
    assert main([*words.split(), "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    (case,) = printed["cases"]
    assert (case["task"], case["engine"], case["num_envs"]) == ("push", "mujoco", 4)
    assert case["share_of_bare"] == case["step_rate"] / case["bare_rate"]
    assert min(case[key] for key in ("startup_seconds", "training_rate", "contact_share")) > 0
    assert 0.1 < case["step_memory_gb"] <= case["training_memory_gb"]
    assert printed["hardware"]["cores"] >= 1


@pytest.mark.slow
def test_bench_times_whole_commands(capfd):
    words = "bench --task reach --engine mujoco --parts commands --set ppo.steps=1024 --json"
    assert main(words.split()) == 0
    commands = [
        each["command"].split()[1] for each in json.loads(capfd.readouterr().out)["commands"]
    ]
    assert commands == ["--help", "train", "eval", "diagnose", "report"]
