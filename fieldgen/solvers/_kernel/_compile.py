"""Compile vector code for this machine's processor, with LLVM."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir

from fieldgen.solvers._kernel._vectors import INT32, INTEGER, Memory, Value, declare

# In x86's control register, the bits that make denormal numbers, which are slow, count as zero.
_FLUSH_BITS = 0x8040

Emitter = Callable[..., None]


class Library:
    """Compiled functions `(work, argument)`, which release the GIL. `work` is the address of real numbers.

    An emitter writes one. It is given the `Memory` and the integer `Value`.
    """

    def __init__(self, emitters: Mapping[str, Emitter], dtype: np.dtype, lanes: int) -> None:
        module = ir.Module()
        real = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        for name, emit in emitters.items():
            function = ir.Function(module, ir.FunctionType(ir.VoidType(), [real.as_pointer(), INTEGER]), name)
            builder = ir.IRBuilder(function.append_basic_block())
            with _denormals_flushed(builder):
                emit(Memory(builder, function.args[0], lanes), Value(builder, function.args[1]))
            builder.ret_void()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        self._functions = {name: prototype(self._engine.get_function_address(name)) for name in emitters}

    def __getitem__(self, name: str) -> Any:
        return self._functions[name]


@cache
def vector_bytes() -> int:
    """The width of this processor's vectors, for which AVX2's stands if they are narrower."""
    return 64 if binding.get_host_cpu_features().get("avx512f") else 32


def call(name: str, work: Memory, argument: Value | int) -> None:
    """Call an earlier function of the library."""
    raw = argument.raw if isinstance(argument, Value) else INTEGER(argument)
    work.builder.call(work.builder.module.globals[name], [work.start, raw])


def memory_at(address: Value, like: Memory) -> Memory:
    """The memory that an integer argument points to."""
    return Memory(like.builder, like.builder.inttoptr(address.raw, like.start.type), like.lanes)


def by_lane(name: str, *arguments: Value) -> Value:
    """Apply a function of C's maths library to each lane."""
    caller, kind = arguments[0].builder, arguments[0].raw.type
    function = declare(caller, f"{name}_by_lane", kind, [kind] * len(arguments))
    if function.is_declaration:
        builder, result = ir.IRBuilder(function.append_basic_block()), kind(None)
        suffix = "f" if isinstance(kind.element, ir.FloatType) else ""
        scalar = declare(builder, name + suffix, kind.element, [kind.element] * len(arguments))
        for lane in map(INT32, range(kind.count)):
            value = builder.call(scalar, [builder.extract_element(each, lane) for each in function.args])
            result = builder.insert_element(result, value, lane)
        builder.ret(result)
    return Value(caller, caller.call(function, [argument.raw for argument in arguments]))


@contextmanager
def _denormals_flushed(builder: ir.IRBuilder) -> Iterator[None]:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        yield
        return
    before, during = builder.alloca(INT32), builder.alloca(INT32)
    read, write = (
        declare(builder, f"llvm.x86.sse.{name}mxcsr", ir.VoidType(), [before.type]) for name in ("st", "ld")
    )
    builder.call(read, [before])
    builder.store(builder.or_(builder.load(before), INT32(_FLUSH_BITS)), during)
    builder.call(write, [during])
    yield
    builder.call(write, [before])
