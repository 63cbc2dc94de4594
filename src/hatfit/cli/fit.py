"""The commands that print a fit."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import hatfit as hf
from hatfit.cli.flags import (
    CovFlags,
    Reading,
    RowFlags,
    Running,
    Solving,
    WeightFlags,
    flag,
    number_or_name,
)
from hatfit.cli.noise import NoiseFlags
from hatfit.cli.outputs import Outputs
from hatfit.cli.presenting import Presentation
from hatfit.cli.priors import PriorFlags
from hatfit.cli.questions import Questions
from hatfit.cli.tables import Markup, SideBySide
from hatfit.errors import OptionError

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A data file, a folder, a quoted glob, or - for stdin."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that --save wrote.")]
Standardize = Annotated[bool, flag("Penalise standardised columns.", None, "--standardize")]


def fit(
    data: Data,
    formulas: Annotated[
        list[str], Argument(metavar="FORMULA...", help='One or more models, such as "y ~ a + b".')
    ],
    *,
    outputs: Outputs,
    questions: Questions,
    side_by_side: SideBySide,
    markup: Markup,
    weighting: WeightFlags,
    rows: RowFlags,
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
    """Fit a formula to a file, and print the summary. Several formulas give one table.

    \b
    Examples:
      hatfit fit penguins.csv "mass ~ flipper * species" --cov HC3 --report mass.html
      hatfit fit readings.csv "volts ~ poly(load, 2, raw = TRUE)" --sigma error --json
      hatfit fit "sales/*.parquet" "log(units) ~ log(price)" --by store
      hatfit fit trial.csv "harvest ~ variety + soil" --anova 2 --means variety --pairs variety
      hatfit fit wages.csv "wage ~ school" "wage ~ school + age" --stars -o table.tex
    """  # noqa: D301
    check_request(data, formulas[0], ridge, standardize)
    if len(formulas) > 1 and (stray := [each for each in formulas if "~" not in each]):
        raise OptionError(f'{stray[0]!r} is no formula. Put each one in quotes, as in "y ~ a + b".')
    presentation = Presentation(outputs, questions, side_by_side, markup)
    if by:
        outputs.check_for_several()
    table = reading.open(data)
    inputs = [*table.paths, *filter(None, [noise.noise_covariance])]
    presentation.check(inputs, len(set(formulas)))
    options = weighting.options() | covariance.options() | solving.options() | running.options()
    options |= rows.options() | prior.options() | noise.options()
    if ridge is not None:
        options["ridge"] = hf.Ridge(number_or_name(ridge), standardize=standardize)
    if constraint:
        options["constraints"] = constraint
    if by:
        options["by"] = by[0] if len(by) == 1 else by
    fitting = hf.fit_groups if by else hf.fit
    presentation.present({formula: fitting(formula, table, **options) for formula in formulas})


def check_request(data: str, formula: str, ridge: str | None, standardize: bool) -> None:
    """Refuse arguments in the wrong order, and a flag that would have no effect."""
    if "~" in data and "~" not in formula and not Path(data).expanduser().exists():
        raise OptionError('the file comes first, and then the formula: DATA "y ~ x".')
    if standardize and ridge is None:
        raise OptionError("--standardize needs --ridge.")


def show(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Files that --save wrote.")],
    *,
    outputs: Outputs,
    questions: Questions,
    side_by_side: SideBySide,
    markup: Markup,
) -> None:
    """Print the summary of a saved model, or a table of several.

    \b
    Examples:
      hatfit show model.json --plot curve.png
      hatfit show pooled.json robust.json --stars -o table.tex
    """  # noqa: D301
    presentation = Presentation(outputs, questions, side_by_side, markup)
    presentation.check(models, len(set(models)))
    presentation.present({str(model): hf.load(model) for model in models})
