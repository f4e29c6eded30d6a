"""A model's frames, shapes and inertias in PhysX's conventions."""

from pathlib import Path

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.hulls import get_hull_triangles
from crosslab_adapters.physx.bindings import Pose, physx
from crosslab_adapters.physx.couplings import JointFrames
from crosslab_adapters.physx.support import GPU_PLANE_HALF_SIDE

Geom = mujoco.mjtGeom

X_TO_Z = Pose(q=[0.5**0.5, 0, -(0.5**0.5), 0])
"""Joint axes, capsules, cylinders and plane normals lie along x in PhysX, and z in MuJoCo."""
_SLAB_HALF_DEPTH = 0.25


class Geometry:
    """One variant at `qpos0`. Relative poses are found in double precision, then rounded."""

    def __init__(
        self, model: mujoco.MjModel, finite_planes: bool, hull_directory: Path | None
    ) -> None:
        """For many worlds, give an empty `hull_directory` that outlives the calls to `shape`."""
        self._hull_directory = hull_directory
        self._hulls: dict[int, tuple[Array | str, float]] = {}
        self._finite_planes = finite_planes
        self.model, self._data = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        self._axes = self._data.xmat.reshape(-1, 3, 3)
        self._geom_poses: dict[int, Pose] = {}

    def body_pose(self, body: int, frame: int = 0) -> Pose:
        return self._relative(frame, self._data.xpos[body], self._axes[body])

    def joint_pose(self, joint: int, frames: JointFrames) -> Pose:
        """Return the frame, in the joint's body, whose x axis is the joint's."""
        turn = np.zeros(4)
        mujoco.mju_quatZ2Vec(turn, frames.sign[joint] * self.model.jnt_axis[joint])
        return Pose(frames.anchor[joint], turn) * X_TO_Z

    def make_round_shape(
        self, geom: int, frame: int, material: physx.PhysxMaterial
    ) -> physx.PhysxCollisionShape:
        """Return a cylinder's inscribed capsule, or a sphere of its radius if it is too short."""
        radius, half_length, _ = self.model.geom_size[geom]
        if half_length > radius:
            shape = physx.PhysxCollisionShapeCapsule(radius, half_length - radius, material)
        else:
            shape = physx.PhysxCollisionShapeSphere(radius, material)
        shape.local_pose = self._get_geom_pose(geom, frame, X_TO_Z)
        return shape

    def shape(
        self, geom: int, frame: int, material: physx.PhysxMaterial, prism_scale: float
    ) -> physx.PhysxCollisionShape:
        size, turn = self.model.geom_size[geom], X_TO_Z
        match Geom(self.model.geom_type[geom]):
            case Geom.mjGEOM_PLANE if self._finite_planes:
                slab = [GPU_PLANE_HALF_SIDE, GPU_PLANE_HALF_SIDE, _SLAB_HALF_DEPTH]
                shape = physx.PhysxCollisionShapeBox(slab, material)
                turn = Pose([0, 0, -_SLAB_HALF_DEPTH])
            case Geom.mjGEOM_PLANE:
                shape = physx.PhysxCollisionShapePlane(material)
            case Geom.mjGEOM_CAPSULE:
                shape = physx.PhysxCollisionShapeCapsule(size[0], size[1], material)
            case Geom.mjGEOM_CYLINDER:
                shape = physx.PhysxCollisionShapeCylinder(prism_scale * size[0], size[1], material)
            case Geom.mjGEOM_SPHERE:
                shape = physx.PhysxCollisionShapeSphere(size[0], material)
            case Geom.mjGEOM_BOX:
                shape, turn = physx.PhysxCollisionShapeBox(size, material), Pose()
            case _:
                shape, turn = self._make_hull(geom, material), Pose()
        shape.local_pose = self._get_geom_pose(geom, frame, turn)
        return shape

    def merged_inertia(
        self, part: int, bodies: Array, mass: Array, ipos: Array, moments: Array
    ) -> tuple[float, Array, Pose]:
        """Return the mass, principal moments and principal frame of bodies welded to `part`."""
        centres = self._data.xpos[bodies] + np.einsum("bij,bj->bi", self._axes[bodies], ipos)
        centre = mass @ centres / mass.sum()
        spread = np.einsum("b,bi,bj->ij", mass, centres - centre, centres - centre)
        axes = self._data.ximat[bodies].reshape(-1, 3, 3)
        tensor = np.einsum("bik,bk,bjk->ij", axes, moments, axes)
        merged, principal = np.linalg.eigh(tensor + np.trace(spread) * np.eye(3) - spread)
        right_handed = principal * np.sign(np.linalg.det(principal))
        return mass.sum(), merged, self._relative(part, centre, right_handed)

    def _relative(self, frame: int, position: Array, axes: Array) -> Pose:
        to_frame, quat = self._axes[frame].T, np.zeros(4)
        mujoco.mju_mat2Quat(quat, (to_frame @ axes).ravel())
        return Pose(to_frame @ (position - self._data.xpos[frame]), quat)

    def _get_geom_pose(self, geom: int, frame: int, shape_pose: Pose) -> Pose:
        if geom not in self._geom_poses:
            axes = self._data.geom_xmat[geom].reshape(3, 3)
            self._geom_poses[geom] = self._relative(frame, self._data.geom_xpos[geom], axes)
        return self._geom_poses[geom] * shape_pose

    def _make_hull(self, geom: int, material: physx.PhysxMaterial) -> physx.PhysxCollisionShape:
        if geom not in self._hulls:
            vertices, faces = get_hull_triangles(self.model, geom)
            # Cooking drops vertices of millimetre-sized hulls, so cook large and scale back.
            scale = float(np.abs(vertices).max() / 10)
            self._hulls[geom] = self._store_hull(geom, vertices / scale, faces), scale
        source, scale = self._hulls[geom]
        return physx.PhysxCollisionShapeConvexMesh(source, [scale] * 3, material)

    def _store_hull(self, geom: int, vertices: Array, faces: Array) -> Array | str:
        """SAPIEN cooks an array for each world. It cooks a file once, but is slow to read it."""
        if self._hull_directory is None:
            return vertices
        path = self._hull_directory / f"{geom}.obj"
        with path.open("w") as file:
            np.savetxt(file, vertices, "v %.9g %.9g %.9g")
            np.savetxt(file, faces + 1, "f %d %d %d")
        return str(path)
