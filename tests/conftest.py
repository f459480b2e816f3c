import gc
import logging
import os
from contextlib import ExitStack, closing

import pytest

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")


@pytest.fixture(autouse=True, scope="module")
def freeze_imported_objects():
    """Closing an env collects garbage, which would otherwise traverse every object of every imported library."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_compiler_trace():
    """pytest gives torch's trace logger a handler, which makes every compilation write out its graphs."""
    logging.getLogger("torch.__trace").handlers.clear()
    logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(params=["simd", "warp"])
def cpu_target(request, monkeypatch):
    """Runs a test with the C++ compiler, and again without one, which selects Warp's CPU target."""
    if request.param == "warp":
        monkeypatch.setenv("CXX", "no-such-compiler")
    return request.param


@pytest.fixture
def build_kernel():
    """Compiles a function of tensors for example inputs. The result has no eager fallback."""
    import torch

    from liequad.compiler.kernel import Kernel
    from liequad.compiler.verification import record_call

    def build(function, examples, num_envs):
        recorder, _ = record_call(function, examples, num_envs, torch.device("cpu"))
        kernel = Kernel(recorder.get_tape(), num_envs, torch.device("cpu"))
        return lambda *inputs: kernel.run(inputs, [tensor.data_ptr() for tensor in inputs])

    return build


@pytest.fixture
def make_env():
    """Makes a real env from command-line words. Isaac Lab allows one at a time, so each call closes the last."""
    from liequad.tasks import launcher
    from liequad.tasks.setup import Setup

    with ExitStack() as stack:

        def make(*words, task="LieQuad-Hover", num_envs=8, seed=0, edit=None):
            stack.close()
            cfg, _ = Setup.parse(task, None, ["env.compile=false", *words]).resolve()
            cfg.scene.num_envs, cfg.seed, cfg.sim.device = num_envs, seed, "cpu"
            if edit:
                edit(cfg)
            env = stack.enter_context(closing(launcher.make_env(cfg)))
            env.reset()
            return env

        yield make
