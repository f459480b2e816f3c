"""Detects an NVIDIA driver that is too old for torch, which then only reports that there is no GPU."""

import ctypes
import functools

import torch

from liequad.errors import say


@functools.cache
def report_outdated_driver() -> None:
    """Print one line, once per process, if the driver's CUDA version is below the major version of torch's."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return
    major, minor = divmod(version.value // 10, 100)
    if torch.version.cuda and 0 < major < int(torch.version.cuda.partition(".")[0]):
        say(
            f"The NVIDIA driver supports CUDA {major}.{minor}, but torch needs CUDA {torch.version.cuda}, so the GPU "
            "is not used. CUDA 13 needs driver 580 or later."
        )
