"""Writes a compiled model as MJCF that leaves an importer nothing to interpret.

There are no includes, defaults, files or visuals. Every value is written, at full precision, which
`MjSpec.to_xml` does not do. A body has at most one joint. Elements are named by their ids in the
source, as in `body3`, and `qpos`, `qvel` and `ctrl` keep their layout.
"""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.pairs import collides, colliding_pairs, masks_match
from crosslab.sim.portable.subset import acting_tendons

_CARRIER_SHARE = 1e-6
"""The mass of a link between two joints of one body, as a share of what it carries."""
_CARRIER_RADIUS, _LEAST_MASS = 0.1, 1e-12
_SIZE_COUNTS = {"sphere": 1, "capsule": 2, "cylinder": 2}


@dataclass(frozen=True)
class Dialect:
    """What an engine takes."""

    forces: bool = False
    """Actuators, tendons, springs and gravity compensation. Else see `ForceTable`."""
    rk4: bool = False
    planes_on_bodies: bool = True


def write_mjcf(model: mujoco.MjModel, dialect: Dialect) -> str:
    with_forces = dialect.forces
    root = Element("mujoco", model="scene")
    _add(root, "compiler", angle="radian", inertiafromgeom="false")
    _add_option(root, model)
    solid = np.flatnonzero(collides(model))
    is_mesh = model.geom_type[solid] == int(mujoco.mjtGeom.mjGEOM_MESH)
    assets = _add(root, "asset")
    for mesh in np.unique(model.geom_dataid[solid[is_mesh]]):
        vertices, faces = _hull(model, mesh)
        _add(assets, "mesh", name=f"mesh{mesh}", vertex=vertices, face=faces)
    # The world's own geoms get a fixed body, so that every top-level body is a root of its own.
    world = _add(root, "worldbody")
    bodies: list[Element] = []
    for body, parent in enumerate(model.body_parentid):
        bodies.append(_add_body(bodies[parent] if parent else world, model, body, with_forces))
    holders = _add_geoms(world, bodies, model, solid, dialect)
    _add_exclusions(_add(root, "contact"), model, holders)
    equalities = _add(root, "equality")
    if model.eq_active0.any():
        # Not `body0`: Genesis lets two bodies that are welded together pass through each other.
        anchors = [_add(world, "body", name="anchor0"), *bodies[1:]]
        # By type, as Newton's importer orders them.
        for equality in sorted(np.flatnonzero(model.eq_active0).tolist(), key=model.eq_type.item):
            _add_equality(equalities, anchors, model, equality)
    if with_forces:
        tendons, actuators = _add(root, "tendon"), _add(root, "actuator")
        for tendon in np.flatnonzero(acting_tendons(model)).tolist():
            _add_tendon(tendons, model, tendon)
        for actuator in range(model.nactuator):
            _add_actuator(actuators, model, actuator)
    for body_element in world, *bodies:  # importers number geoms in the order of the text
        body_element[:] = sorted(body_element, key=lambda child: child.tag == "body")
    return tostring(root, encoding="unicode")


def body_name(body: int) -> str:
    return f"body{body}"


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    texts = {
        key: value if isinstance(value, str) else " ".join(map(str, np.ravel(value).tolist()))  # type: ignore[call-overload]
        for key, value in attributes.items()
        if value is not None
    }
    return SubElement(parent, tag, texts)


def _word(enumeration: type, value: int) -> str:
    word: str = enumeration(value).name.partition("_")[2].lower()
    return {"euler": "Euler", "rk4": "RK4"}.get(word, word)


def _limit(switch: str, key: str, limited: bool, bounds: Array) -> dict[str, object]:
    return {switch: "true", key: bounds} if limited else {switch: "false"}


def _add_option(root: Element, m: mujoco.MjModel) -> None:
    def state(flag: str) -> str:
        bit = int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}"))
        return "disable" if m.opt.disableflags & bit else "enable"

    copied = "timestep iterations tolerance ls_iterations ls_tolerance impratio noslip_iterations"
    copied += " ccd_iterations ccd_tolerance"
    option = _add(
        root,
        "option",
        gravity=m.opt.gravity * (state("gravity") == "enable"),
        integrator=_word(mujoco.mjtIntegrator, m.opt.integrator),
        cone=_word(mujoco.mjtCone, m.opt.cone),
        **{key: getattr(m.opt, key) for key in copied.split()},
    )
    _add(option, "flag", **{flag: state(flag) for flag in ("multiccd", "eulerdamp", "refsafe")})


