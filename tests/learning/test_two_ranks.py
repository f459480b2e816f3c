"""Every agent on two gloo ranks, below the launcher, which refuses distributed training on a CPU."""

import os
import subprocess
import sys
from pathlib import Path

import torch


def test_ranks_keep_equal_parameters_and_temperature_on_different_envs(tmp_path):
    shared = {"WORLD_SIZE": "2", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, Path(__file__).with_name("two_ranks.py"), tmp_path]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}, cwd=tmp_path)
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    first, second = (torch.load(tmp_path / f"rank_{rank}.pt", weights_only=True) for rank in "01")
    assert list(first) == ["rsl_rl", "skrl", "skrl_sac", "skrl_td3", "resumed"]
    for name, result in first.items():
        assert torch.equal(result["after"], second[name]["after"]), name
        assert not torch.equal(result["after"], result["before"]), name
        assert (result["observations"] != second[name]["observations"]).any(1).all(), name
        assert len(list((tmp_path / name).glob("events.*"))) == 1, name
    assert first["skrl_sac"]["temperature"] == second["skrl_sac"]["temperature"]
    assert first["skrl_sac"]["temperature"] not in first["skrl_sac"]["before"]
