"""The command that predicts."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import hatfit as hf
from hatfit.cli.fit import Data, Model
from hatfit.cli.flags import Reading, WeightFlags, flag, given
from hatfit.cli.outputs import check_targets
from hatfit.data.atomic import replacing
from hatfit.errors import OptionError
from hatfit.terminal import encodable, printable

_NOT_TEXT = (".parquet", ".xlsx", ".xls", ".gz", ".json")


def predict(
    model: Model,
    data: Data,
    *,
    output: Annotated[Path | None, flag("Write here.", "FILE.csv", "--output", "-o")] = None,
    interval: Annotated[str | None, flag("Add intervals.", "confidence|prediction")] = None,
    level: Annotated[float | None, flag("Their coverage; by default 0.95.", "P")] = None,
    scale: Annotated[
        str | None, flag("With original, undo a transform such as log(y).", "fitted|original")
    ] = None,
    conditional: Annotated[
        bool, flag("Start from each AR(1) series' last residual.", None, "--conditional")
    ] = False,
    weighting: WeightFlags,
    reading: Reading,
) -> None:
    """Copy a file as CSV, with a column of predictions added.

    \b
    Example:
      hatfit predict model.json new.csv --interval prediction -o out.csv
    """  # noqa: D301
    from hatfit.data.text.writing import write_rows
    from hatfit.model.streaming import predicted_rows, scale_note

    options = given(level=level) | weighting.options()
    if options and interval is None:
        raise OptionError(f"--{next(iter(options))} needs --interval.")
    options |= given(conditional=conditional or None, scale=scale)
    fitted, table = hf.load(model), reading.open(data)
    check_targets([output] if output else [], [model, *table.paths])
    suffix = output.suffix.lower() if output else ""
    if suffix in _NOT_TEXT:
        raise OptionError(f"predictions are written as text. Name a .csv or .tsv, not {output}.")
    (separator, commas), rows = predicted_rows(fitted, table, interval, **options)
    if suffix == ".tsv" or separator != ";":
        separator = "\t" if suffix == ".tsv" else ";" if commas else ","
    stdout = cast(BinaryIO, _Terminal()) if sys.stdout.isatty() else sys.stdout.buffer
    with replacing(output) if output else nullcontext(stdout) as file:
        write_rows(rows, file, separator, decimal_comma=commas)
    if note := scale_note(fitted, scale):
        print("note:", encodable(printable(note), sys.stderr), file=sys.stderr)


class _Terminal:
    """Shows rows on a terminal, which would act on any escape code in a cell."""

    def write(self, rows: bytes) -> None:
        lines = map(printable, rows.decode().split("\n"))
        sys.stdout.write(encodable("\n".join(lines)))
