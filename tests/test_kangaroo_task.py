"""The velocity task's rules, against known answers."""

from math import exp, pi, radians

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import kstest

import crosslab
from crosslab.env.contract import contract_of, recipe_of
from crosslab.env.draws import Draws
from crosslab.env.factory import for_evaluation, make_task
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes, scripted_policy
from crosslab.sim import rotations
from crosslab_tasks.kangaroo.commands import heading_of
from crosslab_tasks.kangaroo.joints import ACTUATED, DEFAULT_POSE, JOINTS
from crosslab_tasks.kangaroo.mirror import MIRRORS
from crosslab_tasks.kangaroo.self_contact import SelfContact

QUIET = {"noise.enabled": False, "pushes.enabled": False, "randomization.enabled": False}
STILL = torch.zeros(22)


def make(count=1, seed=0, **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return crosslab.make("kangaroo", "mujoco", count, seed, overrides=QUIET | overrides, workers=1)


def term(env, observations, name, group="critic"):
    return observations[group][:, env.obs_layout[group][name]]


def aloft(env, height=100.0):
    qpos = env.sim.qpos
    qpos[:, 2] = height
    return qpos


def unweighted(env, info, name):
    return info["rewards"][name] / getattr(env.config.rewards, name) / 0.02


def assert_uniform(values, low, high):
    values = np.asarray(values, float).ravel()
    assert low - 1e-5 <= values.min() and values.max() <= high + 1e-5
    assert kstest(values, "uniform", (low, high - low)).pvalue > 1e-3


def test_the_observations_are_laid_out_as_specified():
    layout = {
        g: {n: at.stop - at.start for n, at in t.items()} for g, t in make().obs_layout.items()
    }
    policy = {
        "base_ang_vel": 3,
        "joint_pos": 26,
        "joint_vel": 26,
        "actions": 22,
        "command": 3,
        "imu_projected_gravity": 3,
        "base_lin_acc": 3,
    }
    extra = {
        "base_lin_vel": 3,
        "projected_gravity": 3,
        "foot_height": 2,
        "foot_air_time": 2,
        "foot_contact": 2,
        "foot_contact_forces": 6,
    }
    assert list(layout["policy"].items()) == list(policy.items())
    assert list(layout["critic"].items()) == list((policy | extra).items())


def test_only_the_policy_sees_noise_and_it_is_fresh_at_each_step():
    noisy, clean = make(64, noise__enabled=True), make(64)
    errors = []
    for _ in range(2):
        observed, true = (env.step(STILL)[0] for env in (noisy, clean))
        assert torch.equal(observed["critic"], true["critic"])
        errors.append({"policy": observed["policy"] - true["policy"]})
    sizes = {
        "base_ang_vel": 0.2,
        "joint_pos": 0.01,
        "joint_vel": 1.5,
        "imu_projected_gravity": 0.5,
        "base_lin_acc": 0.5,
    }
    for name, size in sizes.items():
        assert_uniform(term(noisy, errors[0], name, "policy"), -size, size)
    for name in "actions", "command":
        assert not term(noisy, errors[0], name, "policy").any()
    assert abs(np.corrcoef([each["policy"].flatten() for each in errors])[0, 1]) < 0.1


def test_draws_are_independent_between_seeds_counters_names_and_columns():
    draws, zero = Draws(torch.arange(4000)), torch.zeros(4000)
    columns = [draws.unit("a", 3, zero), draws.unit("a", 3, zero + 1), draws.unit("b", 3, zero)]
    columns.append(Draws(torch.arange(4000) + 1).unit("a", 3, zero))
    values = torch.cat(columns, 1)
    assert_uniform(values[:, :9], 0, 1)
    assert (torch.corrcoef(values.T) - torch.eye(12)).abs().max() < 0.07


@pytest.mark.parametrize("clip", [4, 1])
def test_a_target_is_the_default_pose_plus_the_scaled_clipped_action_less_the_bias(clip):
    env = make(3, randomization__enabled=True, action_clip=clip)
    action = torch.linspace(-6, 6, 22)
    observations = env.step(action)[0]
    bias = term(env, observations, "joint_pos", "policy") - term(env, observations, "joint_pos")
    model = env.sim.model
    scale = 0.25 * model.actuator_forcerange[:, 1] / model.actuator_gainprm[:, 0]
    expected = (DEFAULT_POSE - bias.numpy())[:, ACTUATED] + scale * action.clamp(
        -clip, clip
    ).numpy()
    assert_allclose(env.sim.ctrl, expected, atol=1e-6)
    assert torch.equal(term(env, observations, "actions")[0], action.clamp(-clip, clip))


def test_startup_randomization_fills_its_ranges_once_per_world():
    env = make(256, randomization__enabled=True)
    model, worlds, torso = env.sim.model, env.sim.worlds, env.sim.model.body("pelvis_2_link").id

    def drawn():
        observations, state = env.reset()[0], env.sim.snapshot()
        bias = term(env, observations, "joint_pos", "policy") - term(env, observations, "joint_pos")
        return bias, state["geom_friction"], state["joint_friction"]

    bias, geom_friction, joint_friction = first = drawn()
    assert all(map(torch.equal, first, drawn(), strict=True))
    lengths = torch.tensor(["length" in name for name in JOINTS])
    assert_uniform(bias[:, lengths], -0.005, 0.005)
    assert_uniform(bias[:, ~lengths], -0.015, 0.015)
    soles = geom_friction[:, model.geom_priority == 1]
    assert_uniform(soles[:, 0], 0.3, 1.2)
    assert (soles == soles[:, :1]).all() and not joint_friction[:, :6].any()
    assert_uniform(joint_friction[joint_friction > 0], 0, 0.008)
    assert (joint_friction[:, 6:] == 0).float().mean() == pytest.approx(0.5, abs=0.03)
    added, moved = worlds.body_mass - model.body_mass, worlds.body_ipos - model.body_ipos
    assert_uniform(added[:, torso], -0.2, 0.2)
    assert_uniform(moved[:, torso] / [0.025, 0.025, 0.03], -1, 1)
    assert not np.delete(added, torso, 1).any() and not np.delete(moved, torso, 1).any()

    qpos = env.sim.qpos
    assert_uniform(qpos[:, :2], -0.5, 0.5)
    assert_uniform(heading_of(qpos[:, 3:7]), -pi, pi)
    assert not env.sim.qvel.any()


def test_pushes_add_to_the_velocity_in_world_axes_every_one_to_three_seconds():
    env = make(256, pushes__enabled=True)
    tilted = env.sim.qpos
    tilted[:, 3:7] = rotations.from_rotation_vector(torch.tensor([1.0, 0.5, 0]))
    env.set_state(tilted)
    changes = []
    for _ in range(320):
        before = env.sim.kinematics.body("base_link")
        env.task.command(STILL.expand(256, -1))
        after = env.sim.kinematics.body("base_link")
        changes.append(torch.cat([after.linvel - before.linvel, after.angvel - before.angvel], -1))
    changes = torch.stack(changes, 1)
    pushed = changes.any(-1)
    assert_uniform(changes[pushed] / torch.tensor([0.5, 0.5, 0.5, 0.52, 0.52, 0.78]), -1, 1)
    first, second = torch.stack([(row.nonzero()[:2, 0] + 1) * 0.02 for row in pushed]).T
    assert_uniform(torch.cat([first, second - first]), 1, 3)


def test_commands_come_in_their_shares_and_ranges_and_last_three_to_eight_seconds():
    env = make(1500)
    command = env.task.velocity_command
    first = command.value.clone()
    turned = env.sim.qpos[:, 3:7].clone()
    turned[:] = rotations.multiply(
        rotations.from_rotation_vector(torch.tensor([0, 0, 0.1])).expand(1500, -1), turned
    )
    command.advance(turned)
    change = (command.value - first)[:, 2]
    stands = ~first.any(1)
    forward = ~first[:, 1:].any(1) & ~stands
    steers = (change != 0) | (first[:, 2].abs() == 0.5)
    shares = [each.float().mean() for each in (stands, forward, steers)]
    assert_allclose(shares, [0.1, 0.2, 0.3], atol=0.035)
    assert_allclose(change[steers & (first[:, 2].abs() < 0.4)], -0.5 * 0.1, atol=1e-5)
    assert_uniform(first[forward, 0], 0, 1)
    assert_uniform(first[~(stands | forward | steers)] / torch.tensor([1, 1, 0.5]), -1, 1)

    lasted = torch.full((1500,), 0.04)
    for _ in range(400):
        command.advance(turned)
        lasted += 0.02 * (command.value[:, :2] == first[:, :2]).all(1)
    assert_uniform(lasted[~stands], 3, 8)


def test_the_curriculum_widens_the_commands_and_survives_a_checkpoint():
    def ranges(env):
        commands = torch.cat([term(env, env.reset()[0], "command") for _ in range(20)])
        return torch.stack([commands.amin(0), commands.amax(0)], 1)

    env = make(64)
    stages = {
        5_000 * 24 - 1: [[-1, 1], [-1, 1], [-0.5, 0.5]],
        5_000 * 24: [[-1.5, 2], [-1, 1], [-0.7, 0.7]],
        10_000 * 24: [[-2, 3], [-1, 1], [-0.7, 0.7]],
    }
    for steps, expected in stages.items():
        env.task.env_steps.fill_(steps - 1)
        env.step(STILL)
        assert_allclose(ranges(env), expected, atol=0.04)
    resumed = make(64)
    resumed.restore(env.snapshot())
    assert ranges(resumed)[0, 1] > 2.9
    assert for_evaluation(env.task).config.commands.stage == 0


@pytest.mark.parametrize(("speed", "sigma"), [(0.04, 0.05), (0.05, 0.3), (1.49, 0.3), (1.5, 0.5)])
def test_tracking_and_pose_rewards_follow_the_formulas(speed, sigma):
    env = make()
    env.task.steer((0.0, 0.0, speed))
    qpos, qvel = env.sim.qpos, torch.zeros(32)
    qpos[0, 3:7] = rotations.from_rotation_vector(torch.tensor([0, 0, pi / 2]))
    qpos[0, 7 + JOINTS.index("leg_left_2")] += 0.2
    qvel[:6] = torch.tensor([0.3, 0.4, 0, 2, 0, speed + 0.5])
    env.set_state(qpos, qvel)
    env.task.measure()
    terms = {name: float(value) / 0.02 for name, value in env.task.rewards().items()}
    assert len(terms) == 16
    assert terms["track_linear_velocity"] == pytest.approx(exp(-0.25 / (2 * 0.5**2)), rel=1e-5)
    assert terms["track_angular_velocity"] == pytest.approx(exp(-0.25 / (2 * 0.707**2)), rel=1e-5)
    assert terms["default_pose"] == pytest.approx(exp(-((0.2 / sigma) ** 2) / 22 / 2), rel=1e-5)


@pytest.mark.parametrize("speed", [0.0, 0.3, 0.6])
def test_the_gait_terms_of_a_drop_and_their_speed_gates(speed):
    env = make()
    env.task.steer((speed, 0.0, 0.0))
    qvel = torch.zeros(32)
    qvel[0] = 1
    start = term(env, env.set_state(aloft(env, 1.1), qvel), "foot_height")[0]
    walks = speed > 0.05
    for step in range(1, 20):
        observations, _, _, _, info = env.step(STILL)
        height, feet = (
            term(env, observations, "foot_height")[0],
            env.sim.kinematics.sites(("left_foot", "right_foot")),
        )
        sliding = feet.linvel[0, :, :2].norm(dim=-1)
        clearance = ((height - 0.1).abs() * sliding).sum() * walks
        assert_allclose(unweighted(env, info, "foot_clearance"), clearance, rtol=1e-4)
        if term(env, observations, "foot_contact").all():
            break
        assert_allclose(term(env, observations, "foot_air_time"), 0.02 * step, rtol=1e-5)
        assert unweighted(env, info, "air_time") == pytest.approx(2 * (step > 2 and speed > 0.5))
        assert not any(
            info["rewards"][name] for name in ("foot_slip", "soft_landing", "foot_swing_height")
        )
    assert step == 11 and not term(env, observations, "foot_air_time").any()
    peak = start - 9.81 * 0.02 * 0.022 / 2  # the first height that is sampled
    logs = term(env, observations, "foot_contact_forces").view(2, 3)
    forces = logs.sign() * logs.abs().expm1()
    assert (forces[:, 2] > 50).all() and (forces[:, 0] < 0).all()
    expected = {
        "foot_swing_height": (peak / 0.1 - 1).square().sum(),
        "foot_slip": sliding.square().sum(),
        "soft_landing": forces.norm(dim=-1).sum(),
    }
    for name, value in expected.items():
        assert_allclose(unweighted(env, info, name), value * walks, rtol=0.01)
    assert_allclose(info["metrics"]["swing_height"], peak.min() * walks, atol=0.002)
    later = env.step(STILL)[-1]["rewards"]
    assert later["soft_landing"] == later["foot_swing_height"] == 0

    env.set_state(aloft(env))
    env.step(STILL)
    assert (
        not term(env, env.reset()[0], "foot_air_time").any()
        and not env.task.memory["foot_peak"].any()
    )


@pytest.mark.parametrize("profile", ["standard", "audit"])
def test_self_collisions_count_the_pairs_of_links_that_mujoco_finds(profile):
    env = make(100, physics__profile=profile)
    model, qpos = env.sim.scene.variants[0].compile(), aloft(env)
    qpos[:, 7:] = torch.tensor(np.random.default_rng(0).uniform(*model.jnt_range[1:].T, (100, 26)))
    env.set_state(qpos)
    model.geom_margin[:] = 2.5e-4
    data, expected = mujoco.MjData(model), []
    for row in qpos:
        data.qpos = row
        mujoco.mj_forward(model, data)
        links = model.body_weldid[model.geom_bodyid[data.contact.geom]]
        expected.append(len(set(map(frozenset, links))))
    assert SelfContact(env.sim).count().tolist() == expected and max(expected) > 3


def test_an_episode_ends_at_70_degrees_of_tilt_or_when_a_knee_touches():
    env = make(3)
    qpos = aloft(env)
    tilts = torch.tensor([[0, radians(69), 0], [radians(71), 0, 0], [0, radians(-60), 0]])
    qpos[:, 3:7] = rotations.from_rotation_vector(tilts)
    qpos[2, 2] = 0.575  # pitched forward, the knees start 6 mm above the floor
    env.set_state(qpos)
    assert env.step(STILL)[2].tolist()[:2] == [False, True]

    qpos[2, 3:7] = rotations.from_rotation_vector(torch.tensor([0, radians(60), 0]))
    env.set_state(qpos)
    for _ in range(15):
        _, _, terminated, _, info = env.step(STILL)
        if terminated[2]:
            break
    assert terminated[2] and term(env, info["final_obs"], "projected_gravity")[2, 2] < -0.35


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ((0.25, 0, 0.25), "success"),
        ((0.25, 0.25, 0), "poor_tracking"),
        ((0, 0, 0.35), "poor_tracking"),
    ],
)
def test_success_needs_small_mean_errors_and_is_a_time_out(command, outcome):
    task = make_task("kangaroo", {"time_limit": 1})
    layouts = frozen_layouts(task, "regression", 1)
    with evaluation_env(task, "mujoco", layouts) as env:
        task.steer(command)
        (row,) = play_episodes(env, layouts, scripted_policy(env))
        assert (row["outcome"], row["steps"]) == (outcome, 50)
        assert row["metrics"]["linear_error"] == pytest.approx(np.hypot(*command[:2]), abs=0.02)
        env.reset(layouts=layouts)
        for _ in range(50):
            _, _, terminated, truncated, info = env.step(task.scripted_action())
    assert truncated and not terminated and info["success"] == (outcome == "success")


