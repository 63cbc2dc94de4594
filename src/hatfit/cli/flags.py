"""Groups of flags that several commands share, each standing for options of the library."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

from typer import Option

import hatfit as hf
from hatfit.errors import OptionError


def flag(help: str, metavar: str | None = None, *names: str) -> Any:
    """Describe a flag."""
    return Option(*names, help=help, metavar=metavar, show_default=False)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one flag for each field of the dataclasses among its parameters."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in members[name]})
        command(**given)

    listed = (each for name, p in own.items() for each in members.get(name, {name: p}).values())
    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in listed]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat


def number_or_name(text: str | None) -> Any:
    """Read a value that is a number if it looks like one."""
    with suppress(ValueError):
        return None if text is None else float(text)
    return text


def given(**options: Any) -> dict[str, Any]:
    """Leave out the options that were not given, so that the library's defaults hold."""
    return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class Reading:
    """How to read a file: the options of `hatfit.read`."""

    separator: Annotated[str | None, flag("The character between fields.", "CHAR")] = None
    decimal: Annotated[str | None, flag("The decimal mark.", "CHAR")] = None
    thousands: Annotated[str | None, flag("The mark between groups of digits.", "CHAR")] = None
    encoding: Annotated[str | None, flag("The text's encoding, if not UTF-8.", "NAME")] = None
    sheet: Annotated[str | None, flag("A sheet's name, or #0 for the first.", "NAME")] = None
    skip: Annotated[int | None, flag("The lines above the header.", "N")] = None
    names: Annotated[
        list[str] | None, flag("The columns' names, if there is no header.", "A,B,...")
    ] = None
    skip_after_header: Annotated[int | None, flag("The lines between header and data.", "N")] = None
    footer: Annotated[int | None, flag("The lines to leave out at the end.", "N")] = None
    day_first: Annotated[
        bool | None, flag("How to read 01/02/2024.", None, "--day-first/--month-first")
    ] = None
    first_year: Annotated[int | None, flag("The earliest of the two-digit years.", "YEAR")] = None
    na: Annotated[list[str] | None, flag("A spelling of missing; repeatable.", "TEXT")] = None
    text: Annotated[list[str] | None, flag("A column of labels; repeatable.", "COLUMN")] = None
    numbers: Annotated[list[str] | None, flag("A column of numbers; repeatable.", "COLUMN")] = None

    def open(self, path: str) -> Any:
        """Return the file or files as a table."""
        options = given(**asdict(self))
        if self.names:
            options["names"] = [name for each in self.names for name in each.split(",")]
        if self.sheet and self.sheet.startswith("#") and self.sheet[1:].isdecimal():
            options["sheet"] = int(self.sheet[1:])
        return hf.read(path, **options)


@dataclass(frozen=True)
class WeightFlags:
    """How much each row counts."""

    weights: Annotated[
        list[str] | None, flag("Relative precisions. Give one, or one for each response.", "COLUMN")
    ] = None
    sigma: Annotated[
        list[str] | None, flag("Known standard deviations, given likewise.", "COLUMN|NUMBER")
    ] = None

    def options(self) -> dict[str, Any]:
        """Return the library's options."""
        named = given(weights=self.weights or None, sigma=self.sigma or None)
        return {k: list(v) if len(v) > 1 else number_or_name(v[0]) for k, v in named.items()}


SUBSET = flag("Fit only the rows that meet this, such as 'age >= 18'.", "CONDITION")


@dataclass(frozen=True)
class RowFlags:
    """Which rows are fitted, and how often each occurred."""

    subset: Annotated[str | None, SUBSET] = None
    counts: Annotated[
        str | None, flag("Frequency weights: how many times each row occurred.", "COLUMN")
    ] = None

    def options(self) -> dict[str, Any]:
        """Return the library's options."""
        return given(**asdict(self))


