"""The command that compiles every kernel in advance."""


def compile() -> None:
    """Compile every kernel for this processor now, so that no later fit waits for one.

    Run it after an editable install, or when you build a container image. It takes up to a
    minute, and skips the kernels that are already compiled. They are kept beside the package, or
    in NUMBA_CACHE_DIR if that is set.
    """
    from hatfit.api.warmup import compile_kernels

    print("The kernels for this processor are in", *compile_kernels(), sep="\n  ")
