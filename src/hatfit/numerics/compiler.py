"""Numba's compiler, less the work that kernels do not need.

Numba has no public way to leave out a pass or to replace a code library.
"""

import gc
from typing import Any

from numba import _dynfunc
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Kernels have no closures, `with` blocks, array expressions or loops over literals.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)


class KernelCompiler(Compiler):  # type: ignore[misc]
    """Compiles a function that Python calls."""

    def define_pipelines(self) -> list[Any]:
        """Return Numba's pipeline, without the passes that would find nothing to do."""
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """Pause the collector, which would search the compiler's objects again and again."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class StepCompiler(KernelCompiler):
    """Compiles a step, as far as optimised LLVM code. Each kernel links its own copy of that."""

    def compile_extra(self, function: Any) -> Any:
        """Make no machine code, since the step never runs by itself."""
        context = self.state.targetctx
        self.state.library = _StepLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        step = super().compile_extra(function)
        step.library.finalize()
        # Callers find a step by its entry point, which has no code here.
        module = step.fndesc.lookup_module()
        entry = _dynfunc.make_function(module, function.__name__, "", 0, step.environment, ())
        context.insert_user_function(entry, step.fndesc, [step.library])
        return step._replace(entry_point=entry)


class _StepLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