@dataclass(frozen=True)
class Running:
    """Which rows are used, and where the work runs."""

    missing: Annotated[
        str | None,
        flag(
            "What an incomplete row means; with each, a response keeps its own.", "drop|error|each"
        ),
    ] = None
    threads: Annotated[int | None, flag("The cores to use; by default all.", "N")] = None
    progress: Annotated[bool | None, flag("Whether to show a progress bar.")] = None
    scheduler: Annotated[
        str | None, flag("A Dask scheduler, whose workers read the files.", "ADDRESS")
    ] = None

    def options(self) -> dict[str, Any]:
        """Return the library's options. A client stays open until the command ends."""
        options = given(**asdict(self))
        if (address := options.pop("scheduler", None)) is not None:
            try:
                from hatfit.engines.dask import connect
            except ModuleNotFoundError:
                raise OptionError('--scheduler needs Dask: pip install "hatfit[dask]".') from None
            options["client"] = connect(address)
        return options


@dataclass(frozen=True)
class CovFlags:
    """How standard errors are computed."""

    cov: Annotated[str | None, flag("classical, or HC0 to HC3.", "KIND")] = None
    cluster: Annotated[
        list[str] | None, flag("Cluster the standard errors. Repeat it for several ways.", "COLUMN")
    ] = None
    newey_west: Annotated[int | None, flag("Allow for autocorrelation.", "LAG")] = None
    order_by: Annotated[str | None, flag("The times, for --newey-west.", "COLUMN")] = None

    def options(self) -> dict[str, Any]:
        """Return the library's option."""
        if self.order_by is not None and self.newey_west is None:
            raise OptionError("--order-by needs --newey-west.")
        if len(given(cov=self.cov, cluster=self.cluster, lag=self.newey_west)) > 1:
            raise OptionError("give only one of --cov, --cluster and --newey-west.")
        if self.cluster is not None:
            return {"cov": hf.Cluster(*self.cluster)}
        return given(
            cov=self.cov
            if self.newey_west is None
            else hf.NeweyWest(self.newey_west, self.order_by)
        )


@dataclass(frozen=True)
class Solving:
    """The solver and its settings."""

    solver: Annotated[str | None, flag("auto, direct, gd, sgd or cg.", "NAME")] = None
    tol: Annotated[float | None, flag("How near the minimiser to stop.", "X")] = None
    max_iter: Annotated[int | None, flag("Stop after so many iterations.", "N")] = None
    precondition: Annotated[str | None, flag("yes, diagonal, full or no.", "HOW")] = None
    start: Annotated[str | None, flag("A saved model to start from.", "MODEL")] = None
    step: Annotated[float | None, flag("The step of gd or sgd.", "X")] = None
    momentum: Annotated[float | None, flag("The momentum of gd.", "X")] = None
    batch_size: Annotated[int | None, flag("The rows in a step of sgd.", "N")] = None
    decay: Annotated[float | None, flag("How fast the step of sgd falls.", "X")] = None
    average: Annotated[bool | None, flag("Whether sgd averages its iterates.")] = None
    variance_reduction: Annotated[bool | None, flag("Whether sgd corrects its gradients.")] = None
    shuffle: Annotated[bool | None, flag("Whether sgd shuffles the rows.")] = None
    seed: Annotated[int | None, flag("The seed of sgd.", "N")] = None

    def options(self) -> dict[str, Any]:
        """Return the library's option."""
        settings = given(**asdict(self))
        name = settings.pop("solver", None)
        if not settings:
            return given(solver=name)
        kinds: dict[str | None, Any] = {"gd": hf.GD, "sgd": hf.SGD, "cg": hf.CG}
        for setting in settings:
            if name not in kinds or setting not in inspect.signature(kinds[name]).parameters:
                stray = setting.replace("_", "-")
                raise OptionError(f"--{stray} is no setting of --solver {name or 'auto'}.")
        if self.precondition is not None:
            words = {"yes": True, "no": False}
            settings["precondition"] = words.get(self.precondition, self.precondition)
        if self.start is not None:
            settings["start"] = hf.load(self.start)
        return {"solver": kinds[name](**settings)}
