"""What a user does with a fit. Each use returns, refuses with a HatfitError, or is a fault."""

import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks.real_data.cases import is_text

# Text in a frame stays as it is. A file has no types, so there these cells are read otherwise.
READ_OTHERWISE = {
    "outer spaces are trimmed": r"\s.*|.*\s",
    "text that spells a gap is missing": r"\.|N\.?A\.?|n\.a\.|[Nn]/[Aa]|NULL|null",
    "text that spells a date is a date": r"\d+[-/.]\w+[-/.]\d+.*|\d+ \w+ \d{4}|\w+ \d+, \d{4}",
}


@dataclass(frozen=True)
class Explained:
    """A difference that is meant."""

    why: str


def attempt(function):
    """Return a function's result and None, or None and what stopped it. A warning stops it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return function(), None
        except hf.HatfitError as error:
            return None, f"refused: {error}"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "hatfit" in frame.filename][-1:] or frames[-1:]
            return None, f"FAULT: {error!r} at {Path(last[0].filename).name}:{last[0].lineno}"


def refit(case, data=None, **options):
    return hf.fit(
        case.formula, case.data if data is None else data, weights=case.weights, **options
    )


def uses(case, fit, r, new, folder, rng):
    """Return the uses to try, by name: the quick ones always, and the others for a share."""

    def reloaded():
        fit.save(folder / "model.json")
        loaded = hf.load(folder / "model.json")
        np.testing.assert_array_equal(loaded.predict(new), fit.predict(new))
        np.testing.assert_array_equal(loaded.se, fit.se)
        str(loaded)

    def same_from(data):
        other = refit(case, data)
        assert other.nobs == fit.nobs, f"{other.nobs} rows, not {fit.nobs}"
        assert other.names == fit.names, sorted(set(other.names) ^ set(fit.names))[:4]
        np.testing.assert_allclose(other.coef, fit.coef, 1e-12, 1e-12 * np.nanmax(abs(fit.coef)))

    def from_csv():
        case.data.to_csv(folder / "table.csv", index=False, date_format="%Y-%m-%d %H:%M:%S")
        try:
            return same_from(folder / "table.csv")
        except AssertionError:
            texts = [column for _, column in case.data.items() if is_text(column)]
            for why, pattern in READ_OTHERWISE.items():
                if any(column.str.fullmatch(pattern).any() for column in texts):
                    return Explained(why)
            raise

    def from_float32():
        floats = [
            name for name, x in case.data.select_dtypes(float).items() if x.abs().max() < 1e38
        ]
        narrow = case.data.astype(dict.fromkeys(floats, np.float32))
        wide = narrow.astype(dict.fromkeys(floats, np.float64))
        single, double = refit(case, narrow), refit(case, wide)
        if single.rank < np.isfinite(r.coef).sum() and single.rank < double.rank:
            lost = [name for name in single.aliased if name not in double.aliased]
            return Explained(f"rank below R's\n{lost[:3]} R² {single.r2:.6f} against {fit.r2:.6f}")
        return None

    def by_cg():
        gap = np.abs(refit(case, solver="cg").fitted - fit.fitted).max()
        assert gap <= 1e-6 * np.abs(fit.fitted + fit.residuals).max(), f"fitted differ by {gap:.0e}"

    shares = {
        "print": (1, lambda: str(fit)),
        "anova": (1, lambda: (fit.anova(), fit.anova(2))),
        "check": (1, lambda: str(fit.check())),
        "influence": (1, fit.influence),
        "interval": (1, lambda: fit.interval(new, kind="prediction")),
        "vif": (1, fit.vif),
        "HC3": (1, lambda: str(refit(case, cov="HC3"))),
        "save and load": (1, reloaded),
        "Polars": (0.3, lambda: same_from(pl.from_pandas(case.data))),
        "CSV": (0.4, from_csv),
        "float32": (0.5, from_float32),
        "cg": (0.15, by_cg),
        "ridge": (0.15, lambda: str(refit(case, ridge="auto"))),
        "plot": (0.02, lambda: fit.plot().savefig(folder / "plot.png", dpi=30)),
        "report": (0.005, lambda: fit.report(folder / "report.html")),
    }
    return {name: use for name, (share, use) in shares.items() if rng.random() < share}
