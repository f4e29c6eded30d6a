// Where each body is, given MuJoCo's qpos followed by the fixtures' poses. Quaternions are wxyz.
"use strict";

const add = (a, b, scale = 1) => a.map((value, k) => value + scale * b[k]);
const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];
const unit = (values) => values.map((value) => value / Math.hypot(...values));

function rotate([w, ...axis], point) {
  const swing = cross(axis, point);
  return add(add(point, swing, 2 * w), cross(axis, swing), 2);
}

function multiply([a, ...u], [b, ...v]) {
  const dot = u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
  return [a * b - dot, ...add(add(cross(u, v), v, a), u, b)];
}

function bodyPoses(bodies, state) {
  const poses = [{ pos: [0, 0, 0], quat: [1, 0, 0, 0] }];
  const stored = (at) => ({ pos: state.slice(at, at + 3), quat: unit(state.slice(at + 3, at + 7)) });
  for (const body of bodies.slice(1)) {
    const parent = poses[body.parent];
    let pos = add(parent.pos, rotate(parent.quat, body.pos));
    let quat = multiply(parent.quat, body.quat);
    if (body.fixture_at !== null) ({ pos, quat } = stored(body.fixture_at));
    for (const joint of body.joints) {
      const travel = state[joint.at] - joint.zero;
      if (joint.type === "free") {
        ({ pos, quat } = stored(joint.at));
      } else if (joint.type === "slide") {
        pos = add(pos, rotate(quat, joint.axis), travel);
      } else {
        const anchor = add(pos, rotate(quat, joint.pos));
        const hinged = [Math.cos(travel / 2), ...joint.axis.map((k) => k * Math.sin(travel / 2))];
        const turn = joint.type === "ball" ? unit(state.slice(joint.at, joint.at + 4)) : hinged;
        quat = multiply(quat, turn);
        pos = add(anchor, rotate(quat, joint.pos), -1);
      }
    }
    poses.push({ pos, quat });
  }
  return poses;
}
