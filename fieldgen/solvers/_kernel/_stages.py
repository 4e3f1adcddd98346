"""The two halves of a Runge–Kutta stage, which hand each field and each result over in a plane.

`in_fourier_space` takes one strip at a time through the transform along y, the update and the transform
back, so dealiased columns cost nothing. `at_points` does the same for rows, along x. A plane is transposed:
its lanes are rows. Fields are real, so two groups of rows A and B share one complex transform, of
Z = A + i B. For each kx ≥ 0, a plane holds A and B on the way to the points, and Z at kx and −kx on the way
back.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from fieldgen.solvers._kernel._compile import by_lane
from fieldgen.solvers._kernel._fft import Transform, dft
from fieldgen.solvers._kernel._layout import Entry, Layout
from fieldgen.solvers._kernel._vectors import Memory, Pack, Value, loop, transpose, when

# After the stages 0 to 3: only send the state towards the points.
BEGIN = 4

_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "minimum": Value.minimum,
    "maximum": Value.maximum,
    "sqrt": lambda value: value.intrinsic("sqrt"),
    "power": partial(by_lane, "pow"),
    **{name: partial(by_lane, name) for name in ("exp", "log", "sin", "cos", "tanh")},
}


class Work:
    """One thread's arrays, as the compiled code sees them."""

    def __init__(self, layout: Layout, memory: Memory) -> None:
        self.layout, self.memory, self.loop = layout, memory, partial(loop, memory.builder)
        self.lanes = layout.lanes
        self.along_y = Transform(layout.shape[0], layout.last_modes[0], self["twiddles_y"])
        self.along_x = Transform(layout.shape[1], layout.last_modes[1], self["twiddles_x"])

    def __getitem__(self, name: str) -> Memory:
        return self.memory.skip(self.layout.offsets[name], 1)

    def pair(self, plane: Value, pair: Value) -> Memory:
        """Where a pair of groups starts in a plane."""
        return self["planes"].skip((plane * self.layout.pairs + pair) * self.layout.pair_length)

    def weight(self, index: int, place: Value, name: str = "weights") -> Any:
        """A real or complex weight. `place` counts through the channels, the strips and the levels."""
        here = self._weight_at(index, place, name)
        return here[0] if self.layout.parts == 2 else here.vector(0)

    def set_weight(self, index: int, place: Value, value: Any) -> None:
        here = self._weight_at(index, place, "weights")
        for part, vector in enumerate([value.real, value.imag] if self.layout.parts == 2 else [value]):
            here.store_vector(part, vector)

    def _weight_at(self, index: int, place: Value, name: str) -> Memory:
        layout = self.layout
        return self[name].skip(
            place + index * layout.channels * layout.strips * layout.levels, layout.parts * self.lanes
        )


def at_points(work: Work, measure: Value) -> None:
    """Replace the fields in the planes by the results. If `measure` is 1, find the advection rate too."""
    program, along = work.layout.program, work.along_x
    with when(measure, "==", 1):
        work["rate"].store_vector(0, work.memory.zero().real)
    for pair in work.loop(work.layout.pairs):
        for field in work.loop(program.inputs):
            along.open(along.line(work["lines"], field), partial(_joined, work.pair(field, pair)))
        for points, _ in along.groups(work["lines"], program.inputs, len(program.results)):
            _apply_pointwise(work, points, measure)
        for result in work.loop(len(program.results)):
            columns = work.pair(result, pair)
            along.close(along.line(work["lines"], result), partial(_store_column, columns))
            columns[1] = columns[0]


def _joined(columns: Memory, kx: Value, negative: bool) -> Pack:
    a, b = columns[kx * 2], columns[kx * 2 + 1]
    return Pack(a.real + b.imag, b.real - a.imag) if negative else a + b.times_i()


def _store_column(columns: Memory, kx: Value, negative: bool, pack: Pack) -> None:
    columns[kx * 2 + int(negative)] = pack


def _apply_pointwise(work: Work, points: Memory, measure: Value) -> None:
    program, line = work.layout.program, partial(work.along_x.line, points)
    fields = [dft([line(field)[j] for j in range(work.lanes)]) for field in range(program.inputs)]
    if work.layout.advects:
        with when(measure, "==", 1):
            _raise_rate(work, fields[0], fields[1])
    constants = [work["constants"].number(index) for index in range(work.layout.constants)]

    def run(values: Sequence[Value]) -> list[Value]:
        return program.run(values, constants, lambda name, *arguments: _OPERATIONS[name](*arguments))

    results = [
        map(Pack, run([pack.real for pack in packs]), run([pack.imag for pack in packs]))
        for packs in zip(*fields, strict=True)
    ]
    for result, packs in enumerate(zip(*results, strict=True)):
        for j, pack in enumerate(dft(packs)):
            line(result)[j] = pack


def _raise_rate(work: Work, us: Sequence[Pack], vs: Sequence[Pack]) -> None:
    last_ky, last_kx = work["last_wavenumbers"].number(0), work["last_wavenumbers"].number(1)
    rate = work["rate"].vector(0)
    for u, v in zip(us, vs, strict=True):
        rate = (abs(u.real) * last_kx + abs(v.real) * last_ky).maximum(rate)
        rate = (abs(u.imag) * last_kx + abs(v.imag) * last_ky).maximum(rate)
    work["rate"].store_vector(0, rate)


