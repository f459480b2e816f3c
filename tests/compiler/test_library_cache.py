import os
import subprocess
import sys
import time

import pytest
import torch

from liequad.compiler import library_cache
from liequad.compiler.library_cache import build_library, get_cache_directory

SOURCE = 'extern "C" int answer() { return 42; }'
BUILD_SCRIPT = f"""
import sys
from liequad.compiler.library_cache import build_library
print(build_library({SOURCE!r}, sys.argv[1]).answer())
"""


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def count_libraries():
    return len(list(get_cache_directory().glob("*.so")))


def write_compiler(directory, on_build):
    """A wrapper of g++ that first runs the shell code `on_build`, with the output file as $output."""
    path = directory / "compiler"
    path.write_text(
        f'#!/bin/bash\noutput="${{@: -3:1}}"\nif [[ $output == *.partial ]]; then {on_build}; fi\nexec g++ "$@"\n'
    )
    path.chmod(0o755)
    return path


def start_build(compiler):
    return subprocess.Popen([sys.executable, "-c", BUILD_SCRIPT, compiler], stdout=subprocess.PIPE, process_group=0)


def test_the_key_covers_the_source_the_compiler_and_the_processor(monkeypatch):
    assert [build_library(SOURCE, "g++").answer() for _ in range(2)] == [42, 42]
    assert count_libraries() == 1
    assert build_library(SOURCE.replace("42", "43"), "g++").answer() == 43
    monkeypatch.setattr(library_cache, "_describe_toolchain", lambda *_: "#define __AVX512F__ 1")
    build_library(SOURCE, "g++")
    assert count_libraries() == 3


def test_a_new_env_count_needs_no_new_library(build_kernel):
    for num_envs in (3, 19, 4096):
        x = torch.randn(3, num_envs).T
        kernel = build_kernel(lambda x: [x.sum(1), x.contiguous() * 2], [x], num_envs)
        torch.testing.assert_close(kernel(x), [x.sum(1), x * 2])
    assert count_libraries() == 1


def test_parallel_workers_build_once(tmp_path):
    compiler = write_compiler(tmp_path, f"echo >> {tmp_path}/builds; sleep 0.5")
    workers = [start_build(compiler) for _ in range(3)]
    assert [worker.communicate()[0] for worker in workers] == [b"42\n"] * 3
    assert (tmp_path / "builds").read_text() == "\n"


def test_a_build_that_is_killed_while_writing_leaves_no_entry(tmp_path):
    marker = tmp_path / "started"
    compiler = write_compiler(tmp_path, f'[ -e {marker} ] || {{ echo partial > "$output"; touch {marker}; sleep 60; }}')
    worker = start_build(compiler)
    while not marker.exists() and worker.poll() is None:
        time.sleep(0.02)
    os.killpg(worker.pid, 9)
    worker.wait()
    assert marker.exists()
    assert count_libraries() == 0
    assert start_build(compiler).communicate()[0] == b"42\n"
