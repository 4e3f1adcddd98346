"""Write vector code as plain Python.

A function marked `@traced` runs once, while numba compiles its caller. Its arrays arrive as `Memory` and its
numbers as `Value`, and arithmetic on them emits LLVM instructions. Python's own loops and conditions
therefore unroll, while `loop` and `when` remain in the compiled code.
"""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_INT32 = ir.IntType(32)
_FLUSH_BITS = 0x8040


@dataclass(frozen=True)
class Value:
    """An integer, or `LANES` real numbers."""

    builder: ir.IRBuilder
    raw: ir.Value

    def _lift(self, other: Any) -> ir.Value:
        if isinstance(other, Value):
            return other.raw
        is_vector = isinstance(self.raw.type, ir.VectorType)
        return ir.Constant(self.raw.type, [float(other)] * LANES if is_vector else other)

    def _apply(self, operation: str, other: Any) -> "Value":
        if isinstance(self.raw.type, ir.IntType):
            return Value(self.builder, getattr(self.builder, operation)(self.raw, self._lift(other)))
        emit = getattr(self.builder, f"f{operation}")
        return Value(self.builder, emit(self.raw, self._lift(other), flags=["contract", "nsz"]))

    def __add__(self, other: Any) -> "Value":
        return self._apply("add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._apply("sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._apply("mul", other)

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.raw))

    def __abs__(self) -> "Value":
        kind = self.raw.type
        name = f"llvm.fabs.v{LANES}{kind.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind]), name)
        return Value(self.builder, self.builder.call(function, [self.raw]))

    def maximum(self, other: "Value") -> "Value":
        """The larger real number in each lane."""
        larger = self.builder.fcmp_ordered(">", self.raw, other.raw)
        return Value(self.builder, self.builder.select(larger, self.raw, other.raw))

    def shuffle(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """Pick `lanes` from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(_INT32, LANES), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, mask))


@dataclass(frozen=True)
class Pack:
    """`LANES` complex numbers, with real and imaginary parts in separate vectors."""

    real: Value
    imag: Value

    def __add__(self, other: "Pack") -> "Pack":
        return Pack(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Pack") -> "Pack":
        return Pack(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> "Pack":
        if isinstance(other, Pack | complex):
            return Pack(
                self.real * other.real - self.imag * other.imag,
                self.real * other.imag + self.imag * other.real,
            )
        return Pack(self.real * other, self.imag * other)

    def conjugate(self) -> "Pack":
        return Pack(self.real, -self.imag)

    def times_i(self) -> "Pack":
        return Pack(-self.imag, self.real)


@dataclass(frozen=True)
class Memory:
    """A contiguous array, indexed in packs."""

    builder: ir.IRBuilder
    start: ir.Value

    def _address(self, index: Value | int, width: int, kind: ir.Type) -> ir.Value:
        offset = (index * width).raw if isinstance(index, Value) else cgutils.intp_t(index * width)
        return self.builder.bitcast(self.builder.gep(self.start, [offset], inbounds=True), kind.as_pointer())

    @property
    def _vector(self) -> ir.VectorType:
        return ir.VectorType(self.start.type.pointee, LANES)

    def skip(self, count: Value | int, width: int = 2 * LANES) -> "Memory":
        """The memory after `count` items of `width` numbers."""
        return Memory(self.builder, self._address(count, width, self.start.type.pointee))

    def vector(self, index: Value | int) -> Value:
        """Read one vector; a pack is two."""
        return Value(self.builder, self.builder.load(self._address(index, LANES, self._vector), align=4))

    def number(self, index: Value | int) -> Value:
        """Read one number. A real number fills every lane."""
        number = self.builder.load(self.skip(index, 1).start)
        if isinstance(number.type, ir.IntType):
            return Value(self.builder, number)
        first = Value(self.builder, self.builder.insert_element(self._vector(None), number, _INT32(0)))
        return first.shuffle(first, [0] * LANES)

    def zero(self) -> Pack:
        """A pack of zeros, in this memory's precision."""
        return Pack(*[Value(self.builder, self._vector(None))] * 2)

    def store_vector(self, index: int, value: Value) -> None:
        self.builder.store(value.raw, self._address(index, LANES, self._vector), align=4)

    def __getitem__(self, index: Value | int) -> Pack:
        here = self.skip(index)
        return Pack(here.vector(0), here.vector(1))

    def __setitem__(self, index: Value | int, pack: Pack) -> None:
        here = self.skip(index)
        here.store_vector(0, pack.real)
        here.store_vector(1, pack.imag)


def loop(count: Value) -> Iterator[Value]:
    """`range(count)` in the compiled code."""
    with cgutils.for_range(count.builder, count.raw) as compiled:
        yield Value(count.builder, compiled.index)


def when(value: Value, equals: int) -> AbstractContextManager[Any]:
    """`if value == equals` in the compiled code."""
    return value.builder.if_then(value.builder.icmp_signed("==", value.raw, value.raw.type(equals)))


def transpose(packs: Sequence[Pack]) -> list[Pack]:
    """Exchange the roles of pack and lane in `LANES` packs."""
    parts = _transpose([pack.real for pack in packs]), _transpose([pack.imag for pack in packs])
    return [Pack(real, imag) for real, imag in zip(*parts, strict=True)]


def _transpose(rows: list[Value]) -> list[Value]:
    """Exchange one bit of the row index with that bit of the lane index at a time."""
    for bit in (1, 2, 4):
        lower = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
        upper = [lane + bit for lane in lower]
        rows = [rows[i & ~bit].shuffle(rows[i | bit], upper if i & bit else lower) for i in range(LANES)]
    return rows


def traced(function: Callable[[Any, Value], None]) -> Any:
    """Make `function(work, option)` callable from numba, for a named tuple and an integer."""

    @intrinsic
    def compiled(_: Any, work: Any, option: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
            function(
                *(_wrap(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True))
            )
            return context.get_dummy_value()

        return types.void(work, types.intp), emit

    return compiled


def _wrap(context: Any, builder: ir.IRBuilder, kind: Any, raw: ir.Value) -> Any:
    if isinstance(kind, types.Array):
        return Memory(builder, context.make_array(kind)(context, builder, raw).data)
    if hasattr(kind, "instance_class"):
        members = zip(kind, cgutils.unpack_tuple(builder, raw), strict=True)
        return kind.instance_class(*(_wrap(context, builder, *member) for member in members))
    return Value(builder, raw)


def _flush_denormals(_: Any, flush: Any) -> Any:
    """Set whether this thread treats denormal numbers, which are slow on x86, as zero. Return what it did."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return arguments[0]
        slot = cgutils.alloca_once(builder, _INT32)

        def call(name: str) -> None:
            kind = ir.FunctionType(ir.VoidType(), [slot.type])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}"), [slot])

        call("stmxcsr")
        before = builder.load(slot)
        on, off = builder.or_(before, _INT32(_FLUSH_BITS)), builder.and_(before, _INT32(~_FLUSH_BITS))
        builder.store(builder.select(arguments[0], on, off), slot)
        call("ldmxcsr")
        return builder.icmp_unsigned("==", before, on)

    return types.boolean(types.boolean), emit


flush_denormals: Any = intrinsic(_flush_denormals)
