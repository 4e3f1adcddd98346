"""The functions of one kernel. Each takes a thread's memory and one integer."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

from fieldgen.solvers import _scheme
from fieldgen.solvers._kernel._compile import Library, call, memory_at
from fieldgen.solvers._kernel._layout import Layout
from fieldgen.solvers._kernel._stages import BEGIN, Work, at_points, in_fourier_space
from fieldgen.solvers._kernel._vectors import Memory, Pack, Value, when

_compiling = threading.Lock()


@dataclass(frozen=True)
class Kernel:
    """The code for one layout."""

    layout: Layout
    functions: Library


def kernel_for(layout: Layout) -> Kernel:
    """Compile a kernel, unless this process has done so lately."""
    with _compiling:
        return _compile(layout)


@lru_cache(maxsize=256)
def _compile(layout: Layout) -> Kernel:
    def emit(function: Callable[[Work, Value], None], memory: Memory, argument: Value) -> None:
        function(Work(layout, memory), argument)

    functions = (at_points, in_fourier_space, load, store, set_weights, take_steps)
    return Kernel(
        layout,
        Library({each.__name__: partial(emit, each) for each in functions}, layout.dtype, layout.lanes),
    )


def load(work: Work, address: Value) -> None:
    """Take the state from complex spectra (channel, ky, kx), and put its fields in the planes."""
    for place, numbers in _stored_modes(work, address):
        low, high = numbers.vector(0), numbers.vector(1)
        work["state"][place] = Pack(*(low.shuffle(high, range(part, 2 * work.lanes, 2)) for part in range(2)))
    call("in_fourier_space", work.memory, BEGIN)


def store(work: Work, address: Value) -> None:
    """Put the state into complex spectra (channel, ky, kx)."""
    interleaved = [lane + part for lane in range(work.lanes) for part in (0, work.lanes)]
    for place, numbers in _stored_modes(work, address):
        pack = work["state"][place]
        numbers.store_vector(0, pack.real.shuffle(pack.imag, interleaved[: work.lanes]))
        numbers.store_vector(1, pack.real.shuffle(pack.imag, interleaved[work.lanes :]))


def _stored_modes(work: Work, address: Value) -> Iterator[tuple[Value, Memory]]:
    layout, spectra = work.layout, memory_at(address, work.memory)
    (height, width), positive = layout.shape, layout.last_modes[0] + 1
    for channel in work.loop(layout.channels):
        for first, stop, gap in ((0, positive, 0), (positive, layout.rows, height - layout.rows)):
            for row in work.loop(stop, first):
                for strip in work.loop(layout.strips):
                    numbers = spectra.skip(
                        (channel * height + row + gap) * (width // 2 + 1) + strip * work.lanes, 2
                    )
                    yield (channel * layout.strips + strip) * layout.rows + row, numbers


def set_weights(work: Work, halvings: Value) -> None:
    """Find the weights of the step, strip by strip. The φ functions use their memory meanwhile."""
    layout = work.layout

    def places(strip: Value) -> Iterator[Value]:
        for level in work.loop(layout.levels):
            yield strip * layout.levels + level

    def read(place: Value) -> _scheme.Phi:
        return work.weight(0, place), work.weight(1, place), work.weight(2, place), work.weight(3, place)

    def write(place: Value, values: tuple[Value | Pack, ...]) -> None:
        for index, value in enumerate(values):
            work.set_weight(index, place, value)

    for strip in work.loop(layout.channels * layout.strips):
        for place in places(strip):
            write(place, _scheme.phi_by_series(work.weight(0, place, "linear") * work["step"].number(1)))
        with when(halvings, ">", 1):
            for _ in work.loop(halvings, 1):
                for place in places(strip):
                    write(place, _scheme.phi_doubled(read(place)))
        for place in places(strip):
            write(place, _scheme.step_weights(work["step"].number(0), read(place)))


def take_steps(work: Work, count: Value) -> None:
    """Take `count` steps. `at_points` must have run for the first stage."""
    for step in work.loop(count):
        for stage in work.loop(4):
            with when(step + stage, ">", 0):
                call("at_points", work.memory, 0)
            call("in_fourier_space", work.memory, stage)
        _keep_real(work)


def _keep_real(work: Work) -> None:
    """At kx = 0, make −ky the conjugate of ky. Growing modes would amplify their round-off for ever."""
    layout, first_lane = work.layout, [work.lanes, *range(1, work.lanes)]
    for channel in work.loop(layout.channels):
        strip = work["state"].skip(channel * (layout.strips * layout.rows))
        strip.store_vector(1, strip.vector(1).shuffle(strip.zero().imag, first_lane))
        for row in work.loop(layout.last_modes[0] + 1, 1):
            wanted, found = strip[row].conjugate(), strip[layout.rows - row]
            strip[layout.rows - row] = Pack(
                found.real.shuffle(wanted.real, first_lane), found.imag.shuffle(wanted.imag, first_lane)
            )
