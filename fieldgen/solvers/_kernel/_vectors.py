"""Write vector code as plain Python.

Arithmetic on a `Value` or a `Pack`, and indexing of `Memory`, emit LLVM instructions. Python's own loops and
conditions therefore unroll, while `loop` and `when` remain in the compiled code.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

INTEGER = ir.IntType(64)
INT32 = ir.IntType(32)
_FLAGS = ("contract", "nsz")


@dataclass(frozen=True)
class Value:
    """An integer, or a vector of real numbers."""

    builder: ir.IRBuilder
    raw: ir.Value

    def lift(self, other: Any) -> ir.Value:
        """A Python number, as a constant of this value's type."""
        if isinstance(other, Value):
            return other.raw
        is_vector = isinstance(self.raw.type, ir.VectorType)
        return ir.Constant(self.raw.type, [float(other)] * self.raw.type.count if is_vector else other)

    def _apply(self, operation: str, other: Any) -> "Value":
        if isinstance(other, Pack):
            return NotImplemented
        if isinstance(self.raw.type, ir.IntType):
            return Value(self.builder, getattr(self.builder, operation)(self.raw, self.lift(other)))
        return Value(
            self.builder, getattr(self.builder, f"f{operation}")(self.raw, self.lift(other), flags=_FLAGS)
        )

    def __add__(self, other: Any) -> "Value":
        return self._apply("add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._apply("sub", other)

    def __rsub__(self, other: Any) -> "Value":
        return Value(self.builder, self.lift(other)) - self

    def __mul__(self, other: Any) -> "Value":
        return self._apply("mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._apply("div", other)

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.raw, flags=_FLAGS))

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def intrinsic(self, name: str) -> "Value":
        """One of LLVM's own functions of a vector."""
        kind = self.raw.type
        function = declare(
            self.builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, [kind]
        )
        return Value(self.builder, self.builder.call(function, [self.raw]))

    def _pick(self, comparison: str, other: Any) -> "Value":
        compare = (
            self.builder.icmp_signed if isinstance(self.raw.type, ir.IntType) else self.builder.fcmp_ordered
        )
        other = self.lift(other)
        return Value(self.builder, self.builder.select(compare(comparison, self.raw, other), self.raw, other))

    def maximum(self, other: Any) -> "Value":
        return self._pick(">", other)

    def minimum(self, other: Any) -> "Value":
        return self._pick("<", other)

    def shuffle(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """Pick `lanes` from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, mask))


@dataclass(frozen=True)
class Pack:
    """A complex number in each lane, with real and imaginary parts in separate vectors."""

    real: Value
    imag: Value

    def __add__(self, other: Any) -> "Pack":
        if isinstance(other, Pack):
            return Pack(self.real + other.real, self.imag + other.imag)
        return Pack(self.real + other, self.imag)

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
    """A contiguous array of real numbers, indexed in packs."""

    builder: ir.IRBuilder
    start: ir.Value
    lanes: int

    @property
    def _vector(self) -> ir.VectorType:
        return ir.VectorType(self.start.type.pointee, self.lanes)

    def skip(self, count: Value | int, width: int | None = None) -> "Memory":
        """The memory after `count` packs, or items of `width` numbers."""
        width = 2 * self.lanes if width is None else width
        offset = (count * width).raw if isinstance(count, Value) else INTEGER(count * width)
        return Memory(self.builder, self.builder.gep(self.start, [offset], inbounds=True), self.lanes)

    def _address(self, index: Value | int) -> ir.Value:
        return self.builder.bitcast(self.skip(index, self.lanes).start, self._vector.as_pointer())

    def vector(self, index: Value | int) -> Value:
        """Read one vector; a pack is two."""
        return Value(self.builder, self.builder.load(self._address(index), align=4))

    def store_vector(self, index: Value | int, value: Value) -> None:
        self.builder.store(value.raw, self._address(index), align=4)

    def number(self, index: Value | int) -> Value:
        """Read one number into every lane."""
        number = self.builder.load(self.skip(index, 1).start)
        first = Value(self.builder, self.builder.insert_element(self._vector(None), number, INT32(0)))
        return first.shuffle(first, [0] * self.lanes)

    def zero(self) -> Pack:
        """A pack of zeros, in this memory's precision."""
        return Pack(*[Value(self.builder, self._vector(None))] * 2)

    def __getitem__(self, index: Value | int) -> Pack:
        here = self.skip(index)
        return Pack(here.vector(0), here.vector(1))

    def __setitem__(self, index: Value | int, pack: Pack) -> None:
        here = self.skip(index)
        here.store_vector(0, pack.real)
        here.store_vector(1, pack.imag)


def loop(builder: ir.IRBuilder, stop: Value | int, start: int = 0) -> Iterator[Value]:
    """`range(start, stop)` in the compiled code. The range must not be empty."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = Value(builder, builder.phi(INTEGER))
    yield index
    following, after = (index + 1).raw, builder.append_basic_block()
    index.raw.add_incoming(INTEGER(start), before)
    index.raw.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, index.lift(stop)), body, after)
    builder.position_at_end(after)


def when(value: Value, comparison: str, other: int) -> AbstractContextManager[Any]:
    """An `if` in the compiled code, on a comparison of integers."""
    return value.builder.if_then(value.builder.icmp_signed(comparison, value.raw, value.lift(other)))


def declare(builder: ir.IRBuilder, name: str, returned: ir.Type, arguments: Sequence[ir.Type]) -> ir.Function:
    """The module's function of that name, declared if it is new."""
    known = builder.module.globals.get(name)
    return known or ir.Function(builder.module, ir.FunctionType(returned, arguments), name)


def transpose(packs: Sequence[Pack]) -> list[Pack]:
    """Exchange the roles of pack and lane in as many packs as there are lanes."""
    parts = _transpose([pack.real for pack in packs]), _transpose([pack.imag for pack in packs])
    return [Pack(real, imag) for real, imag in zip(*parts, strict=True)]


def _transpose(rows: list[Value]) -> list[Value]:
    """Interleave single lanes, then pairs, then blocks of four. Each of these shuffles is one instruction."""
    count = len(rows)
    blocks = range(0, count, 4)
    ways = [
        (1, [block + lane for block in blocks for lane in (0, count, 1, count + 1)], 2),
        (2, [block + lane for block in blocks for lane in (0, 1, count, count + 1)], 2),
    ]
    for bit in (4, 8)[: count // 8]:
        ways.append((bit, [8 * block + lane for block in range(count // 4) for lane in range(4)], 4))
    for bit, lanes, shift in ways:
        upper = [lane + shift for lane in lanes]
        rows = [rows[i & ~bit].shuffle(rows[i | bit], upper if i & bit else lanes) for i in range(count)]
    return [rows[block + i] for block in blocks for i in (0, 2, 1, 3)]
