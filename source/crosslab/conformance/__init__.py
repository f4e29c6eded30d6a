"""Physics with known answers, which every engine must give.

To test an engine of your own, register it and run `crosslab parity --engines NAME`, or:

    @pytest.mark.parametrize("check", CHECKS)
    def test_conforms(check):
        Rig("NAME").require(check)
"""

from crosslab.conformance import contacts, differential, isolation, mechanisms, saturation, sliding
from crosslab.conformance.rig import Check, Measurement, Rig

CHECKS: tuple[Check, ...] = (
    *mechanisms.CHECKS,
    *saturation.CHECKS,
    *contacts.CHECKS,
    *sliding.CHECKS,
    *isolation.CHECKS,
    differential.random_mechanisms,
)

__all__ = ["CHECKS", "Check", "Measurement", "Rig"]
