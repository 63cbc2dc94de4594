"""Comparing a fit with R's. Where they differ, exact arithmetic on R's model matrix decides."""

import re
from unittest.mock import patch

import numpy as np

from tests import exact

TOLERANCE = 1e-9
ROUNDING = 1e-12  # What is left of an aliased column, or of a response that is fitted exactly.


def verdict(case, fit, predicted, r):
    """Return the kind of outcome, which begins with FAULT if hatfit is wrong, and the details."""
    if fit.nobs != len(r.rows):
        return "FAULT: other rows", f"{fit.nobs} against {len(r.rows)}"
    if list(map(_respelled, fit.names)) != list(map(_respelled, r.names)):
        mine, theirs = ([n for n in a.names if n not in b.names] for a, b in ((fit, r), (r, fit)))
        return "FAULT: other names", f"{mine[:3]} against {theirs[:3]}"
    kept, kept_by_r = ~np.isnan(fit.coef), ~np.isnan(r.coef)
    X, y = r.X * r.weights[:, None] ** 0.5, r.y * r.weights**0.5
    if (left := _remainders(X[:, kept], X[:, ~kept], of_sum=True).max(initial=0)) > ROUNDING:
        return "FAULT: dropped a column that adds something", f"{left:.1e} of it"
    units = np.linalg.norm(y) / np.linalg.norm(X[:, kept], axis=0)
    perfect = _remainders(X[:, kept], y[:, None], of_sum=True).item() < ROUNDING

    def gaps(a, coef, se, r2, predictions):
        coef_gap = np.abs(a.coef[kept] - coef) / np.maximum(np.abs(coef), 1e-4 * units)
        found = {
            "coef": coef_gap.max(initial=0),
            "se": 0 if perfect else np.abs(a.se[kept] / se - 1).max(initial=0),
            "r2": abs(a.r2 - r2) if np.ptp(r.y) else 0,
            "predict": np.abs((predicted if a is fit else r.predicted) - predictions).max()
            / (np.abs(r.y).max() or 1),
        }
        return {name: float(f"{gap:.1e}") for name, gap in found.items() if not gap <= TOLERANCE}

    same = (kept == kept_by_r).all()
    if same and not gaps(fit, r.coef[kept], r.se[kept], r.r2, r.predicted):
        if fit.names != r.names:
            return "agree, but for the spelling of a number in a name", ""
        return ("agree, on a perfect fit" if perfect else "agree"), ""
    truth = _exact(r, kept)
    target = truth.coef, truth.se, truth.r2, r.X[: len(predicted), kept] @ truth.coef
    if wrong := gaps(fit, *target):
        details = f"hatfit {wrong}, R {gaps(r, *target)}, condition {fit.condition:.0e}"
        # R rounds products and powers to float64, so its matrix poses a slightly different problem.
        if case.style == "richer" and all(gap <= 1e-13 * fit.condition for gap in wrong.values()):
            return "differ by the rounding of computed columns", details
        return "FAULT: not exact", details
    if same:
        return "R loses digits", str(gaps(r, *target))
    if (missed := _exact(r, kept_by_r).r2 - truth.r2) > TOLERANCE:
        return "FAULT: missed the optimal R²", f"by {missed:.1e}"
    extra = kept & ~kept_by_r
    left = _remainders(X[:, kept & kept_by_r], X[:, extra]).min(initial=1)
    names = np.array(r.names)[extra].tolist()
    return "R drops a column", f"{names[:3]}, of which {left:.0e} is new; R² gains {-missed:.1e}"


def solves(fit, predicted, r):
    """Tell whether a fit has the exact R² and predictions of a matrix with other columns."""
    kept = ~np.isnan(r.coef)
    truth = _exact(r, kept)
    gaps = (predicted - r.X[: len(predicted), kept] @ truth.coef) / np.abs(r.y).max()
    return np.abs([*gaps, fit.r2 - truth.r2]).max() <= TOLERANCE


def _respelled(name):
    """Write the numbers that label levels alike: R has 1e+05 for 100000, and only 15 digits."""
    return re.sub(r"(?<=\))-?\d[\d.]*(e[+-]\d+)?", lambda n: f"{float(n[0]):.14g}", name)


def _remainders(basis, columns, of_sum=False):
    """Return what each column has outside a span, over its own norm or those of all its parts."""
    q, r = np.linalg.qr(basis / np.linalg.norm(basis, axis=0))
    sizes = np.linalg.norm(columns, axis=0)
    if of_sum:
        sizes += np.abs(np.linalg.solve(r, q.T @ columns)).sum(axis=0)
    return np.linalg.norm(columns - q @ (q.T @ columns), axis=0) / np.where(sizes, sizes, 1)


def _exact(r, kept):
    intercept = r.names[0] == "(Intercept)"
    X = r.X[:, kept][:, int(intercept) :]
    equations = {"intercept": intercept, "weights": r.weights}
    try:
        return exact.solve(X, r.y, **equations)
    except AssertionError:  # Refinement cannot settle on an exact zero. Rationals are slower.
        with patch.object(exact, "MOST_RATIONAL_COLUMNS", len(kept)):
            return exact.solve(X, r.y, **equations)
