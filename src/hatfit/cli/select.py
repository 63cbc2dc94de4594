"""The command that chooses among models."""

import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument

import hatfit as hf
from hatfit.cli.fit import Data, Standardize, check_request
from hatfit.cli.flags import (
    CovFlags,
    Reading,
    RowFlags,
    Running,
    WeightFlags,
    flag,
    given,
    number_or_name,
)
from hatfit.cli.outputs import Outputs, check_targets, print_json, record_of
from hatfit.cli.priors import PriorFlags
from hatfit.cli.questions import AnswerTable
from hatfit.cli.tables import Markup
from hatfit.errors import OptionError

_MOST_SIZES = 1000
_RANGE = re.compile(r"(\d{1,8})(?::(\d{1,8}))?(?::(\d{1,8}))?")
_TERMS = {
    "degree": "poly({}, {}, raw = TRUE)",
    "df": "bs({}, df = {})",
    "centers": "gaussian({}, {})",
}


@dataclass(frozen=True)
class Sizes:
    """Bases of several sizes to try for one variable."""

    degree: Annotated[str | None, flag("Polynomial degrees to try.", "1:10")] = None
    df: Annotated[str | None, flag("Spline sizes to try.", "4:12")] = None
    centers: Annotated[str | None, flag("Numbers of Gaussians to try.", "5:30:5")] = None
    on: Annotated[str | None, flag("Their variable; by default the first.", "TERM")] = None

    def candidates(self, formulas: list[str], table: Any) -> list[str] | dict[str, str]:
        """Return the formulas to choose among."""
        from hatfit.formula.editing import with_replacement
        from hatfit.formula.terms import expand, formula_columns, uses_dot

        ranges = given(degree=self.degree, df=self.df, centers=self.centers)
        if not ranges and self.on is None:
            return formulas
        text = formulas[0]
        names = table.select(formula_columns(text), rest=True).names if uses_dot(text) else []
        formula = expand(text, names)
        variables = {str(variable): variable for term in formula.terms for variable in term}
        on = self.on or next(iter(variables), "")
        if len(formulas) > 1 or on not in variables or not ranges:
            raise OptionError(
                "--degree, --df and --centers need one formula, and vary its first variable or "
                'the one that --on names, as in "y ~ x" --degree 1:10.'
            )
        return {
            f"{name} {size}": with_replacement(
                formula, variables[on], _TERMS[name].format(on, size) if size else None
            )
            for name, sizes in ranges.items()
            for size in _sizes(name, sizes)
        }


def _sizes(name: str, text: str) -> list[int]:
    """Read ``3``, ``1,3,9``, ``1:10`` or ``5:30:5``, with both ends included."""
    wrong = OptionError(
        f"--{name} takes whole numbers up to {_MOST_SIZES}, such as 1:10, 5:30:5 or 1,3,9, "
        f"not {text!r}."
    )
    sizes: list[int] = []
    for part in text.replace(" ", "").split(","):
        if not (found := _RANGE.fullmatch(part)):
            raise wrong
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if not step or not first <= last <= _MOST_SIZES:
            raise wrong
        sizes += range(first, last + 1, step)
    return sizes


@dataclass(frozen=True)
class Scoring:
    """How the candidates are judged."""

    criterion: Annotated[str | None, flag("cv, loo, aic, bic or evidence.", "NAME")] = None
    folds: Annotated[str | None, flag("How many folds, or each row's.", "N|COLUMN")] = None
    seed: Annotated[int | None, flag("The seed of the shuffle.", "N")] = None
    groups: Annotated[str | None, flag("Keep these rows in one fold.", "COLUMN")] = None
    time: Annotated[str | None, flag("Predict each fold from earlier rows.", "COLUMN")] = None
    one_se: Annotated[bool, flag("Prefer a simpler model within one se.", None, "--one-se")] = False

    def options(self) -> dict[str, Any]:
        """Return the library's options."""
        count = {"folds": int(self.folds)} if self.folds and self.folds.isdecimal() else {}
        return given(**asdict(self)) | count


def select(
    data: Data,
    formulas: Annotated[list[str], Argument(metavar="FORMULA...", help="One or more models.")],
    *,
    sizes: Sizes,
    ridge: Annotated[str | None, flag("Penalties to try.", "0.1,1,10")] = None,
    standardize: Standardize = False,
    prior: PriorFlags,
    scoring: Scoring,
    outputs: Outputs,
    markup: Markup,
    weighting: WeightFlags,
    rows: RowFlags,
    covariance: CovFlags,
    reading: Reading,
    running: Running,
) -> None:
    """Choose among formulas, sizes of a basis, or penalties.

    \b
    Examples:
      hatfit select co2.csv "co2 ~ year" --degree 1:10 --plot errors.png
      hatfit select cars.csv "mpg ~ wt" "mpg ~ wt + hp" "mpg ~ wt * hp" --criterion bic
    """  # noqa: D301
    check_request(data, formulas[0], ridge, standardize)
    table = reading.open(data)
    outputs.check(table.paths)
    check_targets(filter(None, [markup.output]), [*table.paths, *outputs.files])
    markup.check(as_json=outputs.as_json)
    options = scoring.options() | weighting.options() | covariance.options() | running.options()
    options |= rows.options() | prior.options()
    if ridge is not None:
        strengths = map(number_or_name, ridge.split(","))
        options["ridge"] = [hf.Ridge(each, standardize=standardize) for each in strengths]
    choice = hf.select(sizes.candidates(formulas, table), table, **options)
    outputs.write_files(choice.best, drawn=choice)
    scores = choice.table().to_dict(as_series=False)
    if markup.kind and markup.write([AnswerTable("table", f"The best is {choice.label}", scores)]):
        return
    if outputs.as_json:
        best = record_of(choice.best, outputs.coverage)
        print_json({"best": choice.label, "table": scores, **best})
    else:
        print(choice.summary(), choice.best.summary(outputs.coverage), sep="\n\n")
