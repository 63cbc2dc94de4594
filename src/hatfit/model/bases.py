"""What the bases of a fit learned from its data, as the user sees it."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from hatfit.basis.base import Functions
from hatfit.basis.fourier import Harmonics
from hatfit.basis.gaussian import Gaussians
from hatfit.basis.sigmoid import Sigmoids
from hatfit.basis.smooths import Smooths
from hatfit.basis.spline import Splines
from hatfit.basis.standard import Standardization
from hatfit.design.design import Design
from hatfit.design.learning import origin_of
from hatfit.design.variables import Expansion


class Learned(SimpleNamespace):
    """The `names` of one basis's columns, and its constants, such as `centers` or `knots`."""


class Bases(dict[str, Learned]):
    """Each basis by its label. If there is only one, its attributes are here too."""

    def __getattr__(self, name: str) -> Any:
        if len(self) == 1 and not name.startswith("_"):
            return getattr(next(iter(self.values())), name)
        raise AttributeError(f"no attribute {name!r}. Choose one of the bases first: {list(self)}.")


def bases_of(design: Design) -> Bases:
    """Return copies of the constants of a design's bases."""
    variables = [v for term in design.terms for v in term.variables] + [v for _, v in design.inner]
    found = Bases()
    for variable in (v for v in variables if isinstance(v, Expansion)):
        origins = np.array(list(map(origin_of, variable.inputs)))
        found[variable.label] = Learned(
            **_constants(variable.functions, origins), names=list(variable.names)
        )
    return found


def _constants(functions: Functions, origins: Any) -> dict[str, Any]:
    """Positions are stored from `origins`, and shown as the data has them."""

    def moved(rows: Sequence[Any]) -> list[Any]:
        return list(map(np.add, rows, np.broadcast_to(origins, len(rows))))

    match functions:
        case Gaussians():
            centers, widths = functions.centers + origins, functions.each_width.copy()
            flat = (slice(None), 0) if centers.shape[1] == 1 else ...
            return {"centers": centers[flat], "widths": widths[flat]}
        case Sigmoids():
            centers = moved(list(functions.centers))
            return {"centers": _by_input(centers), "scales": _by_input(functions.each_scale)}
        case Splines():
            knots = moved(functions.knots)
            return {
                "knots": _by_input([row[1:-1] for row in knots]),
                "boundary": _by_input([row[[0, -1]] for row in knots]),
                "degree": functions.degree,
            }
        case Smooths():
            cycles = {"period": _by_input(functions.periods)} if functions.periods.any() else {}
            return {"knots": _by_input(moved(functions.knots)), **cycles}
        case Harmonics():
            return {"period": _by_input(functions.periods), "order": functions.order}
        case Standardization():
            centers = moved(list(functions.origins + functions.offsets))
            return {"center": _by_input(centers), "scale": _by_input(functions.scales)}
    return {}


def _by_input(values: Any) -> Any:
    """Return a list with an entry for each input, or for one input that entry."""
    own = [np.array(each) if np.ndim(each) else float(each) for each in values]
    return own[0] if len(own) == 1 else own
