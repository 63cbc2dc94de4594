"""The commands that print a fit."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import hatfit as hf
from hatfit.cli.flags import CovFlags, Reading, Running, Solving, WeightFlags, flag, number_or_name
from hatfit.cli.noise import NoiseFlags
from hatfit.cli.outputs import Outputs, print_json, record_of
from hatfit.cli.priors import PriorFlags
from hatfit.errors import OptionError

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A data file, a folder, a quoted glob, or - for stdin."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that --save wrote.")]
Standardize = Annotated[bool, flag("Penalise standardised columns.", None, "--standardize")]


def fit(
    data: Data,
    formula: Annotated[str, Argument(metavar="FORMULA", help='The model, such as "y ~ a + b".')],
    *,
    outputs: Outputs,
    weighting: WeightFlags,
    by: Annotated[list[str] | None, flag("Fit each group apart; repeatable.", "COLUMN")] = None,
    ridge: Annotated[str | None, flag("The ridge penalty.", "NUMBER|auto|evidence")] = None,
    standardize: Standardize = False,
    prior: PriorFlags,
    noise: NoiseFlags,
    constraint: Annotated[
        list[str] | None, flag('Such as "a + b = 1", or nonnegative; repeatable.', "TEXT")
    ] = None,
    covariance: CovFlags,
    reading: Reading,
    solving: Solving,
    running: Running,
) -> None:
    """Fit a formula to a file, and print the summary.

    \b
    Examples:
      hatfit fit penguins.csv "mass ~ flipper * species" --cov HC3 --report mass.html
      hatfit fit readings.csv "volts ~ poly(load, 2, raw = TRUE)" --sigma error --json
      hatfit fit "sales/*.parquet" "log(units) ~ log(price)" --by store
    """  # noqa: D301
    check_request(data, formula, ridge, standardize)
    if by:
        outputs.check_for_several()
        if solving.options():
            raise OptionError("--by always uses the direct solver. Leave out --solver.")
    table = reading.open(data)
    outputs.check([*table.paths, *filter(None, [noise.noise_covariance])])
    options = weighting.options() | covariance.options() | solving.options() | running.options()
    options |= prior.options() | noise.options()
    if ridge is not None:
        options["ridge"] = hf.Ridge(number_or_name(ridge), standardize=standardize)
    if constraint:
        options["constraints"] = constraint
    if by:
        result = hf.fit_groups(formula, table, by=by[0] if len(by) == 1 else by, **options)
    else:
        result = hf.fit(formula, table, **options)
    _present(result, outputs)


def check_request(data: str, formula: str, ridge: str | None, standardize: bool) -> None:
    """Refuse arguments in the wrong order, and a flag that would have no effect."""
    if "~" in data and "~" not in formula and not Path(data).expanduser().exists():
        raise OptionError('the file comes first, and then the formula: DATA "y ~ x".')
    if standardize and ridge is None:
        raise OptionError("--standardize needs --ridge.")


def show(model: Model, *, outputs: Outputs) -> None:
    """Print the summary of a saved model.

    \b
    Example:
      hatfit show model.json --plot curve.png
    """  # noqa: D301
    outputs.check([model])
    _present(hf.load(model), outputs)


def _present(result: Any, outputs: Outputs) -> None:
    # Files come first, so that a reader who closes the pipe early still gets them.
    outputs.write_files(result)
    if outputs.as_json:
        print_json(record_of(result))
    else:
        print(result)
