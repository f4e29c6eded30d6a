"""Properties of the CUDA paths that a CPU can prove. Those marked `requires_gpu` need one."""

import gc
import os
import weakref

import numpy as np
import pytest
import torch

import crosslab
from crosslab import UserError
from crosslab.cli.train_command import _assign_devices
from crosslab.env.factory import make_task
from crosslab.learn import ranks
from crosslab.sim import graphs, memory, registry
from crosslab.sim.engine import Worlds
from crosslab.sim.physics import Physics
from crosslab.sim.portable.world_grid import MAX_VELOCITY_ERROR, compute_world_offsets
from crosslab.sim.shares import share_out
from crosslab_adapters.physx import geometry
from crosslab_adapters.physx.bindings import Pose, physx
from crosslab_adapters.physx.blueprint import translate
from crosslab_adapters.physx.initial_pose import find_collision_free_qpos
from crosslab_adapters.physx.world import build_worlds, new_system
from scenes import rotor, scene, simulate

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def build_gpu_world(source):
    """Return a world as the GPU path builds it, and a CPU system for it."""
    blueprint = translate(source, Physics(), "cuda").blueprint
    (world,) = build_worlds(blueprint, Worlds.nominal(source, 1))
    return world, new_system(blueprint, physx.PhysxCpuSystem)


@pytest.mark.parametrize("task", ["push", "grasp", "insertion", "kangaroo"])
@pytest.mark.parametrize("speed", [0.003, 0.01])
def test_farthest_of_8192_physx_worlds_keeps_slow_motion(task, speed):
    model = make_task(task).scene().model
    offsets = compute_world_offsets(model, 8192)
    assert not offsets[0].any() and len(np.unique(offsets, axis=0)) > 100
    start = np.float32(np.abs(offsets).max() + model.stat.extent)
    body = scene(
        '<body><freejoint/><geom size=".1"/></body>',
        rest=f'<option gravity="0 0 0" timestep="{model.opt.timestep}"/>',
    )
    world, system = build_gpu_world(body)
    world.enter(system)
    articulation = world.roots[0].articulation
    articulation.root_pose = Pose([start, 0, 0])
    articulation.root_linear_velocity = [speed, 0, 0]
    for _ in range(round(1 / model.opt.timestep)):
        system.step()
    assert articulation.root_pose.p[0] - start == pytest.approx(speed, abs=MAX_VELOCITY_ERROR)


def test_kangaroo_has_no_overlap_in_the_step_of_gpu_init():
    def measure_penetration(select_qpos):
        source = make_task("kangaroo").scene()
        world, staging_system = build_gpu_world(source)
        world.enter(staging_system)
        world.set_initial_qpos(select_qpos(source.model))
        system = new_system(world._blueprint, physx.PhysxCpuSystem)
        world.enter(system)
        system.step()
        contacts = system.get_contacts()
        return max((-point.separation for c in contacts for point in c.points), default=0)

    assert measure_penetration(lambda model: model.qpos0) > 0.1
    assert measure_penetration(find_collision_free_qpos) <= 0


def test_physx_cooks_each_hull_once_for_all_worlds(monkeypatch):
    source = make_task("insertion").scene()
    blueprint = translate(source, Physics(), "cuda").blueprint
    hull_paths = []
    create_shape = physx.PhysxCollisionShapeConvexMesh

    def record_path(path, *arguments):
        hull_paths.append(path)  # SAPIEN caches a cooked hull by its path
        return create_shape(path, *arguments)

    monkeypatch.setattr(geometry.physx, "PhysxCollisionShapeConvexMesh", record_path)
    worlds = build_worlds(blueprint, Worlds.of_variants(source, np.zeros(3, int)))
    assert (len(hull_paths), len(set(hull_paths))) == (3 * 64, 64)
    hulls = [shape for shape in worlds[2].geom_of_shape if isinstance(shape, create_shape)]
    assert {len(hull.vertices) for hull in hulls} == {10}


def test_close_frees_the_engine_without_a_garbage_collection(engine):
    sim = simulate(rotor(), engine)
    sim.step([1.0])
    sim.step_bare()
    engine_reference = weakref.ref(sim._runner._steppers[0]._engine)
    gc.disable()
    try:
        sim.close()
        assert engine_reference() is None
    finally:
        gc.enable()


def test_garbage_collection_is_off_during_a_capture():
    graphs.start_warp()
    states = []
    graphs.captured(lambda: states.append(gc.isenabled()), "cpu")
    assert states == [False] and gc.isenabled()


def test_physx_without_its_gpu_library_is_rejected_early_and_evaluated_on_the_cpu(
    monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UserError, match=r"libPhysXGpu_64\.so"):
        share_out(["physx"], 8, torch.device("cuda", 0), None)
    expected = {"cuda:0": ["genesis", "mujoco", "newton"], "cpu": ["physx"]}
    assert _assign_devices("cuda:0") == expected
    assert "Evaluating physx on the CPU" in capsys.readouterr().err


@pytest.mark.parametrize(("visible_gpus", "expected"), [(None, "1"), ("4, 6,7", "6")])
def test_each_rank_sees_its_own_gpu_as_the_first(monkeypatch, visible_gpus, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_gpus or "")
    assert ranks.select_local_gpu(1) == "cuda:0"
    assert os.environ["CUDA_VISIBLE_DEVICES"] == expected


def test_newtons_memory_estimate_follows_the_scene(monkeypatch):
    insertion = make_task("insertion").scene()
    translation = registry.adapter("newton").translate(insertion, Physics(), "cuda")
    assert translation.bytes_per_world == pytest.approx(384_000, rel=0.1)  # as measured
    monkeypatch.setattr(memory, "memory_bytes", lambda: 2 * 10**9)
    with pytest.raises(UserError, match="8,192 worlds of this scene in newton need over 3 GB"):
        crosslab.Simulation(insertion, "newton", 8192, workers=1)


@requires_gpu
def test_worlds_that_exceed_gpu_memory_are_rejected():
    world_count = torch.cuda.get_device_properties(0).total_memory // 300_000
    with pytest.raises(UserError, match="cuda:0 has"):
        crosslab.Simulation(make_task("insertion").scene(), "newton", world_count, device="cuda")


@requires_gpu
@pytest.mark.parametrize("engine", ["mujoco", "newton", "genesis"])
def test_side_stream_gives_the_default_streams_observations(engine):
    def roll_out(stream):
        with torch.cuda.stream(stream), crosslab.make("reach", engine, 64, device="cuda") as env:
            matrix = torch.ones(4096, 4096, device="cuda")
            observations = []
            for _ in range(10):
                # The action is ready only after a slow product, which an unordered launch misses.
                action = (matrix @ matrix)[:64, :7] / 8192
                observations.append(env.step(action)[0]["policy"])
            return torch.stack(observations).cpu()

    expected = roll_out(torch.cuda.default_stream())
    torch.testing.assert_close(roll_out(torch.cuda.Stream()), expected, atol=1e-3, rtol=0)
