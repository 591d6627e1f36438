"""Generated Python kernels have the same types and values through kirc's front end as through Numba's.

KIRC_KERNELS sets how many are tried, and KIRC_FIRST_SEED where they start.
"""

import os

from comparison import Tally, compare


def test_both_front_ends_agree(capsys):
    first, count = int(os.environ.get("KIRC_FIRST_SEED", 0)), int(os.environ.get("KIRC_KERNELS", 32))
    tally = Tally()
    for seed in range(first, first + count):
        compare(seed, tally)
    if "KIRC_KERNELS" in os.environ:
        with capsys.disabled():
            print(f"\n{tally}")
    assert not tally.differences, "\n\n".join(tally.differences[:10])
    assert tally.refused_kernels <= max(1, 0.04 * count), tally.refusals
    assert tally.invalid <= 0.1 * tally.compared, "Numba refuses too much of what is generated"
