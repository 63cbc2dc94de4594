"""Estimates as JSON values. Every float is written with the digits that give back its bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hatfit.design.counts import as_count
from hatfit.design.design import Design
from hatfit.engines.cross_products import Sample
from hatfit.inference.estimate import Averages, Estimate
from hatfit.inference.sandwich import Sandwich
from hatfit.model.storage.floats import floats_of, numbers_of
from hatfit.model.storage.saved_absorbed import absorbed_from_json, absorbed_to_json
from hatfit.model.storage.saved_noise import noise_from_json, noise_to_json
from hatfit.numerics.arithmetic import Stack, stack
from hatfit.numerics.double import Double
from hatfit.solvers.penalty import Penalty, PenaltyBlock
from hatfit.solvers.solution import Binding, Factorization, Solution


def estimates_to_json(estimates: Sequence[Estimate]) -> dict[str, Any]:
    """Describe some estimates. A factorization that several share is written once."""
    solutions = [each.solution for each in estimates]
    solutions += [each.binding.free for each in solutions if each.binding]
    factorizations = {id(g): g for each in solutions if (g := each.factorization) is not None}
    numbers = {key: number for number, key in enumerate(factorizations)}
    fits = [
        {
            "response": each.response,
            "solution": _solution_to_json(each.solution),
            "minimiser": each.minimiser and _solution_to_json(each.minimiser),
            "geometry": numbers.get(id(each.solution.factorization)),
            "constraints": _binding_to_json(each.solution.binding, numbers),
            "sample": _sample_to_json(each.sample),
            "sandwich": each.sandwich and _sandwich_to_json(each.sandwich),
            "noise": each.noise and noise_to_json(each.noise),
            "absorbed": each.absorbed and absorbed_to_json(each.absorbed),
            "means": {name: numbers_of(mean) for name, mean in each.averages.means.items()},
            "residuals": None if (rule := each.averages.residuals) is None else numbers_of(rule),
            "mean_meat": None if (row := each.averages.mean_meat) is None else numbers_of(row),
        }
        for each in estimates
    ]
    return {"fits": fits, "geometries": list(map(_factorization_to_json, factorizations.values()))}


def estimates_from_json(saved: dict[str, Any], design: Design) -> list[Estimate]:
    """Rebuild the estimates, or raise an error if an array is not of the design's size."""
    m = design.predictors
    factorizations = [_factorization_from_json(each, m) for each in saved["geometries"]]
    estimates = []
    for fit in saved["fits"]:
        factorization = None if fit["geometry"] is None else factorizations[fit["geometry"]]
        binding = _binding_from_json(fit.get("constraints"), factorizations, m)
        estimates.append(
            Estimate(
                design,
                _sample_from_json(fit["sample"], design),
                _solution_from_json(fit["solution"], factorization, m)._replace(binding=binding),
                range(len(design.response_names))[fit["response"]],
                fit["sandwich"] and _sandwich_from_json(fit["sandwich"], factorization),
                noise=fit.get("noise") and noise_from_json(fit["noise"]),
                absorbed=design.absorbed and absorbed_from_json(fit["absorbed"], design),
                minimiser=(best := fit.get("minimiser"))
                and _solution_from_json(best, factorization, m),
                averages=Averages(
                    {name: float(mean) for name, mean in fit.get("means", {}).items()},
                    None if (rule := fit.get("residuals")) is None else floats_of(rule, 2, -1),
                    None
                    if (row := fit.get("mean_meat")) is None or factorization is None
                    else floats_of(row, factorization.rank + 1),
                ),
            )
        )
    return estimates


def _binding_to_json(binding: Binding | None, numbers: dict[int, int]) -> dict[str, Any] | None:
    if binding is None:
        return None
    return {
        "names": list(binding.names),
        "equal": binding.equal.tolist(),
        "active": binding.active.tolist(),
        "solution": _solution_to_json(binding.free),
        "geometry": numbers[id(binding.free.factorization)],
    }


def _binding_from_json(
    saved: Any, factorizations: Sequence[Factorization], m: int
) -> Binding | None:
    if saved is None:
        return None
    names = tuple(map(str, saved["names"]))
    equal, active = (np.array(saved[key], bool).reshape(len(names)) for key in ("equal", "active"))
    free = _solution_from_json(saved["solution"], factorizations[saved["geometry"]], m)
    return Binding(names, equal, active, free)


def _triangle_to_json(matrix: Stack, *, upper: bool) -> Any:
    rows, columns = (np.triu_indices if upper else np.tril_indices)(matrix.shape[1])
    return numbers_of(matrix[:, rows, columns])


