"""Draws a track in the viewer. It is only a picture: contact comes from the course's geometry."""

import isaaclab.sim as sim_utils
import torch
from isaaclab.markers import VisualizationMarkersCfg
from torch import Tensor

from liequad.flight.racing.course import Course
from liequad.geometry import so3

_COLOURS = {"gate": (0.95, 0.5, 0.1), "next": (0.1, 0.8, 0.3), "pole": (0.85, 0.2, 0.2), "floor": (0.55, 0.57, 0.6)}


class TrackView:
    """One env's gates, with the next in green, the poles and the floor."""

    def __init__(self) -> None:
        from isaaclab.markers import VisualizationMarkers

        paints = {name: sim_utils.PreviewSurfaceCfg(diffuse_color=colour) for name, colour in _COLOURS.items()}
        shapes: dict[str, sim_utils.SpawnerCfg] = {
            name: sim_utils.CuboidCfg(size=(1, 1, 1), visual_material=paint) for name, paint in paints.items()
        }
        shapes |= {"pole": sim_utils.CylinderCfg(radius=0.5, height=1.0, visual_material=paints["pole"])}
        self.markers = VisualizationMarkers(VisualizationMarkersCfg(prim_path="/Visuals/Track", markers=shapes))

    def draw(self, course: Course, layout: Tensor, passage: Tensor, origin_w: Tensor) -> None:
        gates, track = course.frames(layout), course.track
        (w, h), frame = gates.half.unbind(1), gates.frame[:, 0].clamp(min=0.01)
        zero, is_next = torch.zeros_like(w), (gates.p_w - course.gate(layout, passage).p_w).norm(dim=1) < 1e-3
        parts = []
        for side in (-1, 1):
            post = (zero, side * (w + frame / 2), zero), (frame / 5, frame, 2 * h)
            beam = (zero, zero, side * (h + frame / 2)), (frame / 5, 2 * (w + frame), frame)
            for centre_g, size in (post, beam):
                centre_w = gates.p_w + so3.rotate(gates.q, torch.stack(centre_g, dim=1))
                parts.append(torch.cat([centre_w, gates.q, torch.stack(size, dim=1), is_next[:, None]], dim=1))
        upright, ((x0, y0, _), (x1, y1, _)) = (0, 0, 0, 1), track.space
        rows = [(*p.position, p.height / 2, *upright, p.thickness, p.thickness, p.height, 2) for p in track.poles]
        rows.append(((x0 + x1) / 2, (y0 + y1) / 2, -0.005, *upright, x1 - x0, y1 - y0, 0.01, 3))
        p_w, q, size, shape = torch.cat([*parts, w.new_tensor(rows)]).split([3, 4, 3, 1], dim=1)
        self.markers.visualize(p_w + origin_w, q.contiguous(), size.contiguous(), shape[:, 0].int())
