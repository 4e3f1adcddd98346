"""Transforms X_k = Σ x_j exp(+2πi jk/n) of a line of packs: one transform in each lane.

`open`, then `dft` on each of the `groups` of packs, takes a spectrum to its points, in a scrambled
order. `dft` on each group, then `close`, takes points in that order to their conjugate spectrum. Points are
only ever combined one by one, so nothing needs unscrambling, and callers fuse their own work with `dft`.
Dealiased modes are neither read nor computed.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from fieldgen.solvers._kernel._vectors import Memory, Pack, Value, loop

_RADICES = (8, 4, 2, 3, 5)


def radices(size: int, lanes: int) -> list[int] | None:
    """The radices of the outer passes, or None for a size that has no plan."""
    if size % lanes or size < 2 * lanes:
        return None
    chosen, rest = [], size // lanes
    for radix in _RADICES:
        # Two passes of four are faster than one of eight and one of two.
        while rest % radix == 0 and not (radix == 8 and rest % 32 == 16):
            chosen.append(radix)
            rest //= radix
    return chosen if rest == 1 else None


@cache
def twiddles(size: int, lanes: int) -> np.ndarray:
    """The factors of all outer passes, as pairs of real numbers."""
    turns, span = [], size
    for radix in radices(size, lanes) or ():
        span //= radix
        turns.append(np.outer(np.arange(span), np.arange(radix)).ravel() / (radix * span))
    return np.exp(2j * np.pi * np.concatenate(turns)).view(float)


def line_length(size: int) -> int:
    """The packs in a line. A gap after each block of the first pass staggers their cache sets."""
    return size + max(_RADICES)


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


@dataclass(frozen=True)
class Transform:
    """Emits transforms of `size` points, whose modes beyond ±`last` are zero or unwanted."""

    size: int
    last: int
    twiddles: Memory

    @property
    def _radices(self) -> list[int]:
        return radices(self.size, self.twiddles.lanes) or []

    def line(self, lines: Memory, index: Value | int) -> Memory:
        """One of several lines."""
        return lines.skip(index * line_length(self.size))

    def open(self, line: Memory, read: Callable[[Value, bool], Pack]) -> None:
        """The first pass, by decimation in frequency. `read(|mode|, is negative)` gives the spectrum."""
        for places, factors, modes in self._outermost(line):
            packs = [read(*mode) if mode else line.zero() for mode in modes]
            for place, pack in zip(places, _twist(dft(packs), factors), strict=True):
                place[0] = pack

    def close(self, line: Memory, write: Callable[[Value, bool, Pack], None]) -> None:
        """The last pass, by decimation in time. `write(|mode|, is negative, pack)` takes the result."""
        for places, factors, modes in self._outermost(line):
            for mode, pack in zip(modes, dft(_twist([place[0] for place in places], factors)), strict=True):
                if mode:
                    write(*mode, pack)

    def groups(self, lines: Memory, opened: int, to_close: int) -> Iterator[tuple[Memory, Value]]:
        """Where each group lies in the first of `lines`, and its number.

        The inner passes surround the groups block by block, so that a block stays in the nearest cache. Those
        before run on the first `opened` lines, and those after on the first `to_close`.
        """
        radix = self._radices[0]
        span = self.size // radix
        for block in loop(lines.builder, radix):
            factors = self.twiddles.skip(self.size, 2)
            yield from self._descend(lines.skip(block * (span + 1)), block, 1, factors, opened, to_close)

    def _descend(
        self, lines: Memory, number: Value, level: int, factors: Memory, opened: int, to_close: int
    ) -> Iterator[tuple[Memory, Value]]:
        if level == len(self._radices):
            yield lines, number
            return
        radix, span = self._radices[level], lines.lanes * math.prod(self._radices[level + 1 :])

        def inner_pass(count: int, apply: Callable[[list[Pack], Memory], list[Pack]]) -> None:
            for index in loop(lines.builder, count) if count else ():
                for offset in loop(lines.builder, span):
                    here = self.line(lines, index).skip(offset)
                    packs = apply([here[span * j] for j in range(radix)], factors.skip(offset * radix, 2))
                    for j, pack in enumerate(packs):
                        here[span * j] = pack

        inner_pass(opened, lambda packs, own: _twist(dft(packs), own))
        for block in loop(lines.builder, radix):
            deeper = factors.skip(radix * span, 2)
            yield from self._descend(
                lines.skip(block * span), number * radix + block, level + 1, deeper, opened, to_close
            )
        inner_pass(to_close, lambda packs, own: dft(_twist(packs, own)))

    def _outermost(
        self, line: Memory
    ) -> Iterator[tuple[list[Memory], Memory, list[tuple[Value, bool] | None]]]:
        """Each butterfly's places, factors and modes. Runs with the same dealiased modes share a loop."""
        radix = self._radices[0]
        span = self.size // radix

        def signs(offset: int) -> list[int]:
            return [(j <= self.last) - (j >= self.size - self.last) for j in range(offset, self.size, span)]

        for pattern, run in groupby(range(span), signs):
            offsets = list(run)
            for offset in loop(line.builder, offsets[-1] + 1, offsets[0]):
                modes = [
                    (self.size - j * span - offset if sign < 0 else offset + j * span, sign < 0)
                    if sign
                    else None
                    for j, sign in enumerate(pattern)
                ]
                here = line.skip(offset)
                yield (
                    [here.skip(j * (span + 1)) for j in range(radix)],
                    self.twiddles.skip(offset * radix, 2),
                    modes,
                )


def _twist(packs: list[Pack], factors: Memory) -> list[Pack]:
    return [
        pack * Pack(factors.number(2 * j), factors.number(2 * j + 1)) if j else pack
        for j, pack in enumerate(packs)
    ]