def _triangle_from_json(saved: Any, m: int, *, upper: bool) -> Stack:
    entries, matrix = floats_of(saved, 2, m * (m + 1) // 2), stack(m, m)
    rows, columns = (np.triu_indices if upper else np.tril_indices)(m)
    matrix[:, rows, columns] = entries
    return matrix


def _factorization_to_json(factorization: Factorization) -> dict[str, Any]:
    same = factorization.user_inverse is factorization.inverse
    return {
        "kept": factorization.kept.tolist(),
        "given": None if factorization.given is None else factorization.given.tolist(),
        "unit_errors": numbers_of(factorization.unscaled_se),
        "root": _triangle_to_json(factorization.root, upper=True),
        "inverse": _triangle_to_json(factorization.inverse, upper=False),
        "user_inverse": None
        if same
        else _triangle_to_json(factorization.user_inverse, upper=False),
    }


def _factorization_from_json(saved: dict[str, Any], m: int) -> Factorization:
    inverse, user = _triangle_from_json(saved["inverse"], m, upper=False), saved["user_inverse"]
    return Factorization(
        np.array(saved["kept"], bool).reshape(m),
        _triangle_from_json(saved["root"], m, upper=True),
        inverse,
        inverse if user is None else _triangle_from_json(user, m, upper=False),
        floats_of(saved["unit_errors"], m),
        given=None if saved.get("given") is None else np.array(saved["given"], bool).reshape(m),
    )


def _solution_to_json(solution: Solution) -> dict[str, Any]:
    history, effective = solution.history, solution.effective_rank
    return {
        "coef": numbers_of(solution.coef),
        "working_coef": numbers_of(-solution.negated[:, 0, : len(solution.coef)]),
        "residual_norm": numbers_of(solution.residual_norm),
        "explained_norm": numbers_of(solution.explained_norm),
        "digits": numbers_of(solution.digits),
        "solver": solution.solver,
        "converged": bool(solution.converged),
        "n_iter": int(solution.n_iter),
        "history": history and [[k, v.dtype.kind, numbers_of(v)] for k, v in history.items()],
        "ridge": float(solution.ridge),
        "standardized": solution.standardized,
        "penalty": solution.penalty and list(map(_block_to_json, solution.penalty.blocks)),
        "effective_rank": None if effective is None else numbers_of(effective),
    }


def _solution_from_json(
    saved: dict[str, Any], factorization: Factorization | None, m: int
) -> Solution:
    working, negated = floats_of(saved["working_coef"], 2, m), stack(1, m)
    negated[:, 0, :m] = -working
    history, effective = saved["history"], saved["effective_rank"]
    return Solution(
        coef=floats_of(saved["coef"], m),
        negated=negated,
        residual_norm=float(saved["residual_norm"]),
        explained_norm=float(saved["explained_norm"]),
        digits=float(saved["digits"]),
        factorization=factorization,
        solver=str(saved["solver"]),
        converged=bool(saved["converged"]),
        n_iter=int(saved["n_iter"]),
        history=history
        and {k: np.array(v, int if kind == "i" else float) for k, kind, v in history},
        penalty=_penalty_from_json(saved, m),
        effective_rank=None if effective is None else float(effective),
    )


def _block_to_json(block: PenaltyBlock) -> dict[str, Any]:
    rows, low, mean = block.rows, block.low, block.mean
    return {
        "name": block.name,
        "kind": block.kind,
        "columns": [block.columns.start, block.columns.stop],
        "strength": block.strength,
        "rows": None if rows is None else numbers_of(rows),
        "rows_low": None if low is None else numbers_of(low),
        "mean": mean and numbers_of(mean.stacked()[:, 0, : len(block.columns)]),
    }


def _penalty_from_json(saved: dict[str, Any], m: int) -> Penalty | None:
    if saved.get("penalty"):
        return Penalty(tuple(_block_from_json(block, m) for block in saved["penalty"]))
    scales = np.full(m - 1, np.nan) if saved["standardized"] else None  # Format 1 lacks them.
    return Penalty.of_ridge(m, float(saved["ridge"]), scales)


def _block_from_json(saved: dict[str, Any], m: int) -> PenaltyBlock:
    columns, rows, low = range(m)[slice(*saved["columns"])], saved["rows"], saved["rows_low"]
    shape = (-1, len(columns))[np.ndim(rows) < 2 :]
    rows, low = (None if each is None else floats_of(each, *shape) for each in (rows, low))
    mean = saved["mean"] and Double(*floats_of(saved["mean"], 2, len(columns)))
    name, strength = str(saved["name"]), float(saved["strength"])
    return PenaltyBlock(name, columns, rows, strength, saved["kind"], mean, low)


def _sample_to_json(sample: Sample) -> dict[str, Any]:
    return {
        "rows": int(sample.rows),
        "incomplete": int(sample.incomplete),
        "weightless": int(sample.zero_weight),
        "excluded": int(sample.excluded),
        "copies": sample.copies,
        "log_weights": numbers_of(sample.log_weights),
        "ranges": {name: numbers_of(extent) for name, extent in sample.ranges.items()},
    }


def _sample_from_json(saved: dict[str, Any], design: Design) -> Sample:
    ranges = {
        name: floats_of(extent, 2, len(design.input_columns(name)))
        for name, extent in saved["ranges"].items()
    }
    rows, incomplete, zero_weight = (int(saved[k]) for k in ("rows", "incomplete", "weightless"))
    logs, excluded, copies = saved["log_weights"], saved.get("excluded", 0), saved.get("copies", 0)
    return Sample(
        rows, incomplete, zero_weight, float(logs), ranges, None, int(excluded), as_count(copies)
    )


def _sandwich_to_json(sandwich: Sandwich) -> dict[str, Any]:
    df = int(sandwich.df) if float(sandwich.df).is_integer() else numbers_of(sandwich.df)
    high, low = sandwich.meat.stacked()[:, :, : len(sandwich.noise)]
    return {
        "name": sandwich.name,
        "df": df,
        "meat": numbers_of(high),
        "meat_low": numbers_of(low),
        "noise": numbers_of(sandwich.noise),
        "digits": numbers_of(sandwich.digits),
        "note": sandwich.note,
    }


def _sandwich_from_json(saved: dict[str, Any], factorization: Factorization | None) -> Sandwich:
    rank, df = 0 if factorization is None else factorization.rank, saved["df"]
    name, df = str(saved["name"]), df if isinstance(df, int) else float(df)
    high = floats_of(saved["meat"], rank, rank)
    if "meat_low" not in saved:  # A meat in float64 alone has that much rounding.
        return Sandwich(name, Double(high), 2.0**-50 * high.diagonal(), df)
    meat = Double(high, floats_of(saved["meat_low"], rank, rank))
    noise, note = floats_of(saved["noise"], rank), str(saved.get("note", ""))
    return Sandwich(name, meat, noise, df, float(saved["digits"]), note)
