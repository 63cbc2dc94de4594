"""The commands, and how their failures reach the user."""

import io
import re
import sys
import warnings
from collections import Counter
from dataclasses import fields
from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hatfit import __version__
from hatfit.cli.compile import compile
from hatfit.cli.fit import fit, show
from hatfit.cli.flags import Reading, with_groups
from hatfit.cli.predict import predict
from hatfit.cli.rolling import rolling
from hatfit.cli.select import select
from hatfit.cli.signals import discard_output
from hatfit.errors import FormulaError, HatfitError, OptionError
from hatfit.suggestions import meant_option, option_hint
from hatfit.terminal import encodable, printable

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


class _Command(TyperCommand):
    """A command that refuses a repeated flag, of which Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _require_known(args, self.get_params(ctx))
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for flag, times in Counter(given).items():
            if times > 1 and not flag.multiple:
                names = " or ".join([*flag.opts, *flag.secondary_opts])
                raise OptionError(f"{names} is given {times} times. Give it once.")
        return rest


def _require_known(args: list[str], parameters: list[Any]) -> None:
    """Refuse an unknown flag. Typer would propose any that looks like it, whatever that means."""
    flags = {name: each for each in parameters for name in (*each.opts, *each.secondary_opts)}
    words = iter(args)
    for word in takewhile("--".__ne__, words):
        name, equals, _ = word.partition("=")
        if name.startswith("--") and name not in flags:
            known = [each[2:].replace("-", "_") for each in flags if each.startswith("--")]
            typed = name[2:].replace("-", "_")
            meant = meant_option(typed, known)
            hint = (
                f" Did you mean --{meant.replace('_', '-')}?"
                if meant
                else option_hint(typed, known)
            )
            raise OptionError(f"there is no flag {name}.{hint}\n  --help lists the flags.")
        if name.startswith("-") and name in flags and not (equals or flags[name].is_flag):
            next(words, None)  # Its value may look like a flag.


app = typer.Typer(
    name="hatfit",
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (fit, predict, select, rolling, show, compile):
    app.command(cls=_Command)(with_groups(_command))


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
        discard_output()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except MemoryError as error:
        remedy = "Use fewer columns, levels or groups, or a machine with more memory."
        _report("error", f"out of memory. {error}".strip() + f"\n  {remedy}")
        sys.exit(FAILED)
    except (HatfitError, OSError) as error:
        _report("error", str(error))
        sys.exit(MISUSED if isinstance(error, OptionError | FormulaError) else FAILED)


def _report(kind: str, message: str) -> None:
    lines = map(printable, _with_flags(message).split("\n"))
    print(f"{kind}:", encodable("\n".join(lines), sys.stderr), file=sys.stderr)


def _with_flags(message: str) -> str:
    """Write the library's options, such as ``footer=1``, as the flags that set them."""
    names = [field.name for field in fields(Reading)]
    names += ["weights", "sigma", "missing", "solver", "ridge", "max_iter", "tol", "step"]
    names += ["cov", "criterion", "folds", "groups", "time", "subset", "counts"]
    for call, flag in _CALLS.items():
        message = message.replace(call, flag)
    value = r"'[^']*'|\"[^\"]*\"|-?\w+(?:\.\d+)?"
    option = rf"(?<![\w'\"])({'|'.join(names)})=(\[(?:{value}|[., ])*+\]|{value}|)"

    def as_flags(found: re.Match[str]) -> str:
        flag, values = f"--{found[1].replace('_', '-')}", re.findall(value, found[2])
        return " ".join(f"{flag} {each}" for each in values) or flag

    return re.sub(option, as_flags, message)
