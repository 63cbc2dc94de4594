"""A fitted noise model as JSON values."""

from typing import Any

from hatfit.model.storage.floats import floats_of, numbers_of
from hatfit.model.storage.saved_design import design_from_json, design_to_json
from hatfit.noise.autoregressive import Autoregression, Decay, Ends
from hatfit.noise.covariance import GivenCovariance
from hatfit.noise.model import FittedNoise, Part
from hatfit.noise.robust import Bisquare, Huber, RobustScale
from hatfit.noise.variance import Terms, VarianceFunction
from hatfit.numerics.double import Double

_ESTIMATORS = {"Huber": Huber, "Bisquare": Bisquare}


def noise_to_json(noise: FittedNoise) -> dict[str, Any]:
    """Describe a noise model."""
    parts = list(map(_part_to_json, noise.parts))
    return {"parts": parts, "method": noise.method, "likelihood": noise.likelihood}


def noise_from_json(saved: dict[str, Any]) -> FittedNoise:
    """Rebuild a noise model."""
    method, likelihood = (saved[key] and str(saved[key]) for key in ("method", "likelihood"))
    return FittedNoise(tuple(map(_part_from_json, saved["parts"])), method, likelihood)


def _pairs(values: Double) -> Any:
    return numbers_of(values.stacked()[:, 0, : len(values.high)])


def _part_to_json(part: Part) -> dict[str, Any]:
    if isinstance(part, VarianceFunction):
        return {
            "kind": "variance",
            "design": part.terms.design and design_to_json(part.terms.design),
            "places": dict(part.terms.places),
            "coef": numbers_of(part.row[:, 0, : len(part.errors)]),
            "errors": numbers_of(part.errors),
        }
    if isinstance(part, Autoregression):
        return {
            "kind": "AR1",
            "time": part.time,
            "by": list(part.by),
            "time_kind": part.kind,
            "step": part.decay.step,
            "on_grid": part.decay.on_grid,
            "theta": part.theta,
            "error": numbers_of(part.error),
            "labels": list(map(list, part.ends.labels)),
            "last_times": _pairs(part.ends.times),
            "last_residuals": numbers_of(part.ends.residuals),
        }
    if isinstance(part, RobustScale):
        counts = {"rows": part.rows, "halved": part.halved}
        kind, k = type(part.estimator).__name__, float(part.estimator.k)
        return {"kind": kind, "k": k, "scale": part.scale, **counts}
    assert isinstance(part, GivenCovariance)
    return {"kind": "covariance", "known": part.known, "sd": numbers_of(part.common_sd)}


def _part_from_json(saved: dict[str, Any]) -> Part:
    if (kind := saved["kind"]) == "variance":
        places = {str(name): int(j) for name, j in saved["places"].items()}
        terms = Terms(saved["design"] and design_from_json(saved["design"]), places)
        m = len(terms.names)
        row = Double(*floats_of(saved["coef"], 2, m)).stacked()
        return VarianceFunction(terms, row, floats_of(saved["errors"], m))
    if kind == "AR1":
        labels = [tuple(map(str, each)) for each in saved["labels"]]
        times = Double(*floats_of(saved["last_times"], 2, len(labels)))
        return Autoregression(
            saved["time"] and str(saved["time"]),
            tuple(map(str, saved["by"])),
            saved["time_kind"],
            Decay(float(saved["step"]), bool(saved["on_grid"])),
            float(saved["theta"]),
            float(saved["error"]),
            Ends(labels, times, floats_of(saved["last_residuals"], len(labels))),
        )
    if kind == "covariance":
        return GivenCovariance(bool(saved["known"]), float(saved["sd"]))
    estimator = _ESTIMATORS[kind](float(saved["k"]))
    return RobustScale(estimator, float(saved["scale"]), int(saved["rows"]), int(saved["halved"]))
