"""The kinds of plot. Each gathers what it shows before any figure is made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from reprlib import repr as brief
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hatfit.errors import HatfitError, OptionError, suggestion
from hatfit.inference.estimate import Estimate
from hatfit.model.inputs import Input
from hatfit.model.pictures.basis_plots import families
from hatfit.model.pictures.convergence_plots import contours, convergence
from hatfit.model.pictures.effects import has_few_levels, partial_effects, whole_effect
from hatfit.model.pictures.residual_plots import residuals_of
from hatfit.model.pictures.ridge_plots import ridge_path
from hatfit.model.pictures.scene import Scene
from hatfit.model.predicting import Predicting
from hatfit.report import coefficients, projection
from hatfit.report.basis_functions import draw_family
from hatfit.report.diagnostics import PANELS
from hatfit.report.effects import draw_effects, draw_fit
from hatfit.report.panels import Picture

_MOST_PANELS, _MOST_COEFFICIENTS = 12, 40

# These draw themselves, on one pair of axes.
_OF_SOLVERS: Mapping[str, Callable[[Estimate, Axes | None], Figure]] = {
    "convergence": convergence,
    "contours": contours,
    "ridge": ridge_path,
}


@dataclass(frozen=True, eq=False)
class Pictures:
    """The pictures of one fit. `x` names the inputs to show, or is None for the first few."""

    fit: Predicting
    x: Any = None
    level: float = 0.95

    @cached_property
    def _scene(self) -> Scene:
        return Scene.of(self.fit)

    @property
    def _response(self) -> str:
        return self.fit._estimate.design.response_names[self.fit._estimate.response]

    @property
    def has_inputs(self) -> bool:
        """Whether there is anything to draw a curve along."""
        kinds = self.fit._estimate.design.inputs.values()
        return bool(kinds) and "sparse" not in kinds

    def _chosen(self, default: Sequence[Input]) -> Sequence[Input]:
        if self.x is None:
            return default[:_MOST_PANELS]
        named = {each.name: each for each in self._scene.inputs}
        names = list(self.x) if isinstance(self.x, list | tuple) and self.x else [self.x]
        for name in names:
            if not isinstance(name, str) or name not in named:
                raise OptionError(
                    f"the model has no input {brief(name)}.{suggestion(str(name), named)}\n"
                    f"  Its inputs are {', '.join(map(repr, list(named)[:20]))}."
                )
        return [named[name] for name in names]

    def whole(self) -> Picture:
        """Return the fullest view of the fit that its inputs allow."""
        if not self.has_inputs or not self._scene.inputs:
            return self.coefficients()
        x, *others = sorted(self._scene.inputs, key=lambda each: bool(each.levels))
        grouped = len(others) == 1 and not x.levels and has_few_levels(others[0])
        if (others and not grouped) or (self.x is not None and self._chosen([]) != [x]):
            return self.effects()
        effect = whole_effect(self._scene, x, others[0] if others else None, self.level)
        return Picture(lambda axes: draw_fit(axes[0], effect, self._response, self.level))

    def effects(self) -> Picture:
        """Return the partial effect of each input."""
        inputs = self._scene.inputs
        if not inputs:
            raise HatfitError('the model has no inputs. Try kind="coefficients".')
        effects = partial_effects(self._scene, self._chosen(inputs), self.level)
        held = "typical values" if self._scene.has_rows else "mid-range or baseline"
        title = f"Partial effects, with {100 * self.level:g}% bands: other inputs at {held}"
        if len(effects) < len(inputs):
            title += f" ({len(effects)} of {len(inputs):,} inputs)"
        draw = partial(draw_effects, effects=effects, response=self._response)
        return Picture(draw, len(effects), title=title)

    def diagnostics(self, names: Sequence[str] = tuple(PANELS)) -> Picture:
        """Return these plots of the residuals."""
        residuals = residuals_of(self.fit._estimate)

        def draw(axes: Sequence[Axes]) -> None:
            for ax, name in zip(axes, names, strict=True):
                PANELS[name](ax, residuals)

        return Picture(draw, len(names))

    def coefficients(self) -> Picture:
        """Return the coefficients. The intercept, which would dwarf them, shows only if alone."""
        fit, names, limits = self.fit, self.fit.names, self.fit.conf_int(self.level)
        rows = np.arange(int(fit._estimate.design.intercept and len(names) > 1), len(names))
        label = f"coefficient, with its {100 * self.level:g}% interval"
        if len(rows) > _MOST_COEFFICIENTS:
            label += f": the {_MOST_COEFFICIENTS} clearest of {len(rows):,}"
            with np.errstate(all="ignore"):
                clearest = np.argsort(-np.abs(fit.coef / fit.se)[rows])[:_MOST_COEFFICIENTS]
            rows = np.sort(rows[clearest])

        def draw(axes: Sequence[Axes]) -> None:
            shown = [names[j] for j in rows]
            coefficients.draw_coefficients(axes[0], shown, fit.coef[rows], limits[rows])
            axes[0].set_xlabel(label)

        return Picture(draw, size=coefficients.figure_size(len(rows)))

    def basis(self) -> Picture:
        """Return the basis functions of each numeric input, leaving out those that are plain."""
        numeric = [each for each in self._scene.inputs if each.extent is not None]
        direct = self.fit._estimate.design.direct
        chosen = self._chosen([each for each in numeric if each.name not in direct] or numeric)
        found = (families(self._scene, each) for each in chosen if each.extent is not None)
        shown = [family for own in found for family in own][:_MOST_PANELS]
        if not shown:
            raise HatfitError("the model has no functions of a numeric input to draw.")

        def draw(axes: Sequence[Axes]) -> None:
            for ax, family in zip(axes, shown, strict=True):
                draw_family(ax, family)

        return Picture(draw, len(shown), title="Basis functions")

    def projection(self) -> Picture:
        """Return the triangle of the response, its projection and the residual."""
        estimate = self.fit._estimate
        if estimate.solution.ridge:
            raise HatfitError('a penalised fit is not a projection. Try kind="ridge".')
        lengths = max(estimate.solution.explained_norm, 0.0), estimate.residual_norm
        facts, centred = (self._response, *lengths, estimate.rank), estimate.design.intercept
        return Picture(
            lambda axes: projection.draw_projection(axes[0], *facts, centred=centred),
            size=projection.figure_size(*lengths),
        )


_KINDS: Mapping[str, Callable[[Pictures], Picture]] = {
    "fit": Pictures.whole,
    "effects": Pictures.effects,
    "diagnostics": Pictures.diagnostics,
    **{name: partial(Pictures.diagnostics, names=[name]) for name in PANELS},
    "coefficients": Pictures.coefficients,
    "basis": Pictures.basis,
    "projection": Pictures.projection,
}


def plot(fit: Predicting, kind: object, ax: Any, x: Any, level: float) -> Figure:
    """Draw one kind of plot."""
    kinds = [*_KINDS, *_OF_SOLVERS]
    if not isinstance(kind, str) or kind not in kinds:
        raise OptionError(
            f"there is no kind of plot {brief(kind)}.{suggestion(str(kind), kinds)}\n"
            f"  The kinds are {', '.join(map(repr, kinds))}."
        )
    if x is not None and kind not in ("fit", "effects", "basis"):
        raise OptionError(f"x chooses the inputs of 'fit', 'effects' and 'basis', not of {kind!r}.")
    if kind in _OF_SOLVERS:
        return _OF_SOLVERS[kind](fit._estimate, ax)
    return _KINDS[kind](Pictures(fit, x, level)).show(ax)