def _hull(m: mujoco.MjModel, mesh: int) -> tuple[Array, Array]:
    """Return the convex hull that MuJoCo collides, which is not the mesh that it draws."""
    graph = m.mesh_graph[m.mesh_graphadr[mesh] :]
    vertices, faces = graph[:2]
    corners = graph[2 + 3 * vertices + 3 * faces :][: 3 * faces]
    used, renumbered = np.unique(corners, return_inverse=True)
    return m.mesh_vert[m.mesh_vertadr[mesh] + used], renumbered


def _add_body(parent: Element, m: mujoco.MjModel, body: int, with_forces: bool) -> Element:
    pose: dict[str, object] = {"pos": m.body_pos[body], "quat": m.body_quat[body]}
    joints = range(m.body_jntadr[body], m.body_jntadr[body] + m.body_jntnum[body])
    for joint in joints[:-1]:
        parent, pose = _add(parent, "body", name=f"carrier{joint}", **pose), {}
        mass = max(_CARRIER_SHARE * m.body_subtreemass[body], _LEAST_MASS)
        moments = [mass * _CARRIER_RADIUS**2] * 3
        _add(parent, "inertial", pos=m.body_ipos[body], mass=mass, diaginertia=moments)
        _add_joint(parent, m, joint, with_forces)
    element = _add(
        parent,
        "body",
        name=body_name(body),
        mocap="true" if m.body_mocapid[body] >= 0 else None,
        gravcomp=m.body_gravcomp[body] * with_forces,
        **pose,
    )
    massive = m.body_mass[body] > 0
    _add(
        element,
        "inertial",
        pos=m.body_ipos[body] * massive,
        quat=m.body_iquat[body] if massive else None,
        mass=m.body_mass[body],
        diaginertia=m.body_inertia[body],
    )
    if joints:
        _add_joint(element, m, joints[-1], with_forces)
    return element


def _add_joint(body: Element, m: mujoco.MjModel, joint: int, with_forces: bool) -> None:
    kind, name = _word(mujoco.mjtJoint, m.jnt_type[joint]), f"joint{joint}"
    if kind == "free":
        _add(body, "freejoint", name=name, align="false")
        return
    dof, at = m.jnt_dofadr[joint], m.jnt_qposadr[joint]
    narrowed = m.jnt_range[joint] + m.jnt_margin[joint] * np.array([1, -1])  # all a margin does
    attributes = {
        "pos": m.jnt_pos[joint],
        "armature": m.dof_armature[dof],
        "damping": m.dof_damping[dof],
        "frictionloss": m.dof_frictionloss[dof],
        "solreffriction": m.dof_solref[dof],
        "solimpfriction": m.dof_solimp[dof],
        "solreflimit": m.jnt_solref[joint],
        "solimplimit": m.jnt_solimp[joint],
    } | _limit("limited", "range", m.jnt_limited[joint], narrowed)
    if kind != "ball":
        attributes |= {"axis": m.jnt_axis[joint], "ref": m.qpos0[at]}
    if kind != "ball" and with_forces:
        attributes |= {"stiffness": m.jnt_stiffness[joint], "springref": m.qpos_spring[at]}
        capped, cap = m.jnt_actfrclimited[joint], m.jnt_actfrcrange[joint]
        attributes |= _limit("actuatorfrclimited", "actuatorfrcrange", capped, cap)
    _add(body, "joint", name=name, type=kind, **attributes)


def _add_geoms(
    world: Element, bodies: list[Element], m: mujoco.MjModel, geoms: Array, dialect: Dialect
) -> Array:
    """Return the name of the body that holds each of the model's geoms."""
    data = mujoco.MjData(m)
    mujoco.mj_kinematics(m, data)
    holders = np.array([body_name(body) for body in m.geom_bodyid], object)
    for geom in geoms:
        holder, pos, quat = bodies[m.geom_bodyid[geom]], m.geom_pos[geom], m.geom_quat[geom].copy()
        if m.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE and not dialect.planes_on_bodies:
            holder, holders[geom], pos = world, "world", data.geom_xpos[geom]
            mujoco.mju_mat2Quat(quat, data.geom_xmat[geom])
        _add_geom(holder, m, geom, pos, quat)
    return holders


