"""The command that fits a window at each row."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import hatfit as hf
from hatfit.cli.fit import Data, check_request
from hatfit.cli.flags import SUBSET, Reading, WeightFlags, flag, given, number_or_name
from hatfit.cli.outputs import Outputs, check_targets
from hatfit.data.atomic import replacing


def rolling(
    data: Data,
    formula: Annotated[str, Argument(metavar="FORMULA", help='The model, such as "y ~ a + b".')],
    *,
    window: Annotated[str | None, flag("Rows, or a span; by default all so far.", "N|SPAN")] = None,
    halflife: Annotated[str | None, flag("When a row counts half.", "N|SPAN")] = None,
    time: Annotated[str | None, flag("The column that orders the rows.", "COLUMN")] = None,
    by: Annotated[list[str] | None, flag("Tells series apart; repeatable.", "COLUMN")] = None,
    min_rows: Annotated[int | None, flag("The fewest rows that give a result.", "N")] = None,
    output: Annotated[
        Path | None, flag("Write every window.", "FILE.csv", "--output", "-o")
    ] = None,
    plot: Annotated[Path | None, flag("Draw the coefficients.", "FILE.png")] = None,
    weighting: WeightFlags,
    subset: Annotated[str | None, SUBSET] = None,
    reading: Reading,
) -> None:
    """Fit a formula to the window that ends at each row.

    \b
    Example:
      hatfit rolling returns.csv "stock ~ market" --window 90d --time day --by firm -o betas.csv
    """  # noqa: D301
    from hatfit.data.text.writing import write_rows

    check_request(data, formula, None, False)
    table, pictures = reading.open(data), Outputs(plot=plot)
    pictures.check(table.paths)
    check_targets([output] if output else [], [*table.paths, *filter(None, [plot])])
    options = given(window=_length(window), halflife=_length(halflife), min_rows=min_rows)
    result = hf.fit_rolling(
        formula, table, time=time, by=by or None, subset=subset, **options, **weighting.options()
    )
    if output:
        with replacing(output) as file:
            separator = "\t" if output.suffix.lower() == ".tsv" else ","
            write_rows([result.table()], file, separator, decimal_comma=False)
    pictures.write_files(result)
    print(result)


def _length(text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else number_or_name(text)
