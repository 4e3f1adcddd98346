"""One Runge–Kutta stage, with one complex transform each way.

The complex velocity w = u + i v has ŵ = g ω̂, and its square holds both of Basdevant's products.
With S = FT(w²):

    N(k) = c S(k) + conj(c S(−k)) + f̂(k),      g = (kx + i ky) / k²,      c = −i (kx − i ky)² / 4

Only retained modes with kx ≥ 0 are stored, in strips of `LANES` columns. Each strip is transformed along y
twice, for kx and for −kx, so dealiased columns cost nothing. `plane` holds the result transposed: one line
along x for each group of `LANES` rows, with kx at index kx and −kx at index size − kx. Every transform has
the sign of an inverse, and conjugation stands in for the other sign.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fieldgen.solvers._kernel._fft import Plan, dft, merge, split
from fieldgen.solvers._kernel._vectors import LANES, Memory, Pack, Value, loop, traced, transpose, when

WEIGHTS = 5


class Work(NamedTuple):
    """One thread's memory. Spectral arrays have axes (strip, row, real or imaginary, lane)."""

    along_y: Plan
    along_x: Plan
    strips: Any
    last_row: Any  # Rows run 0, 1, ..., last_row, −last_row, ..., −1.
    to_velocity: Any  # g
    to_advection: Any  # c
    forcing: Any
    last_wavenumbers: Any
    weights: Any  # (strip, |row|, weight, lane)
    state: Any  # The input of the next stage.
    decayed: Any  # E ω̂
    third: Any  # What is known so far of the last stage's input.
    total: Any  # What is known so far of the step's result.
    lines: Any  # Two lines along y.
    plane: Any
    rate: Any  # The largest advection rate seen in each lane.


@traced
def square_velocity(work: Work, measure: Value) -> None:
    """Fill `plane` with w², transformed along x. If `measure` is 1, raise `rate` too."""
    for strip in loop(work.strips):
        _spread(work, strip)
    for group in loop(work.along_y.groups):
        _square_line(work, _plane_line(work, group), measure)


@traced
def update(work: Work, stage: Value) -> None:
    """Finish the nonlinear term from `plane`, and apply stage 0, 1, 2 or 3 of the step."""
    for strip in loop(work.strips):
        _gather(work, strip)
        for number, apply in enumerate((_first, _second, _third, _fourth)):
            with when(stage, number):
                for mode, place, level in _rows(work, strip):
                    here, opposite = (_line(work, side)[place] for side in range(2))
                    c = work.to_advection[mode]
                    term = work.forcing[mode] + c * here.conjugate() + (c * opposite).conjugate()
                    weights = work.weights.skip(strip * (work.last_row + 1) + level, WEIGHTS * LANES)
                    apply(work, mode, term, [weights.vector(index) for index in range(WEIGHTS)])


def _first(work: Work, mode: Value, term: Pack, weights: list[Value]) -> None:
    half, gain, opening, _, _ = weights
    decayed, gained = work.state[mode] * half, term * gain
    work.state[mode] = a = decayed + gained
    work.decayed[mode] = decayed
    work.third[mode] = a * half - gained
    work.total[mode] = decayed * half + term * opening


def _second(work: Work, mode: Value, term: Pack, weights: list[Value]) -> None:
    _, gain, _, middle, _ = weights
    work.state[mode] = work.decayed[mode] + term * gain
    work.total[mode] += term * middle


def _third(work: Work, mode: Value, term: Pack, weights: list[Value]) -> None:
    _, gain, _, middle, _ = weights
    work.state[mode] = work.third[mode] + term * (gain * 2)
    work.total[mode] += term * middle


def _fourth(work: Work, mode: Value, term: Pack, weights: list[Value]) -> None:
    work.state[mode] = work.total[mode] + term * weights[-1]


def _line(work: Work, side: Value | int) -> Memory:
    return work.lines.skip((work.along_y.size + 1) * side)


def _plane_line(work: Work, group: Value) -> Memory:
    return work.plane.skip((work.along_x.size + 1) * group)


def _rows(work: Work, strip: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Each row of a strip: its index in the spectral arrays, its place in a line along y, and |row|."""
    count = work.last_row * 2 + 1
    for row in loop(work.last_row + 1):
        yield strip * count + row, row, row
    for row in loop(work.last_row):
        level = work.last_row - row
        yield strip * count + count - level, work.along_y.size - level, level


def _spread(work: Work, strip: Value) -> None:
    """Transform one strip of ŵ along y, into `plane`."""
    here, opposite = _line(work, 0), _line(work, 1)
    for mode, place, _ in _rows(work, strip):
        g, vorticity = work.to_velocity[mode], work.state[mode]
        even, odd = vorticity * g.real, vorticity.times_i() * g.imag
        here[place], opposite[place] = odd + even, odd - even
    for row in loop(work.along_y.size - work.last_row * 2 - 1):
        here[work.last_row + 1 + row] = opposite[work.last_row + 1 + row] = here.zero()
    for side, line in enumerate((here, opposite)):
        split(line, work.along_y)
        for group in loop(work.along_y.groups):
            columns = _columns(work, group, strip, side)
            for lane, pack in enumerate(transpose(dft([line[group * LANES + j] for j in range(LANES)]))):
                columns[-lane if side else lane] = pack.conjugate() if side else pack


def _gather(work: Work, strip: Value) -> None:
    """Transform one strip of `plane` along y. The two lines then hold conj S(k) and S(−k)."""
    for side in range(2):
        line = _line(work, side)
        for group in loop(work.along_y.groups):
            columns = _columns(work, group, strip, side)
            packs = [columns[-lane].conjugate() if side else columns[lane] for lane in range(LANES)]
            for j, pack in enumerate(dft(transpose(packs))):
                line[group * LANES + j] = pack
        merge(line, work.along_y)


def _columns(work: Work, group: Value, strip: Value, side: int) -> Memory:
    """Where a strip starts in a line of `plane`. The side for −kx runs backwards from there."""
    return _plane_line(work, group).skip(work.along_x.size - strip * LANES if side else strip * LANES)


def _square_line(work: Work, line: Memory, measure: Value) -> None:
    filled = work.strips * LANES
    for column in loop(work.along_x.size - filled * 2 + 1):
        line[filled + column] = line.zero()
    split(line, work.along_x)
    for measuring in (0, 1):
        with when(measure, measuring):
            for group in loop(work.along_x.groups):
                points = line.skip(group * LANES)
                velocities = dft([points[j] for j in range(LANES)])
                if measuring:
                    _raise_rate(work, velocities)
                for j, pack in enumerate(dft([_conjugate_square(w) for w in velocities])):
                    points[j] = pack
    merge(line, work.along_x)
    line[work.along_x.size] = line[0]


def _conjugate_square(w: Pack) -> Pack:
    return Pack(w.real * w.real - w.imag * w.imag, w.real * w.imag * -2)


def _raise_rate(work: Work, velocities: list[Pack]) -> None:
    last_ky, last_kx = work.last_wavenumbers.number(0), work.last_wavenumbers.number(1)
    rate = work.rate.vector(0)
    for w in velocities:
        rate = (abs(w.real) * last_kx + abs(w.imag) * last_ky).maximum(rate)
    work.rate.store_vector(0, rate)
