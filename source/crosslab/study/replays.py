"""Gzip bundles of JSON from which a report replays episodes, with no task or engine at hand."""

import gzip
import json
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet
from crosslab.learn import files
from crosslab.study.recording import Recording
from crosslab.view import appearance
from crosslab.view.meshes import body_meshes

_QUANTUM = 1e-6
"""In m or rad. States are whole numbers of it, and each frame holds the change from the last."""
_MOST_NUMBERS = 1_800_000
"""That the episodes of a bundle could take. A browser holds one bundle for each engine."""


def write_episodes(path: Path, env: Env, layouts: LayoutSet, recording: Recording) -> int:
    """Return how many starts the bundle holds: the first ones, as many on every engine."""
    samples, starts = recording.qpos.shape[:2]
    states = np.concatenate([recording.qpos, recording.fixtures.reshape(samples, starts, -1)], -1)
    kept = min(starts, max(1, _MOST_NUMBERS // (env.max_episode_steps * states.shape[-1])))
    episodes = []
    for start, row in enumerate(recording.rows[:kept]):
        frames = states[: row["steps"] + 1, start].astype(float)
        sound = np.isfinite(frames).all(-1)
        quanta = np.rint(frames[sound] / _QUANTUM).astype(np.int64)
        forces = np.nan_to_num(recording.peak_force[: len(frames), start][sound].astype(float))
        episodes.append(
            {
                "variant": layouts.variants[start],
                "outcome": row["outcome"],
                # As text, so that a reader parses only the episodes that it shows.
                "changes": _compact(np.diff(quanta, axis=0, prepend=0).tolist()),
                "force": forces[:, 0].round(2).tolist(),
                "force_10ms": forces[:, -1].round(2).tolist(),
            }
        )
    _write(path, {"period": recording.period, "quantum": _QUANTUM, "episodes": episodes})
    return kept


def write_scene(path: Path, env: Env) -> None:
    models = [appearance.display_model(spec, None) for spec in env.scene.variants]
    scene = {
        "bodies": [_body(models[0], body) for body in range(models[0].nbody)],
        "meshes": [_meshes(model) for model in models],
        "framing": appearance.framing(env.task, models[0])._asdict(),
        "floor": appearance.floor_height(models[0]),
    }
    _write(path, scene)


def _body(model: mujoco.MjModel, index: int) -> dict[str, Any]:
    body = model.body(index)
    joints = [model.joint(body.jntadr[0] + each) for each in range(body.jntnum[0])]
    return {
        "parent": int(body.parentid[0]),
        "pos": body.pos.tolist(),
        "quat": body.quat.tolist(),
        "moves": bool(model.body_treeid[index] >= 0),
        "fixture_at": int(model.nq + 7 * body.mocapid[0]) if body.mocapid[0] >= 0 else None,
        "joints": [
            {
                "type": mujoco.mjtJoint(joint.type[0]).name.removeprefix("mjJNT_").lower(),
                "at": int(joint.qposadr[0]),
                "zero": float(joint.qpos0[0]),
                "pos": joint.pos.tolist(),
                "axis": joint.axis.tolist(),
            }
            for joint in joints
        ],
    }


def _meshes(model: mujoco.MjModel) -> list[dict[str, Any]]:
    return [
        {"body": body, "vertices": mesh.vertices.round(6).tolist(), "faces": mesh.faces.tolist()}
        for body, mesh in body_meshes(model).items()
    ]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _write(path: Path, document: files.Document) -> None:
    text = _compact({"format": files.FORMAT} | document)
    files.write_atomically(path, gzip.compress(text.encode(), 6, mtime=0))
