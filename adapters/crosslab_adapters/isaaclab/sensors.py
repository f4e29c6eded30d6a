"""The scene's probes as contact sensors, each of one link against a list of partners."""

import numpy as np

from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.scene import Scene
from crosslab.sim.usd.layout import Layout
from crosslab_adapters.isaaclab.lab_worker.protocol import SensorPlan


def plan_sensors(
    scene: Scene, portable: PortableScene, layout: Layout, by_shape: bool
) -> list[SensorPlan]:
    """Newton tells shapes apart, and PhysX only links."""
    model, link = portable.model, layout.link_of_geom
    unit = np.array(layout.geoms if by_shape else [layout.links[each] for each in link.tolist()])
    collide = colliding_pairs(model)
    # A pair is counted once, by a link that moves.
    rank = np.where(model.body_treeid[link] >= 0, link, -1)
    counts = collide & (rank[:, None] > rank)
    first, second = portable.touch_masks.swapaxes(0, 1)
    across = first[:, :, None] & second[:, None, :]
    touched = (across | across.mT) & counts

    sensors: list[SensorPlan] = []
    for body in np.unique(link).tolist():
        probed, own = body in portable.probed_bodies, link == body
        partners = (collide if probed else touched.any(0))[own].any(0)
        if not partners.any():
            continue
        (rows, row_of), (columns, column_of) = (
            np.unique(unit[mask], return_inverse=True) for mask in (own, partners)
        )
        summed = np.zeros((len(touched), len(rows), len(columns)), bool)
        for probe, pairs in enumerate(touched):
            wanted = pairs[np.ix_(own, partners)]
            np.logical_or.at(summed[probe], np.ix_(row_of, column_of), wanted)
            got = summed[probe][np.ix_(row_of, column_of)] & collide[np.ix_(own, partners)]
            if (got != wanted).any():
                name = scene.touch_probes[probe].name
                raise Unsupported(f"the touch probe {name!r}: it takes only part of a link")
        sensors.append(
            SensorPlan(
                link=layout.links[body],
                rows=rows.tolist(),
                columns=columns.tolist(),
                wrench_probe=portable.probed_bodies.index(body) if probed else -1,
                touch_probes=summed.tolist(),
            )
        )
    return sensors
