"""Where a result goes: the terminal, JSON, and files."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from hatfit.cli.flags import flag, given
from hatfit.data.atomic import replacing
from hatfit.errors import HatfitError, OptionError

_JSON_NAMES = """names coef se t p conf_int cov rss mse residual_sd sigma2_ml r2 adj_r2 f f_p loglik
aic bic chi2 chi2_p nobs n_dropped rank df_resid aliased condition digits solver converged n_iter
ridge"""
_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg", "webp", "tif", "tiff", "eps")


@dataclass(frozen=True)
class Outputs:
    """What to print, and which files to write."""

    as_json: Annotated[bool, flag("Print one JSON object.", None, "--json")] = False
    level: Annotated[float | None, flag("The intervals' coverage; by default 0.95.", "P")] = None
    save: Annotated[Path | None, flag("Write the model.", "FILE.json")] = None
    plot: Annotated[Path | None, flag("Draw a picture.", "FILE.png")] = None
    plot_kind: Annotated[str | None, flag("Which picture, such as diagnostics.", "KIND")] = None
    plot_x: Annotated[list[str] | None, flag("What to draw along; repeatable.", "NAME")] = None
    plot_extent: Annotated[
        tuple[str, str] | None, flag("The range to draw, also beyond the data.", "LOW HIGH")
    ] = None
    plot_draws: Annotated[int | None, flag("Add so many sampled curves.", "N")] = None
    plot_keep: Annotated[list[str] | None, flag("Which coefficients; repeatable.", "TEXT")] = None
    report: Annotated[Path | None, flag("Write a page with checks and plots.", "FILE.html")] = None

    @property
    def coverage(self) -> float:
        """The level of intervals."""
        return 0.95 if self.level is None else self.level

    @property
    def files(self) -> list[Path]:
        """The files to be written."""
        return [path for path in (self.save, self.plot, self.report) if path]

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse files that cannot or must not be written, before any work is done."""
        check_targets(self.files, inputs)
        if not 0 < self.coverage < 1:
            raise OptionError(f"--level is between 0 and 1, such as 0.9, not {self.coverage:g}.")
        if self.plot and self.plot.suffix[1:].lower() not in _PICTURES:
            raise OptionError(f"--plot needs a file name that ends in {', '.join(_PICTURES)}.")
        if self._view and not self.plot:
            name = next(iter(self._view))
            raise OptionError(f"--plot-{name} needs --plot, to say where the picture goes.")

    @property
    def _view(self) -> dict[str, Any]:
        x = self.plot_x or None
        kind, keep = self.plot_kind, self.plot_keep or None
        return given(kind=kind, x=x, extent=self.plot_extent, draws=self.plot_draws, keep=keep)

    def check_for_several(self) -> None:
        """Refuse the files that cannot be made of several fits."""
        if self.report:
            raise OptionError("--report needs a single response, and no groups.")
        if self._view.keys() - {"kind", "x"} or self.plot_kind not in (None, "coefficients"):
            raise OptionError(
                "the picture of several responses or groups is of their coefficients.\n"
                "  Choose them with --plot-x, and leave out the other --plot- flags."
            )

    def write_files(self, result: Any, drawn: Any = None) -> None:
        """Save a fit and report on it. The picture is of `drawn`, or else of the fit."""
        view = self._view
        if isinstance(result, Mapping):
            self.check_for_several()
            view.pop("kind", None)
        if self.save:
            result.save(self.save)
        if self.plot:
            subject = result if drawn is None or view else drawn
            figure = subject.plot(**view, **given(level=self.level if subject is result else None))
            with replacing(self.plot) as file:
                figure.savefig(file, format=self.plot.suffix[1:].lower(), dpi=150)
        if self.report:
            result.report(self.report, level=self.coverage)


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, twice to one file, or into a folder that is not there."""
    taken = list(inputs)
    for target in targets:
        place = target.expanduser().resolve()
        for other in taken:
            linked = place.exists() and other.exists() and os.path.samefile(place, other)  # noqa: PTH121
            if linked or place == other.resolve():
                raise OptionError(f"{target} is already read or written here. Choose another name.")
        if place.is_dir() or not place.parent.is_dir():
            cause = "it is a folder" if place.is_dir() else "its folder does not exist"
            raise HatfitError(f"cannot write {target}: {cause}.")
        taken.append(place)


def record_of(result: Any, level: float) -> dict[str, Any]:
    """Return a fit's results by name. Several fits give a list under each, beside `labels`."""
    if not isinstance(result, Mapping):
        record = {name: _result(result, name, level) for name in _JSON_NAMES.split()}
        if result.noise is not None:
            table = result.noise.table()
            record["noise"] = {name: table[name].to_list() for name in table.columns}
        return record
    records = [record_of(fit, level) for fit in result.values()]
    stacked = {name: [record.get(name) for record in records] for name in max(records, key=len)}
    return {"labels": list(result), **stacked, "names": records[0]["names"]}


def _result(fit: Any, name: str, level: float) -> Any:
    try:
        value = getattr(fit, name)
        return value(level) if callable(value) else value
    except HatfitError:  # Standard errors, where there are too many columns to have them.
        return None


def print_json(record: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_plain(record), default=str, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not isfinite(value) else value
