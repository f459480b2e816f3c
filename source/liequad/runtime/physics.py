"""The config that selects `physics=flight`."""

from isaaclab.utils import configclass
from isaaclab_newton.physics import NewtonCfg, NewtonSolverCfg


@configclass
class FusedSolverCfg(NewtonSolverCfg):
    class_type: type | str = "liequad.runtime.solver:NewtonFlightManager"
    solver_type: str = "fused"


@configclass
class FlightCfg(NewtonCfg):
    """Free flight, integrated inside the env's one compiled step."""

    solver_cfg: NewtonSolverCfg | None = FusedSolverCfg()
    use_cuda_graph: bool = False
