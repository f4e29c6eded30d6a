"""A model as the articulations of PhysX and USD, and what those cannot hold."""

from collections.abc import Iterator

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import Refusal, is_one_of, those_that_apply

Eq = mujoco.mjtEq

NO_SPEED_CAP = 1e5
"""Beyond the speed at which the core fails a world. PhysX's defaults would silently brake it."""
PARTING_SPEED = 1.0
"""In m/s. By default PhysX undoes an overlap in one step, which throws a robot metres away."""
LEAST_LINK_MASS = 1e-5
LEAST_LINK_INERTIA = LEAST_LINK_MASS * 1e-3
_RIGID_CONSTRAINTS = (
    "joint limits and loop closures are rigid: a joint that starts outside its range is moved to "
    "the limit, where MuJoCo's by default rebounds at 19/s × the violation"
)
_ITERATIONS = {"standard": (8, 1), "audit": (100, 4)}
_ITERATIONS_FOR_A_LOOP = (16, 1)
"""With 8, a footfall opens the loop of a leg by 2 mm."""


def rigid_iterations(model: mujoco.MjModel, profile: str) -> tuple[int, int]:
    """Return PhysX's position and velocity iterations."""
    loops = (model.eq_type == Eq.mjEQ_CONNECT).any()
    return max(_ITERATIONS[profile], _ITERATIONS_FOR_A_LOOP if loops else (0, 0))


def contact_offset(model: mujoco.MjModel, approach_speed: float) -> float:
    """Two shapes make contacts within the sum of their offsets."""
    return float(approach_speed * model.opt.timestep / 2)


def list_rigid_approximations(model: mujoco.MjModel) -> list[str]:
    return those_that_apply(
        {
            "contact is rigid, so solref and solimp have no effect": collides(model).any(),
            _RIGID_CONSTRAINTS: model.jnt_limited.any() or model.neq,
        }
    )


def get_qpos_limits(model: mujoco.MjModel) -> Array:
    """Return (nq, 2) bounds, infinite without a limit.

    A state is clamped to them, because a rigid limit would undo a violation with a launch.
    """
    limits = np.tile([-np.inf, np.inf], (model.nq, 1))
    limits[model.jnt_qposadr[model.jnt_limited]] = model.jnt_range[model.jnt_limited]
    return limits


def connected_ends(model: mujoco.MjModel, equality: int) -> tuple[Array, Array]:
    """Return a connect's two bodies, and its anchor in the frame of each."""
    ends = np.array([model.eq_obj1id[equality], model.eq_obj2id[equality]])
    if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
        return model.site_bodyid[ends], model.site_pos[ends]
    return ends, model.eq_data[equality, :6].reshape(2, 3)


def unarticulated(m: mujoco.MjModel) -> Iterator[Refusal]:
    ball = is_one_of(m.jnt_type, mujoco.mjtJoint.mjJNT_BALL)
    yield Refusal("joint", "ball joints are not supported", ball)
    weld = m.eq_active0 & is_one_of(m.eq_type, Eq.mjEQ_WELD)
    yield Refusal("equality", "welds are not supported", weld)
    couples = m.eq_active0 & is_one_of(m.eq_type, Eq.mjEQ_JOINT)
    yield Refusal("equality", "its polycoef is not linear", couples & m.eq_data[:, 2:5].any(1))
    floats = m.body_dofnum[m.tree_bodyadr] == 6
    floats &= m.body_jntnum[m.tree_bodyadr] == 1
    for index, trees in coupled_trees(m).items():
        couples[index] = len(trees) > 1 and floats[trees].any()
    yield Refusal("equality", "it couples a floating robot to another", couples)


def coupled_trees(m: mujoco.MjModel) -> dict[int, list[int]]:
    """Return the kinematic trees that each joint equality acts on."""
    joints = np.column_stack([m.eq_obj1id, m.eq_obj2id])
    return {
        index: sorted({m.body_treeid[m.jnt_bodyid[j]] for j in joints[index] if j >= 0})
        for index in np.flatnonzero(m.eq_active0 & is_one_of(m.eq_type, Eq.mjEQ_JOINT)).tolist()
    }


def articulation_of_body(model: mujoco.MjModel) -> Array:
    """An articulation is a kinematic tree, or fixed trees that are coupled. -1 is none."""
    group = np.arange(model.ntree)
    for trees in coupled_trees(model).values():
        group[np.isin(group, group[trees])] = group[trees].min()
    numbered = np.unique(group, return_inverse=True)[1]
    return np.append(numbered, -1)[model.body_treeid]
