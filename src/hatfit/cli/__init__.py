"""The command line."""

import gc


def main() -> None:
    """Run the ``hatfit`` command."""
    # Most of a short run is imports, whose objects the collector would search again and again.
    gc.set_threshold(200_000)
    from hatfit.cli.app import run
    from hatfit.cli.signals import unwinding_on_signals

    try:
        with unwinding_on_signals():
            run()
    finally:
        gc.freeze()