def test_without_balance_control_it_falls():
    task = make_task("kangaroo")
    layouts = frozen_layouts(task, "regression", 2)
    with evaluation_env(task, "mujoco", layouts) as env:
        assert {row["outcome"] for row in play_episodes(env, layouts, lambda _: STILL)} == {"fall"}


def test_an_episode_does_not_depend_on_its_batch():
    def play(layouts):
        task = make_task("kangaroo", {"time_limit": 3})
        with evaluation_env(task, "mujoco", layouts) as env:
            return play_episodes(
                env, layouts, lambda obs: task.scripted_action() + 0.1 * obs["policy"][:, :22]
            )

    layouts = frozen_layouts(make_task("kangaroo"), "dev", 37)
    together, picks = play(layouts), [36, 2, 19]
    apart = play(LayoutSet(tuple(layouts.rows[pick] for pick in picks)))
    assert [row | {"start": pick} for row, pick in zip(apart, picks, strict=True)] == [
        together[pick] for pick in picks
    ]


def test_a_diverged_world_gives_finite_numbers():
    env = make(8, pushes__enabled=True, noise__enabled=True, commands__heading=0.7)
    env.set_state(env.sim.qpos, torch.full((32,), torch.nan))
    for failed in True, False:
        observations, reward, _, _, info = env.step(STILL)
        outputs = [
            reward,
            *observations.values(),
            *info["final_obs"].values(),
            *info["metrics"].values(),
        ]
        assert all(each.isfinite().all() for each in outputs)
        assert (info["numerical_failure"] == failed).all()


