// Plays one start of one policy in each engine: replay/index.html?trace=NAME&start=N.
"use strict";

const element = (id) => document.getElementById(id);
const query = new URLSearchParams(location.search);
const awaited = new Map();
const deliver = (name, value) => awaited.get(name).resolve(value);
const PLOT_OPTIONS = { displayModeBar: false, responsive: true };
let trace, lanes, shown, playingFrom = null;
let camera = { eye: { x: 0.95, y: -0.75, z: 0.4 } };

function load(name) {
  if (!/^\w+$/.test(name ?? "")) throw new Error("The address names no trace. Open an episode from the report.");
  if (!awaited.has(name)) {
    const delivery = Promise.withResolvers();
    awaited.set(name, delivery);
    const script = Object.assign(document.createElement("script"), { src: `traces/${name}.js` });
    script.onerror = () => delivery.reject(new Error(`This report has no trace ${name}.`));
    document.head.append(script);
  }
  return awaited.get(name).promise;
}

async function unpack(name) {
  const packed = await fetch(`data:application/gzip;base64,${await load(name)}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function choose(start) {
  element("start").value = start = Math.min(Math.max(Math.round(start) || 0, 0), element("start").max);
  shown = lanes.map((lane) => {
    const episode = lane.bundle.episodes[start], changes = JSON.parse(episode.changes);
    let total = changes[0].map(() => 0);
    const states = changes.map((change) => (total = add(total, change)).map((k) => k * lane.bundle.quantum));
    return { ...lane, ...episode, states };
  });
  element("time").max = Math.max(...shown.map((lane) => lane.states.length)) - 1;
  element("time").value = 0;
  element("lanes").replaceChildren(...shown.map((lane) => {
    const label = document.createElement("div");
    label.textContent = `${lane.target}: ${lane.outcome.replaceAll("_", " ")} at ${seconds(lane.states.length - 1)}`;
    label.style.borderBottom = `3px solid ${lane.colour}`;
    return label;
  }));
  return draw();
}

const seconds = (frame) => `${(frame * lanes[0].bundle.period).toFixed(2)} s`;
const posesAt = (lane, frame) => bodyPoses(lane.scene.bodies, lane.states[Math.min(frame, lane.states.length - 1)]);
const columns = (rows, names) => Object.fromEntries([...names].map((name, k) => [name, rows.map((row) => row[k])]));

// Everything is drawn about the body in focus, which the view follows if it roams.
function centreOf(lane, frame) {
  const { body, roams } = lane.scene.framing;
  const first = posesAt(lane, 0)[body].pos;
  return roams ? [...posesAt(lane, frame)[body].pos.slice(0, 2), first[2]] : first;
}

function meshes(lane, frame, centre) {
  const poses = posesAt(lane, frame);
  return [true, false].map((moves) => {
    const vertices = [], faces = [];
    for (const mesh of lane.scene.meshes[lane.variant]) {
      if (lane.scene.bodies[mesh.body].moves !== moves) continue;
      const { pos, quat } = poses[mesh.body], origin = add(pos, centre, -1);
      for (const face of mesh.faces) faces.push(face.map((corner) => corner + vertices.length));
      for (const vertex of mesh.vertices) vertices.push(add(origin, rotate(quat, vertex)));
    }
    const opacity = !moves ? 0.45 : element("overlay").checked ? 0.55 : 1;
    return {
      type: "mesh3d", ...columns(vertices, "xyz"), ...columns(faces, "ijk"), opacity,
      color: moves ? lane.colour : "#969696", flatshading: true, hoverinfo: "skip",
      lighting: { ambient: 0.55, diffuse: 0.7, specular: 0, facenormalsepsilon: 0, vertexnormalsepsilon: 0 },
    };
  }).filter((mesh) => mesh.x.length);
}

function floorGrid(scene, centre) {
  const half = scene.framing.width / 2, pitch = 10 ** Math.round(Math.log10(half / 4)), ends = [];
  const z = scene.floor - centre[2];
  for (let line = -Math.ceil(half / pitch); line <= Math.ceil(half / pitch); line++) {
    const [x, y] = centre.map((value) => line * pitch - (value % pitch));
    ends.push([x, -half, z], [x, half, z], [], [-half, y, z], [half, y, z], []);
  }
  return { type: "scatter3d", mode: "lines", ...columns(ends, "xyz"), line: { color: "#c5cad3" }, hoverinfo: "skip" };
}

function draw() {
  const frame = Number(element("time").value), overlay = element("overlay").checked;
  const count = overlay ? 1 : shown.length, half = shown[0].scene.framing.width / 2;
  const axis = { range: [-half, half], visible: false };
  const layout = { margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false };
  const data = shown.flatMap((lane, index) => {
    const place = overlay ? 0 : index, scene = `scene${place ? place + 1 : ""}`;
    const centre = centreOf(shown[place], frame);
    layout[scene] = {
      domain: { x: [place / count, (place + 1) / count], y: [0, 1] },
      xaxis: axis, yaxis: axis, zaxis: axis, aspectmode: "cube", camera: structuredClone(camera),
    };
    return [...meshes(lane, frame, centre), floorGrid(lane.scene, centre)].map((each) => ({ ...each, scene }));
  });
  element("clock").textContent = seconds(frame);
  return Promise.all([Plotly.react("scenes", data, layout, PLOT_OPTIONS), drawForces(frame)]);
}

function drawForces(frame) {
  const period = lanes[0].bundle.period, now = frame * period, limit = trace.force_limit;
  const data = shown.map((lane) => ({ y: lane.force, dx: period, mode: "lines", hoverinfo: "x+y", line: { color: lane.colour, width: 1.5 } }));
  const shapes = [{ type: "line", x0: now, x1: now, yref: "paper", y0: 0, y1: 1, line: { width: 1 } }];
  if (limit) shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line: { color: "grey", dash: "dot" } });
  const layout = {
    margin: { l: 60, r: 10, t: 10, b: 40 }, showlegend: false, shapes,
    xaxis: { title: { text: "Seconds" } }, yaxis: { title: { text: "Peak contact force, N" }, rangemode: "tozero" },
  };
  return Plotly.react("forces", data, layout, PLOT_OPTIONS);
}

// Frames are skipped, not slowed, when drawing cannot keep up.
async function advance() {
  if (!playingFrom) return;
  const elapsed = (performance.now() - playingFrom.at) / 1000 * element("speed").value;
  element("time").value = playingFrom.frame + Math.floor(elapsed / lanes[0].bundle.period);
  if (element("time").value === element("time").max) setPlaying(false);
  await draw();
  requestAnimationFrame(advance);
}

function setPlaying(playing) {
  const idle = !playingFrom, time = element("time");
  playingFrom = playing ? { at: performance.now(), frame: time.value === time.max ? 0 : Number(time.value) } : null;
  element("play").textContent = playing ? "Pause" : "Play";
  if (playing && idle) advance();
}

async function main() {
  trace = await load(query.get("trace"));
  lanes = await Promise.all(trace.lanes.map(async (lane) => (
    { ...lane, scene: await unpack(lane.scene), bundle: await unpack(lane.episodes) }
  )));
  element("start").max = Math.min(...lanes.map((lane) => lane.bundle.episodes.length)) - 1;
  await choose(Number(query.get("start")));
  document.title = element("title").textContent = trace.title;

  element("start").onchange = () => (setPlaying(false), choose(Number(element("start").value)));
  element("time").oninput = () => (setPlaying(false), draw());
  element("play").onclick = () => setPlaying(!playingFrom);
  element("speed").onchange = () => setPlaying(Boolean(playingFrom));
  element("overlay").onchange = draw;
  const moved = (change) => Object.entries(change).find(([key]) => key.endsWith(".camera"))?.[1];
  element("scenes").on("plotly_relayouting", (change) => (camera = moved(change) ?? camera));
  element("scenes").on("plotly_relayout", (change) => moved(change) && ((camera = moved(change)), draw()));
}

main().catch((error) => (element("title").textContent = error.message));