def _add_geom(body: Element, m: mujoco.MjModel, geom: int, pos: Array, quat: Array) -> None:
    kind = _word(mujoco.mjtGeom, m.geom_type[geom])
    copied = "contype conaffinity condim priority friction solref solimp margin"
    _add(
        body,
        "geom",
        name=f"geom{geom}",
        type=kind,
        mesh=f"mesh{m.geom_dataid[geom]}" if kind == "mesh" else None,
        size=None if kind == "mesh" else m.geom_size[geom, : _SIZE_COUNTS.get(kind, 3)],
        pos=pos,
        quat=quat,
        gap=0,
        group=3,  # not drawn, so no importer makes a visual copy
        **{key: getattr(m, f"geom_{key}")[geom] for key in copied.split()},
    )


def _add_exclusions(contact: Element, m: mujoco.MjModel, holders: Array) -> None:
    """Spell out the parent-child filter, which engines apply differently and carriers escape."""
    moves = m.body_treeid[m.geom_bodyid] >= 0
    filtered = masks_match(m) & ~colliding_pairs(m) & (moves[:, None] | moves)
    for first, second in sorted({*map(tuple, holders[np.argwhere(filtered)])}):
        if first < second:
            _add(contact, "exclude", body1=first, body2=second)


def _add_equality(parent: Element, bodies: list[Element], m: mujoco.MjModel, index: int) -> None:
    kind, data = _word(mujoco.mjtEq, m.eq_type[index]), m.eq_data[index]
    ends = {"1": m.eq_obj1id[index], "2": m.eq_obj2id[index]}
    attributes: dict[str, object] = {"torquescale": data[10]} if kind == "weld" else {}
    if kind == "joint":
        attributes |= {f"joint{end}": f"joint{joint}" for end, joint in ends.items() if joint >= 0}
        attributes["polycoef"] = data[:5]
    elif m.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        for end, site in ends.items():
            name = attributes[f"site{end}"] = f"site{index}_{end}"
            pose = {"pos": m.site_pos[site], "quat": m.site_quat[site]}
            _add(bodies[m.site_bodyid[site]], "site", name=name, **pose)
    else:
        attributes |= {f"body{end}": bodies[body].get("name") for end, body in ends.items()}
        attributes |= {"anchor": data[:3], "relpose": data[3:10] if kind == "weld" else None}
    softness = {"solref": m.eq_solref[index], "solimp": m.eq_solimp[index]}
    _add(parent, kind, name=f"equality{index}", **softness, **attributes)


def _add_tendon(parent: Element, m: mujoco.MjModel, tendon: int) -> None:
    element = _add(
        parent,
        "fixed",
        name=f"tendon{tendon}",
        stiffness=m.tendon_stiffness[tendon],
        damping=m.tendon_damping[tendon],
        springlength=m.tendon_lengthspring[tendon],
        margin=m.tendon_margin[tendon],
        solreflimit=m.tendon_solref_lim[tendon],
        solimplimit=m.tendon_solimp_lim[tendon],
        **_limit("limited", "range", m.tendon_limited[tendon], m.tendon_range[tendon]),
    )
    for wrap in range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon]):
        _add(element, "joint", joint=f"joint{m.wrap_objid[wrap]}", coef=m.wrap_prm[wrap])


def _add_actuator(parent: Element, m: mujoco.MjModel, a: int) -> None:
    target = "tendon" if m.actuator_trntype[a] == int(mujoco.mjtTrn.mjTRN_TENDON) else "joint"
    _add(
        parent,
        "general",
        name=f"actuator{a}",
        gear=m.actuator_gear[a, 0],
        gainprm=m.actuator_gainprm[a, :1],
        biastype=_word(mujoco.mjtBias, m.actuator_biastype[a]),
        biasprm=m.actuator_biasprm[a, :3],
        **{target: f"{target}{m.actuator_trnid[a, 0]}"},
        **_limit("ctrllimited", "ctrlrange", m.actuator_ctrllimited[a], m.actuator_ctrlrange[a]),
        **_limit(
            "forcelimited", "forcerange", m.actuator_forcelimited[a], m.actuator_forcerange[a]
        ),
    )
