import pytest
import torch
from scipy.optimize import linprog

from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import SHIPPED, load_vehicle


def test_fdcl_allocation_is_the_published_one():
    t1, t2, t3, t4 = thrusts = torch.tensor([1.0, 2.0, 4.0, 8.0])
    expected = torch.stack([thrusts.sum(), 0.23 * (t4 - t2), 0.23 * (t3 - t1), 0.0135 * (t1 - t2 + t3 - t4)])
    assert torch.allclose(Rotors(load_vehicle("fdcl")).mix(thrusts), expected)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_feasible_wrench_is_made_exactly_and_no_rotor_leaves_its_range(name):
    torch.manual_seed(0)
    rotors = Rotors(load_vehicle(name))
    least, most = rotors.limits
    thrusts = least + (most - least) * torch.rand(500, 4)
    assert torch.allclose(rotors.allocate(rotors.mix(thrusts)), thrusts, atol=1e-4 * most)
    wild = rotors.allocate(rotors.wrench_middle + 3 * rotors.wrench_reach * torch.randn(500, 4))
    assert ((wild >= least) & (wild <= most)).all()


@pytest.mark.parametrize("name", SHIPPED)
def test_only_yaw_is_given_up_and_no_more_than_a_linear_program_needs(name):
    torch.manual_seed(0)
    rotors = Rotors(load_vehicle(name))
    mixer = rotors.mixer.double().numpy()
    for share in torch.rand(20, 4) * 0.6 - 0.3:
        share[3] = 2.0
        wrench = rotors.wrench_middle + rotors.wrench_reach * share
        made = rotors.mix(rotors.allocate(wrench))
        best = linprog(-mixer[3], A_eq=mixer[:3], b_eq=wrench[:3].tolist(), bounds=rotors.limits.tolist())
        assert ((made - wrench)[:3].abs() < 1e-4 * rotors.wrench_reach[:3]).all()
        assert made[3].item() == pytest.approx(-best.fun, rel=1e-3)


def test_roll_and_pitch_outlast_total_thrust():
    rotors = Rotors(load_vehicle("fdcl"))
    made = rotors.mix(rotors.allocate(torch.tensor([100.0, 1.0, -0.5, 0.0])))
    assert torch.allclose(made[1:3], torch.tensor([1.0, -0.5]), atol=1e-5)
