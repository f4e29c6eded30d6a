"""Control scenes. They have no agent, and show that a gap between engines is not a porting slip."""

from crosslab.conformance import Check
from crosslab_tasks.controls import kangaroo, mechanics, panda, touching
from crosslab_tasks.controls.variations import against_audit, against_cpu

_SCENES: tuple[Check, ...] = (
    *mechanics.CHECKS,
    *panda.CHECKS,
    *touching.CHECKS,
    kangaroo.kangaroo_standing,
)

CHECKS: tuple[Check, ...] = (
    *_SCENES,
    *panda.NOISE_CHECKS,
    *kangaroo.RANDOMIZATION_CHECKS,
    against_audit(_SCENES),
    against_cpu(_SCENES),
)