def in_fourier_space(work: Work, stage: Value) -> None:
    """Apply a stage with the results in the planes, and replace them by the fields for the next."""
    program = work.layout.program
    for strip in work.loop(work.layout.strips):
        with when(stage, "!=", BEGIN):
            for result in work.loop(len(program.results)):
                _gather(work, result, strip)
        for number, apply in enumerate((_first, _second, _third, _fourth, None)):
            with when(stage, "==", number):
                for row in work.loop(work.layout.rows):
                    _update(work, strip, row, apply, (number + 1) // 2)
        for field in work.loop(program.inputs):
            _spread(work, field, strip)


def _columns(work: Work, plane: Value, group: Value, strip: Value) -> tuple[Memory, Value]:
    """Where a strip starts in the pair of a group, and whether the group is that pair's second."""
    pair = Value(group.builder, group.builder.lshr(group.raw, group.lift(1)))
    return work.pair(plane, pair).skip(strip * (2 * work.lanes)), group - pair * 2


def _spread(work: Work, field: Value, strip: Value) -> None:
    """Transform one strip of a field along y, into its plane."""
    layout, line = work.layout, work["lines"]
    spectrum = work["spectra"].skip(field * layout.rows)
    work.along_y.open(line, lambda ky, negative: spectrum[layout.rows - ky if negative else ky])
    for points, group in work.along_y.groups(line, 1, 0):
        columns, second = _columns(work, field, group, strip)
        for lane, pack in enumerate(transpose(dft([points[j] for j in range(work.lanes)]))):
            columns.skip(second)[2 * lane] = pack
    if layout.shape[0] % (2 * work.lanes):
        columns = work.pair(field, field * 0 + layout.pairs - 1).skip(strip * (2 * work.lanes))
        for lane in range(work.lanes):
            columns[2 * lane + 1] = columns[2 * lane]


def _gather(work: Work, result: Value, strip: Value) -> None:
    """Transform one strip of a result's plane along y, which gives twice its conjugate spectrum."""
    layout, line = work.layout, work["lines"]
    for points, group in work.along_y.groups(line, 0, 1):
        columns, second = _columns(work, result, group, strip)
        for side in range(2):
            with when(second, "==", side):
                packs = [
                    _parted(columns[2 * lane], columns[2 * lane + 1], side) for lane in range(work.lanes)
                ]
                for j, pack in enumerate(dft(transpose(packs))):
                    points[j] = pack
    spectrum = work["spectra"].skip(result * layout.rows)
    work.along_y.close(
        line, lambda ky, negative, pack: spectrum.__setitem__(layout.rows - ky if negative else ky, pack)
    )


def _parted(here: Pack, opposite: Pack, side: int) -> Pack:
    """2 A or 2 B, from Z at kx and −kx."""
    return Pack(here.imag + opposite.imag, opposite.real - here.real) if side else here + opposite.conjugate()


def _update(work: Work, strip: Value, row: Value, apply: Callable[..., Pack] | None, half_steps: int) -> None:
    """Take one mode from the results' spectra, `half_steps` into the step, to the next stage's fields."""
    layout, spectra = work.layout, work["spectra"].skip(row)
    moment = half_steps if layout.forcings > 1 else 0
    mode = strip * layout.rows + row
    places = [mode + channel * layout.strips * layout.rows for channel in range(layout.channels)]
    if apply is None:
        channels = [work["state"][place] for place in places]
    else:
        results = [spectra[index * layout.rows].conjugate() for index in range(len(layout.program.results))]
        level = row.minimum(layout.rows - row) if layout.even else row
        channels = []
        for channel, place in enumerate(places):
            term = _product(work, "to_terms", mode, channel, results)
            if layout.forcings:
                term += work["forcing"].skip(moment * layout.channels * layout.strips * layout.rows)[place]
            weight = partial(work.weight, place=(strip + channel * layout.strips) * layout.levels + level)
            channels.append(apply(work, place, term, weight))
    for field in range(layout.program.inputs):
        spectra[field * layout.rows] = _product(work, "to_fields", mode, field, channels)


def _product(work: Work, matrix: str, mode: Value, row: int, packs: Sequence[Pack]) -> Pack:
    """One row of a matrix of multipliers, times `packs`."""
    entries: Sequence[Entry] = getattr(work.layout, matrix)
    multipliers = work[matrix].skip(mode, len(entries) * work.lanes)
    terms = [
        (packs[entry.column].times_i() if entry.imaginary else packs[entry.column])
        * multipliers.vector(index)
        for index, entry in enumerate(entries)
        if entry.row == row
    ]
    return reduce(operator.add, terms) if terms else multipliers.zero()


# Each stage returns the next one's input. The weights are numbered as `step_weights` returns them.


def _first(work: Work, place: Value, term: Pack, weight: Callable[[int], Any]) -> Pack:
    half = weight(0)
    decayed, gained = work["state"][place] * half, term * weight(1)
    a = decayed + gained
    work["decayed"][place] = decayed
    work["third"][place] = a * half - gained
    work["state"][place] = decayed * half + term * weight(2)
    return a


def _second(work: Work, place: Value, term: Pack, weight: Callable[[int], Any]) -> Pack:
    work["state"][place] += term * weight(3)
    return work["decayed"][place] + term * weight(1)


def _third(work: Work, place: Value, term: Pack, weight: Callable[[int], Any]) -> Pack:
    work["state"][place] += term * weight(3)
    return work["third"][place] + term * (weight(1) * 2)


def _fourth(work: Work, place: Value, term: Pack, weight: Callable[[int], Any]) -> Pack:
    work["state"][place] = result = work["state"][place] + term * weight(4)
    return result
