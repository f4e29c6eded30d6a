"""An `InteractiveScene` of the plan's worlds, the same on every backend."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import warp as wp
from isaaclab.assets import AssetBaseCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, SimulationContext, UsdFileCfg

from .assets import Asset, asset_config
from .backends import Backend
from .graphs import captured
from .protocol import Arrays, Plan, in_each_world
from .sensors import Sensor, sensor_config

_RESULTS = "qpos", "qvel", "wrench", "touch", "failed"


class Lab:
    def __init__(self, plan: Plan, backend: Backend, shared: Arrays) -> None:
        self._backend, self._shared, self._timestep = backend, shared, plan["timestep"]
        self._device = wp.get_device(plan["device"])
        self._host = {
            name: wp.array(array, device="cpu", copy=not array.size)
            for name, array in shared.items()
        }
        self._arrays = {name: array.to(self._device) for name, array in self._host.items()}
        self._parameters: Arrays = {}
        self._retuned, self._graphs = False, dict[str, Callable[[], None]]()

        self._sim = SimulationContext(
            SimulationCfg(
                device=plan["device"],
                dt=plan["timestep"],
                gravity=tuple(plan["gravity"]),
                physics=backend.config,
                save_logs_to_file=False,
            )
        )
        backend.configure_cloning()
        # All worlds lie at the origin, where float32 is finest. No backend lets them touch.
        config = InteractiveSceneCfg(num_envs=plan["sizes"]["worlds"], env_spacing=0.0)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "scene.usda")
            file.write_text(plan["usd"])
            config.file = AssetBaseCfg(
                prim_path=in_each_world("/Scene"), spawn=UsdFileCfg(usd_path=str(file))
            )
            for number, asset in enumerate(plan["assets"]):
                setattr(config, f"asset{number}", asset_config(asset))
            for number, sensor in enumerate(plan["sensors"]):
                setattr(config, f"sensor{number}", sensor_config(sensor))
            self._scene = InteractiveScene(config)
            backend.prepare(self._sim)
            self._sim.reset()

        self._assets = [
            Asset(each, self._scene[f"asset{number}"], self._arrays)
            for number, each in enumerate(plan["assets"])
        ]
        self._sensors = [
            Sensor(each, self._scene[f"sensor{number}"], self._assets, self._arrays)
            for number, each in enumerate(plan["sensors"])
        ]
        backend.start(self._scene)

    def set_parameters(self) -> None:
        """Each write makes a backend rebuild a part of its model, so none is made in vain."""
        self._upload("fixture_pose", "joint_friction", "mask")
        if self._changed("friction", "time_constant"):
            self._backend.set_contacts(self._shared["friction"], self._shared["time_constant"])
        if self._changed("joint_friction"):
            for asset in self._assets:
                asset.write_joint_friction(self._backend.joint_friction_arguments)
        if self._changed("fixture_pose"):
            for asset in self._assets:
                asset.write_fixture_pose()

    def set_state(self) -> None:
        self._upload("qpos", "qvel", "mask")
        for asset in self._assets:
            asset.write_state()
        self._sim.forward()
        self._backend.forget(self._arrays["mask"])

    def step(self) -> None:
        self._upload("target", "target_velocity", "effort")
        if self._changed("drive_damping"):
            self._upload("drive_damping")
            for asset in self._assets:
                asset.write_drive_damping()
        self._run("step", self._step)
        self._retuned = False
        for name in _RESULTS if self._device.is_cuda else ():
            wp.copy(self._host[name], self._arrays[name])
        wp.synchronize_device(self._device)

    def step_bare(self, steps: int) -> None:
        for _ in range(steps):
            self._run("step_bare", partial(self._sim.step, render=False))
        wp.synchronize_device(self._device)

    def _step(self) -> None:
        for asset in self._assets:
            asset.write_commands()
        self._scene.write_data_to_sim()
        self._sim.step(render=False)
        self._scene.update(self._timestep)
        for asset in self._assets:
            asset.read_state()
        self._arrays["wrench"].zero_()
        self._arrays["touch"].zero_()
        for sensor in self._sensors:
            sensor.add_to_probes()
        self._backend.report_failures(self._arrays["failed"])

    def _run(self, name: str, launches: Callable[[], None]) -> None:
        # Isaac Lab passes new parameters to the solver in its next step, which a graph would miss.
        if self._retuned or not self._backend.capturable:
            launches()
            return
        if name not in self._graphs:
            self._graphs[name] = captured(launches, self._device)
        self._graphs[name]()

    def _changed(self, *names: str) -> bool:
        changed = [n for n in names if not np.array_equal(self._parameters.get(n), self._shared[n])]  # type: ignore[arg-type]
        self._parameters |= {name: self._shared[name].copy() for name in changed}
        self._retuned |= bool(changed)
        return bool(changed)

    def _upload(self, *names: str) -> None:
        for name in names if self._device.is_cuda else ():
            wp.copy(self._arrays[name], self._host[name])
