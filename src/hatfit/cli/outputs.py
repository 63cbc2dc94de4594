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
    save: Annotated[Path | None, flag("Write the model.", "FILE.json")] = None
    plot: Annotated[Path | None, flag("Draw a picture.", "FILE.png")] = None
    plot_kind: Annotated[str | None, flag("Which picture, such as diagnostics.", "KIND")] = None
    report: Annotated[Path | None, flag("Write a page with checks and plots.", "FILE.html")] = None

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse files that cannot or must not be written, before any work is done."""
        check_targets([path for path in (self.save, self.plot, self.report) if path], inputs)
        if self.plot and self.plot.suffix[1:].lower() not in _PICTURES:
            raise OptionError(f"--plot needs a file name that ends in {', '.join(_PICTURES)}.")
        if self.plot_kind and not self.plot:
            raise OptionError("--plot-kind needs --plot, to say where the picture goes.")

    def require_no_pictures(self) -> None:
        """Refuse the files that cannot be made of several fits."""
        if self.plot or self.report:
            raise OptionError("--plot and --report need a single response, and no groups.")

    def write_files(self, result: Any, drawn: Any = None) -> None:
        """Save a fit and report on it. The picture is of `drawn`, or else of the fit."""
        if isinstance(result, Mapping):
            self.require_no_pictures()
        if self.save:
            result.save(self.save)
        if self.plot:
            subject = result if drawn is None or self.plot_kind else drawn
            figure = subject.plot(**given(kind=self.plot_kind))
            with replacing(self.plot) as file:
                figure.savefig(file, format=self.plot.suffix[1:].lower(), dpi=150)
        if self.report:
            result.report(self.report)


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


def record_of(result: Any) -> dict[str, Any]:
    """Return a fit's results by name. Several fits give a list under each, beside `labels`."""
    if not isinstance(result, Mapping):
        return {name: _result(result, name) for name in _JSON_NAMES.split()}
    records = [record_of(fit) for fit in result.values()]
    stacked = {name: [record[name] for record in records] for name in records[0]}
    return {"labels": list(result), **stacked, "names": records[0]["names"]}


def _result(fit: Any, name: str) -> Any:
    try:
        value = getattr(fit, name)
        return value() if callable(value) else value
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
