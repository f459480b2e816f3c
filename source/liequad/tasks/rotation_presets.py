"""The `act_*` presets that command a rotation, for any task."""

from typing import Any

from isaaclab_tasks.utils import preset

from liequad.geometry.representations import NAMED
from liequad.tasks.base_cfg import paper
from liequad.tasks.mdp.rotation_actions import AttitudeActionCfg, RateActionCfg, TurnActionCfg

ROTATION_PRESETS = {f"act_{name}": (action.representation, action.delta) for name, action in NAMED.items()}
"""For each preset, its representation and whether it is a delta."""


def rotation_actions(cfg_class: type[TurnActionCfg], frame: Any = "desired", **options: Any) -> dict[str, Any]:
    """A config for each preset, in the frame that the observation can recover. Only the tangent delta is scaled.

    `frame` is that of the task's default observation.
    """
    return {
        key: cfg_class(
            representation=name,
            delta=delta,
            scaled=NAMED[key.removeprefix("act_")].scaled,
            centring=paper("additive", "none"),
            frame=preset(default=frame, obs_lie="desired", obs_nominal="world"),  # pyright: ignore
            **options,
        )
        for key, (name, delta) in ROTATION_PRESETS.items()
    }


def on_board_actions(**options: Any) -> dict[str, Any]:
    """The quadrotor's presets that fly through its on-board loops. `options` go to every `AttitudeActionCfg`."""
    return {"act_rates": RateActionCfg(), **rotation_actions(AttitudeActionCfg, **options)}


def with_on_board_loops(default: Any, value: Any) -> Any:
    """`default`, or `value` under the presets of `on_board_actions`."""
    return preset(default=default, **dict.fromkeys(["act_rates", *ROTATION_PRESETS], value))


def by_range(narrow: Any, wide: Any) -> Any:
    """`wide` for rotation actions that span half turns, and `narrow` for the scaled tangent delta and all others."""
    return preset(default=narrow, **(dict.fromkeys(ROTATION_PRESETS, wide) | {"act_delta_tangent": narrow}))
