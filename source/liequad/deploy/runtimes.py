"""Runs an export's files: one vehicle's step, from inputs by name to outputs by name."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from liequad.deploy.header import NOT_FIELDS
from liequad.deploy.metadata import HEADER, METADATA, ONNX, Metadata
from liequad.errors import UserError

type Step = Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]

_SHIM = f'#include "{HEADER}"\nint step(void *in, float *memory, void *out) {{ return liequad_step(in, memory, out); }}'


def onnx_step(folder: Path, metadata: Metadata) -> Step:
    """The ONNX file under onnxruntime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    path = folder / ONNX
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no base class.
        raise UserError(f"{path} is missing, cut short or not a usable ONNX file: {error}") from None
    found = {each.name: tuple(each.shape) for each in (*session.get_inputs(), *session.get_outputs())}
    if found != {name: port.shape for name, port in (metadata.inputs | metadata.outputs).items()}:
        raise UserError(f"{path} does not have the inputs and outputs that {METADATA} lists.")
    names: Any = list(metadata.outputs)
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))  # pyright: ignore


def header_step(folder: Path, metadata: Metadata) -> Step | None:
    """The header, compiled for this machine, or None with no C compiler. This runs the file: give it only our own."""
    if (compiler := shutil.which("cc")) is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "policy.so")
        flags = ["-std=c99", "-shared", "-fPIC", f"-I{folder}", "-xc", "-", "-lm", "-o", library]
        subprocess.run([compiler, *flags], input=_SHIM, text=True, check=True)
        function = ctypes.CDLL(str(library)).step
    given, results = (
        np.zeros(1, [(name, np.float32, port.shape) for name, port in ports.items() if name not in NOT_FIELDS])
        for ports in (metadata.inputs, metadata.outputs)
    )

    def step(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name in given.dtype.names or ():
            given[name] = inputs[name]
        memory = np.array(inputs["memory"], np.float32)
        fault = function(*(ctypes.c_void_p(each.ctypes.data) for each in (given, memory, results)))
        outputs = {name: results[name][0].copy() for name in results.dtype.names or ()}
        return outputs | {"next_memory": memory, "fault": np.array([fault], np.float32)}

    return step
