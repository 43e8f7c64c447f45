"""An undefined value must not decide a branch, an address or a divisor, be printed, or end in an output.

Loading, copying and masking it away are harmless. So a run only notices each read of undefined bytes, and
gives it zeros. If there was one, a replay follows the undefined bits to see whether they matter.

maps      which bytes are defined: the rule, and beside it the inline form
shadows   the probe that keeps, beside each value, which of its bits are undefined
bits      how each operation passes undefined bits on
screening spares later launches the replay, if the reads were harmless
blame     the replays that find where they mattered, and which read they came from
"""

from dualimpl.numba_sim.checks.definedness import blame, maps
from dualimpl.numba_sim.unit import Check

CHECK = Check(
    kind="uninitialized_read",
    rule=maps.rule,
    inline=maps.inline,
    analysed=maps.mark_declarations,
    investigate=blame.investigate,
)
