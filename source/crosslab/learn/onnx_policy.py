"""An ONNX file as a function from observations to actions."""

import hashlib
import os
from pathlib import Path

import numpy as np
from torch import Tensor

from crosslab.errors import UserError
from crosslab.sim.buffers import Array

_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class OnnxPolicy:
    def __init__(self, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # otherwise importing it reports to Microsoft
        import onnx
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case the caller imported it first
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            # Through `onnx`, which gathers weights that lie in a second file, as rsl_rl's do.
            content = onnx.load(path, format="protobuf").SerializeToString()
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except onnx.checker.ValidationError as error:
            raise UserError(f"{path} needs a file of weights beside it: {error}") from None
        except Exception:  # their errors share no narrower base
            raise UserError(f"{path} is neither a run folder nor a sound ONNX file") from None
        self.hash = hashlib.sha256(content).hexdigest()[:16]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or inputs[0].type not in _FLOATS or len(inputs[0].shape) not in (1, 2):
            found = ", ".join(f"{each.name} {each.shape}" for each in inputs) or "nothing"
            raise UserError(f"{path} must take one row of float observations, and takes {found}")
        names = [each.name for each in outputs]
        actions = names if len(names) == 1 else [n for n in names if n in ("action", "actions")]
        if not actions:
            raise UserError(f"{path} gives {', '.join(names)}; call one of them `actions`")
        self._path, self._input, self._output = path, inputs[0], actions[:1]

    def __call__(self, observations: Tensor) -> Array:
        *batch, width = self._input.shape
        if isinstance(width, int) and width != observations.shape[1]:
            raise UserError(
                f"{self._path} takes {width} observations, and the task gives "
                f"{observations.shape[1]}; see `env.obs_layout`"
            )
        rows = observations.cpu().numpy().astype(_FLOATS[self._input.type])
        # Row by row, because a float32 product is rounded differently at each batch size.
        feeds = ({self._input.name: row[None] if batch else row} for row in rows)
        return np.stack([self._session.run(self._output, feed)[0].ravel() for feed in feeds])
