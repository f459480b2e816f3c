"""Traced steps against the same steps run as they are, and our Adam against torch's."""

import copy

import pytest
import torch

from liequad.learning.skrl.optimizer import Adam
from liequad.learning.tracing import Traced


def test_a_replay_follows_batches_random_draws_and_the_learning_rate_as_torch_adam_does():
    network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    twin, calls = copy.deepcopy(network), []
    ours, stock = Adam(network.parameters(), 0.1, max_norm=0.5), torch.optim.Adam(twin.parameters())

    def loss_of(module, x):
        return (module(x + torch.randn_like(x)) - 3).square().mean()

    def step(batch):
        calls.append(batch)
        loss = loss_of(network, batch["x"])
        ours.descend(loss)
        return {"loss": loss.detach()}

    traced = Traced(step)
    for count, x in enumerate(torch.randn(8, 16, 3), start=1):
        ours.scale_rate(1 / count)
        torch.manual_seed(count)
        loss = traced({"x": x})["loss"]

        stock.param_groups[0]["lr"] = 0.1 / count
        torch.manual_seed(count)
        stock.zero_grad()
        expected = loss_of(twin, x)
        expected.backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        stock.step()
        torch.testing.assert_close(loss, expected.detach())
    torch.testing.assert_close(network.state_dict(), twin.state_dict())
    assert len(calls) == 2


def test_a_step_that_branches_on_a_value_stays_right_and_says_so(caplog):
    traced = Traced(lambda batch: {"y": batch["x"] if batch["x"] > 0 else -batch["x"]})
    assert [traced({"x": torch.tensor(x)})["y"].item() for x in (1.0, 2.0, -3.0, 4.0)] == [1, 2, 3, 4]
    assert caplog.text.count("cannot be traced") == 1


def test_a_step_that_onnx_runtime_does_not_take_is_replayed_in_torch(caplog):
    traced = Traced(lambda batch: {"y": (batch["x"] @ batch["x"]).relu()}, onnx=True)
    for x in torch.randn(4, 3, 3, dtype=torch.bfloat16):
        assert torch.equal(traced({"x": x})["y"], (x @ x).relu())
    assert traced.replay is not None
    assert caplog.text.count("ONNX Runtime does not take") == 1


@pytest.mark.parametrize("activation", [torch.nn.ReLU, torch.nn.Tanh, torch.nn.SiLU, torch.nn.Softplus, torch.nn.ELU])
def test_onnx_runtime_takes_the_steps_that_torch_takes(activation):
    def weights_after(**options):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(3, 8), activation(), torch.nn.Linear(8, 3))
        optimizer = Adam(network.parameters(), 0.01, max_norm=0.5)

        def step(batch):
            y = network(batch["x"] + torch.randn_like(batch["x"]))
            loss = torch.nn.functional.mse_loss(y[:, :2].clamp(-0.3, 0.3), batch["x"][:, 1:]) + y[:, -1].pow(2).mean()
            optimizer.descend(loss)
            return {"loss": loss.detach()}

        traced = Traced(step, **options)
        losses = [traced({"x": x})["loss"] for x in torch.randn(8, 16, 3)]
        return traced, losses, network.state_dict()

    (traced, *ours), (_, *expected) = weights_after(onnx=True), weights_after(enabled=False)
    assert "onnx_replay" in traced.replay.func.__self__.code
    torch.testing.assert_close(ours, expected)
