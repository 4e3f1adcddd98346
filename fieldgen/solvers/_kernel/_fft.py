"""In-place transforms X_k = Σ x_j exp(+2πi jk/n) of a line of packs: eight transforms, one in each lane.

`split` followed by `dft` on each group of `LANES` packs transforms a line, and leaves it in a scrambled
order. `dft` on each group followed by `merge` takes that order back to the natural one. Physical space is
only ever squared point by point, so nothing needs unscrambling, and callers fuse their own work with `dft`.
"""

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldgen.solvers._kernel._vectors import LANES, Memory, Pack, Value, loop, when

_RADICES = (8, 4, 2, 3, 5)


class Plan(NamedTuple):
    """The outer passes of a transform. Each row of `passes` is (radix, blocks, span, first twiddle)."""

    size: Any
    groups: Any
    depth: Any
    passes: Any
    twiddles: Any


def radices(size: int) -> list[int] | None:
    """The radices of the outer passes, or None for a size that has no plan."""
    if size % LANES or size < 2 * LANES:
        return None
    chosen, rest = [], size // LANES
    for radix in _RADICES:
        # Two passes of four are faster than one of eight and one of two.
        while rest % radix == 0 and not (radix == 8 and rest % 32 == 16):
            chosen.append(radix)
            rest //= radix
    return chosen if rest == 1 else None


def plan(size: int, dtype: np.dtype) -> Plan:
    """Plan a transform of a size that `radices` accepts."""
    passes, twiddles, span = [], np.empty(0, complex), size
    for radix in radices(size) or ():
        span //= radix
        passes.append((radix, size // (radix * span), span, len(twiddles)))
        turns = np.outer(np.arange(span), np.arange(radix)) / (radix * span)
        twiddles = np.append(twiddles, np.exp(2j * np.pi * turns))
    return Plan(
        size, size // LANES, len(passes), np.array(passes, np.intp), twiddles.view(float).astype(dtype)
    )


def dft(packs: Sequence[Pack]) -> list[Pack]:
    """A short transform, unrolled."""
    size = len(packs)
    if size % 2:
        return _odd_dft(packs)
    even = dft(packs[::2])
    odd = [_turn(pack, k / size) for k, pack in enumerate(dft(packs[1::2]))]
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _turn(pack: Pack, turns: float) -> Pack:
    if turns == 0:
        return pack
    if turns >= 1 / 4:
        return _turn(pack, turns - 1 / 4).times_i()
    return (
        (pack + pack.times_i()) * math.sqrt(0.5)
        if turns == 1 / 8
        else pack * cmath.exp(math.tau * turns * 1j)
    )


def _odd_dft(packs: Sequence[Pack]) -> list[Pack]:
    """Inputs j and −j share a cosine and have opposite sines, and so do outputs k and −k."""
    size = len(packs)
    half = range(1, size // 2 + 1)
    sums, differences = {j: packs[j] + packs[-j] for j in half}, {j: packs[j] - packs[-j] for j in half}
    result = [sum(sums.values(), packs[0])] * size
    for k in half:
        even = sum((sums[j] * math.cos(math.tau * j * k / size) for j in half), packs[0])
        first, *rest = (differences[j].times_i() * math.sin(math.tau * j * k / size) for j in half)
        odd = sum(rest, first)
        result[k], result[-k] = even + odd, even - odd
    return result


def split(line: Memory, plan: Plan) -> None:
    """The outer passes, by decimation in frequency."""
    for level in loop(plan.depth):
        _pass(line, plan, level, splitting=True)


def merge(line: Memory, plan: Plan) -> None:
    """The outer passes in reverse, by decimation in time."""
    for level in loop(plan.depth):
        _pass(line, plan, plan.depth - level - 1, splitting=False)


def _pass(line: Memory, plan: Plan, level: Value, splitting: bool) -> None:
    chosen, blocks, span, first = (plan.passes.number(level * 4 + column) for column in range(4))
    for radix in _RADICES:
        with when(chosen, radix):
            for block in loop(blocks):
                for offset in loop(span):
                    here = line.skip(block * span * radix + offset)
                    twiddles = plan.twiddles.skip(first + offset * radix, 2)
                    packs = [here[span * j] for j in range(radix)]
                    packs = _twist(dft(packs), twiddles) if splitting else dft(_twist(packs, twiddles))
                    for j, pack in enumerate(packs):
                        here[span * j] = pack


def _twist(packs: list[Pack], twiddles: Memory) -> list[Pack]:
    return [
        pack * Pack(twiddles.number(2 * j), twiddles.number(2 * j + 1)) if j else pack
        for j, pack in enumerate(packs)
    ]