def test_the_mirror_is_the_robots_own_symmetry():
    def flipped(name, values):
        return values[..., list(MIRRORS[name].source)] * torch.tensor(MIRRORS[name].sign)

    env = make(40)
    env.task.steer((0.5, 0, 0))
    qpos = env.sim.qpos
    qpos[:, 3:7] = torch.tensor([1.0, 0, 0, 0])
    env.set_state(qpos)
    actions = 0.5 * torch.randn(20, 22, generator=torch.Generator().manual_seed(0))
    for _ in range(4):
        observations = env.step(torch.cat([actions, flipped("actions", actions)]))[0]
    for name in env.obs_layout["critic"]:
        one, other = term(env, observations, name).chunk(2)
        # The two arms are copies, not mirror images. A wrong sign would be off by 200%.
        assert ((flipped(name, one) - other).norm(dim=0) <= other.norm(dim=0)).all(), name


def test_alternating_air_time_pays_for_neither_hopping_nor_standing_on_one_leg():
    env = make(3, rewards__air_time_alternates=True)
    env.task.steer((1.0, 0, 0))
    env.reset()
    env.task.memory["foot_air_time"][:] = torch.tensor([[0.2, 0], [0.2, 0.2], [0.2, 0]])
    env.task.memory["foot_stance_time"][:] = torch.tensor([[0, 0.3], [0, 0], [0, 1.1]])
    assert_allclose(env.task.rewards()["air_time"], [0.02, 0, 0])


def test_training_settings_change_the_recipe_but_not_the_contract_or_the_evaluation():
    default, quick = (
        crosslab.make("kangaroo", num_envs=1, recipe=name) for name in (None, "quick")
    )
    easier, audit = make(), make(physics__profile="audit")
    assert len({contract_of(env).hash for env in (default, quick, easier, audit)}) == 1
    assert recipe_of(easier.task).hash != recipe_of(default.task).hash
    assert contract_of(make(actuators="table")).hash != contract_of(default).hash
    evaluated = for_evaluation(easier.task).config
    assert evaluated == for_evaluation(default.task).config and evaluated.pushes.enabled
    assert for_evaluation(quick.task).config.physics == default.config.physics


def test_the_defaults_are_the_specified_ones_and_a_cpu_gets_a_smaller_budget():
    ppo = make_task("kangaroo").config.ppo
    assert (ppo.num_envs, ppo.iterations, ppo.rollout_steps) == (8192, 30_000, 24)
    env = make()
    assert (env.max_episode_steps, env.sim.model.opt.timestep) == (1000, 0.002)
    assert env.config.ppo.num_envs <= 4096 and env.config.ppo.iterations == 3000
