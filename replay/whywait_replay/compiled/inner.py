"""Compiling the kernel as a whole rather than function by function.

numba optimises each function, with all that it calls, and generates machine code for it, so deep code
is compiled many times over. Here an inner function stops at LLVM's IR, and only the entry point that
links it is optimised, as one program. Without this, compiling takes 77% longer.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from whywait_replay.compiled.rows import widened


class _NoMachineCode:
    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        """There is no address at which to store it."""


class _IntermediateLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to the entry point."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _IntermediateCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        library = _IntermediateLibrary(_NoMachineCode(target_context.codegen()), "inner")
        super().__init__(typing_context, target_context, library, *rest)


class _WholeProgramLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Private functions can be inlined and dropped, and lose the status that each call returns.
        # Without this, a replay takes 12% to 34% longer.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = "internal"
        super()._optimize_final_module()


class WholeProgramCompiler(Compiler):
    """For entry points."""

    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        library = _WholeProgramLibrary(target_context.codegen(), "entry")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *rest)


class InnerFunction(CPUDispatcher):
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = options | {"no_cpython_wrapper": True}  # 5% of compiling
        super().__init__(function, locals={}, targetoptions=options, pipeline_class=_IntermediateCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Else numba compiles a copy for each width of integer and each constant: 12% more compiling.
        return super().get_call_template(tuple(map(widened, args)), kws)

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)
