"""Which change to MuJoCo's physics makes it move like another engine, under the same actions."""

from typing import Any

from crosslab.study.diagnosis.divergence import Motion, predictable_samples, typical_distance_mm
from crosslab.study.targets import Target

_PLAIN = Target("mujoco")
_ABOVE_NOISE, _LEAST_MM = 5, 0.01


def suspects(timestep: float) -> list[Target]:
    changes = [("friction_scale", scale) for scale in (0.1, 0.3, 0.6, 1.5, 3.0)]
    changes += [("contact_time_constant", 2 * timestep), ("timestep", timestep / 2)]
    return [_PLAIN, *(Target(_PLAIN.engine, physics=(change,)) for change in changes)]


def likeness(
    motions: list[Motion],
    tried: dict[Target, list[Motion]],
    own: list[Motion],
    nudged: list[Motion],
) -> dict[str, Any] | None:
    """Return the nearest of the suspects `tried`, unless plain MuJoCo is within the noise.

    `own` and `nudged` are the motions at home. Once those part, all motions are unlike.
    """
    lengths = ([len(each.pos) for each in episodes] for episodes in (motions, *tried.values()))
    samples = list(map(min, predictable_samples(own, nudged), *lengths, strict=True))
    distances = {name: typical_distance_mm(motions, each, samples) for name, each in tried.items()}
    plain = distances.pop(_PLAIN)
    if plain <= max(_ABOVE_NOISE * typical_distance_mm(own, nudged, samples), _LEAST_MM):
        return None
    nearest = min(distances, key=distances.__getitem__)
    explained = 1 - distances[nearest] / plain
    return {"target": str(nearest), "explained": explained, "distance_mm": plain}
