"""Draws a vehicle on the USD stage from primitives, so that nothing is downloaded."""

import math
from typing import Any

import isaaclab.sim as sim_utils
from isaaclab_physx.sim.schemas import PhysxRigidBodyCfg
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from liequad.flight.vehicle import load_vehicle

_FRAME, _FRONT, _BACK = (0.12, 0.13, 0.16), (0.95, 0.35, 0.1), (0.2, 0.45, 0.85)


@sim_utils.clone
def spawn_quadrotor(prim_path: str, cfg: Any, translation: Any = None, orientation: Any = None, **_: Any) -> Usd.Prim:
    """One rigid body with the vehicle's mass and inertia and no collider. The front rotors are orange."""
    vehicle = load_vehicle(cfg.vehicle)
    prim = sim_utils.create_prim(prim_path, "Xform", translation=translation, orientation=orientation)
    # PhysX damps, caps and puts bodies to sleep by default, and leaves out ω × Jω.
    free = PhysxRigidBodyCfg(
        linear_damping=0.0,
        angular_damping=0.0,
        max_angular_velocity=1e5,
        sleep_threshold=0.0,
        enable_gyroscopic_forces=True,
    )
    UsdPhysics.RigidBodyAPI.Apply(prim)
    sim_utils.apply_rigid_body_properties(prim_path, [free])
    body: Any = UsdPhysics.MassAPI.Apply(prim)
    body.CreateMassAttr(vehicle.mass)
    body.CreateCenterOfMassAttr(Gf.Vec3f(0.0))
    body.CreateDiagonalInertiaAttr(Gf.Vec3f(*vehicle.inertia))
    body.CreatePrincipalAxesAttr(Gf.Quatf(1.0))

    def part(name: str, shape: str, colour: tuple[float, ...], **placement: Any) -> None:
        made = sim_utils.create_prim(f"{prim_path}/{name}", shape, **placement)
        UsdGeom.Gprim(made).CreateDisplayColorAttr([Gf.Vec3f(*colour)])

    arm = vehicle.arm
    part("hull", "Cube", _FRAME, scale=(0.3 * arm, 0.2 * arm, 0.11 * arm))
    for i, (x, y, _sign) in enumerate(vehicle.rotors):
        half = math.atan2(y, x) / 2
        turn = (0.0, 0.0, math.sin(half), math.cos(half))
        beam = (arm / 2, arm / 25, arm / 35)
        part(f"arm_{i}", "Cube", _FRAME, translation=(x / 2, y / 2, 0.0), orientation=turn, scale=beam)
        motor, disc = {"radius": 0.08 * arm, "height": 0.2 * arm}, {"radius": 0.45 * arm, "height": 0.02 * arm}
        part(f"motor_{i}", "Cylinder", _FRAME, translation=(x, y, 0.06 * arm), attributes=motor)
        part(f"rotor_{i}", "Cylinder", _FRONT if x > 0 else _BACK, translation=(x, y, 0.14 * arm), attributes=disc)
    return prim
