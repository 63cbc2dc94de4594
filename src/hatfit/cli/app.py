"""The commands, and how their failures reach the user."""

import io
import os
import re
import sys
import warnings
from dataclasses import fields
from typing import Annotated

import typer

from hatfit import __version__
from hatfit.cli.fit import fit, show
from hatfit.cli.flags import Reading, with_groups
from hatfit.cli.predict import predict
from hatfit.cli.select import select
from hatfit.errors import FormulaError, HatfitError, OptionError
from hatfit.terminal import printable

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

_EXAMPLES = """\b
Examples:
  hatfit fit co2.csv "co2 ~ poly(year, 2) + fourier(year, 2, 1)" --save co2.json
  hatfit predict co2.json future.csv --interval prediction -o forecast.csv
  hatfit select co2.csv "co2 ~ year" --degree 1:10
  hatfit show co2.json
"""

_CALLS = {
    "hf.Cluster(groups)": "--cluster COLUMN",
    "hf.NeweyWest(lag)": "--newey-west LAG",
    ", 'auto' or hf.Ridge(...)": " or 'auto'",
}

app = typer.Typer(
    name="hatfit",
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (fit, predict, select, show):
    app.command()(with_groups(_command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hatfit {__version__}")
        raise typer.Exit


@app.callback()
def _hatfit(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Linear least squares that is right to the last digit."""


def run() -> None:
    """Run a command. The exit code is 1 for a failure, and 2 for a mistake in the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_: _report("warning", str(message))
    try:
        try:
            app(prog_name="hatfit")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has all that it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (HatfitError, OSError, MemoryError) as error:
        _report("error", str(error) or "out of memory.")
        sys.exit(MISUSED if isinstance(error, OptionError | FormulaError) else FAILED)


def _report(kind: str, message: str) -> None:
    lines = map(printable, _with_flags(message).split("\n"))
    print(f"{kind}:", "\n".join(lines), file=sys.stderr)


def _with_flags(message: str) -> str:
    """Write the library's options, such as ``footer=1``, as the flags that set them."""
    names = [field.name for field in fields(Reading)]
    names += ["weights", "sigma", "missing", "solver", "ridge", "max_iter", "tol", "step"]
    names += ["cov", "criterion", "folds", "groups", "time"]
    for call, flag in _CALLS.items():
        message = message.replace(call, flag)
    option = rf"(?<![\w'\"])({'|'.join(names)})=(?:\[?('[^']*'|\"[^\"]*\"|\w+)\]?)?"
    return re.sub(option, lambda m: f"--{m[1].replace('_', '-')} {m[2] or ''}".strip(), message)
