"""What the plot of basis functions needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hatfit.basis.fourier import Harmonics
from hatfit.design.variables import Expansion, Factor, Numeric
from hatfit.formula.syntax import Name
from hatfit.model.inputs import Input
from hatfit.model.pictures.scene import Scene, axis_of, grid_along
from hatfit.numerics.double import Double
from hatfit.report.basis_functions import Family

_MOST_FUNCTIONS = 200


def families(scene: Scene, x: Input) -> list[Family]:
    """Return the functions that vary with a numeric input: each basis, then all the rest."""
    terms = scene.fit._estimate.design.plain.terms
    variables = {v.label: v for term in terms for v in term.variables}.values()
    bases: list[list[Numeric | Expansion]]
    bases = [[v] for v in variables if isinstance(v, Expansion) and len(v.names) > 1]
    rest = [v for v in variables if not isinstance(v, Factor) and [v] not in bases]
    found = (_family(scene, x, group) for group in (*bases, rest) if group)
    return [family for family in found if family.names]


def _family(scene: Scene, x: Input, variables: Sequence[Numeric | Expansion]) -> Family:
    at = grid_along(_first_periods(x, variables[0]))
    rows = scene.rows_along(x, at)
    known = scene.fit._estimate.design.known(rows)
    values = Double.side_by_side([each.values(rows, known) for each in variables]).high
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    varying = varying[:: 1 + len(varying) // _MOST_FUNCTIONS]
    names = [name for each in variables for name in each.names]
    return Family(axis_of(x), at, values[:, varying], [names[j] for j in varying])


def _first_periods(x: Input, variable: Numeric | Expansion) -> Input:
    """Narrow an input to two periods of its waves, since more would be a blur."""
    waves = variable.functions if isinstance(variable, Expansion) else None
    if not isinstance(waves, Harmonics) or not x.extent or not isinstance(variable.inputs[0], Name):
        return x
    return replace(x, extent=(x.extent[0], min(x.extent[1], x.extent[0] + 2 * waves.periods[0])))
