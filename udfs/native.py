"""Compiles a function that is written in LLVM's instructions, with llvmlite alone.

Numba takes about half a second to load and seconds to compile, which a small job cannot repay.
"""

import ctypes
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding, ir

from trustsql.udfs.compiling import source_digest

_CHECKSUM_BYTES = sha256().digest_size
_compiling = Lock()

Kinds = tuple[np.dtype[Any] | None, ...]  # of each argument: an array's items, or None for a number


class Records(NamedTuple):
    """An argument that is an array of records."""

    pointer: Any  # to bytes
    dtype: np.dtype[Any]


def llvm_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 if dtype.names else 8 * dtype.itemsize)


class NativeFunction:
    """Takes contiguous arrays and integers, returns nothing, and lets other threads run meanwhile.

    `write` gets LLVM's builder, then each array as a pointer and each integer in 64 bits. An array
    that is written to must share no memory with another argument.
    """

    def __init__(self, write: Callable[..., None], name: str, source: Path) -> None:
        self._write, self._name, self._source = write, name, source
        # Taken now, since an upgrade may replace the files before the first call.
        self._digests = source_digest(source.parent), source_digest(Path(__file__).parent)
        self._loaded: dict[Kinds, tuple[Callable[..., None], Any]] = {}

    def __call__(self, *arguments: Any) -> None:
        kinds = tuple(each.dtype if isinstance(each, np.ndarray) else None for each in arguments)
        if kinds not in self._loaded:
            with _compiling:
                if kinds not in self._loaded:
                    self._loaded[kinds] = self._load(kinds)
        self._loaded[kinds][0](*map(_plain, arguments))

    def _load(self, kinds: Kinds) -> tuple[Callable[..., None], Any]:
        """The function, and the engine that owns its memory."""
        key = sha256(repr((self._digests, kinds, _processor(), llvmlite.__version__)).encode())
        # With numba's setting, both kinds of compiled code are kept in one place.
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or self._source.parent / "__pycache__")
        file = folder / f"{self._source.stem}.{self._name}-{key.hexdigest()[:24]}.o"
        if not (code := _read(file)):
            _keep(file, code := self._compile(kinds))
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        types = (ctypes.c_int64 if kind is None else ctypes.c_void_p for kind in kinds)
        return ctypes.CFUNCTYPE(None, *types)(engine.get_function_address(self._name)), engine

    def _compile(self, kinds: Kinds) -> bytes:
        machine, module = _machine(), ir.Module()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        types = [ir.IntType(64) if kind is None else llvm_type(kind).as_pointer() for kind in kinds]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), self._name)
        arguments = []
        for kind, argument in zip(kinds, function.args, strict=True):
            if kind is not None:
                argument.add_attribute("noalias")
            arguments.append(
                Records(argument, kind) if kind is not None and kind.names else argument
            )
        builder = ir.IRBuilder(function.append_basic_block())
        self._write(builder, *arguments)
        builder.ret_void()

        parsed = binding.parse_assembly(str(module), binding.create_context())
        parsed.verify()
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        passes = binding.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(parsed, passes)
        return bytes(machine.emit_object(parsed))


def _plain(argument: Any) -> int:
    if not isinstance(argument, np.ndarray):
        return argument.__index__()  # type: ignore[no-any-return]
    if not argument.flags.c_contiguous:
        raise ValueError("A compiled function takes only contiguous arrays.")
    return argument.ctypes.data


@cache
def _processor() -> tuple[str, str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    if name := os.environ.get("NUMBA_CPU_NAME"):  # asks for code that other processors can run
        return binding.get_process_triple(), name, os.environ.get("NUMBA_CPU_FEATURES", "")
    features = ""
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        features = binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def _machine() -> Any:
    triple, cpu, features = _processor()
    # LLVM's loader takes no position-independent code on x86.
    reloc = "static" if platform.machine().lower() in {"x86_64", "amd64"} else "default"
    return binding.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc=reloc, codemodel="jitdefault", jit=True
    )


def _read(file: Path) -> bytes | None:
    """The kept code, unless it is absent or damaged."""
    with suppress(OSError):
        kept = file.read_bytes()
        if sha256(kept[_CHECKSUM_BYTES:]).digest() == kept[:_CHECKSUM_BYTES]:
            return kept[_CHECKSUM_BYTES:]
    return None


def _keep(file: Path, code: bytes) -> None:
    with suppress(OSError):  # as in a read-only container, where each process then compiles
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(sha256(code).digest() + code)
