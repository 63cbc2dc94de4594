"""Absorbed effects as JSON values."""

from typing import Any

import numpy as np

from hatfit.absorb.effects import Absorbed, AbsorbedFactor
from hatfit.absorb.levels import Link
from hatfit.data.source import Column, Labels
from hatfit.design.design import Design
from hatfit.numerics.double import Double

_DTYPES = {"i": np.int64, "u": np.uint64, "f": np.float64}


def absorbed_to_json(absorbed: Absorbed) -> dict[str, Any]:
    """Describe one response's effects, with the levels that they belong to."""
    effects = absorbed.effects
    return {
        "factors": [
            {"keys": list(map(_key_to_json, factor.keys)), "rows": factor.counts.tolist()}
            for factor in absorbed.factors
        ],
        "links": [[k, parent, a.tolist(), b.tolist()] for k, parent, a, b in absorbed.links],
        "effects": np.array([effects.high.T, np.asarray(effects.low).T]).tolist(),
        "df": absorbed.df,
        "singletons": absorbed.singletons,
        "total_norm": absorbed.total_norm,
        "rounding": absorbed.rounding.tolist(),
        "means": [absorbed.means.high.tolist(), np.asarray(absorbed.means.low).tolist()],
        "root_weight": absorbed.root_weight,
    }


def absorbed_from_json(saved: dict[str, Any], design: Design) -> Absorbed:
    """Rebuild the effects, or raise an error if their parts do not fit together."""
    joins = design.absorbed.factors if design.absorbed else ()
    factors = [
        AbsorbedFactor(join, list(map(_key_from_json, own["keys"])), np.array(own["rows"], int))
        for join, own in zip(joins, saved["factors"], strict=True)
    ]
    sizes = [len(factor.counts) for factor in factors]
    if any(list(map(len, f.keys)) != [len(f.counts)] * len(f.parts) for f in factors):
        raise ValueError("an absorbed factor's levels do not match its rows")
    links = [
        Link(k, parent, np.array(a, int).reshape(sizes[k]), np.array(b, int).reshape(sizes[parent]))
        for k, parent, a, b in saved["links"]
    ]
    high, low = np.array(saved["effects"], float).reshape(2, -1, sum(sizes))
    return Absorbed(
        factors,
        links,
        Double(high.T, low.T),
        int(saved["df"]),
        int(saved["singletons"]),
        float(saved["total_norm"]),
        np.array(saved["rounding"], float).reshape(design.predictors),
        Double(*np.array(saved["means"], float).reshape(2, design.predictors + 1)),
        float(saved["root_weight"]),
    )


def _key_to_json(key: Column) -> dict[str, Any]:
    if isinstance(key, Labels):
        used, codes = np.unique(key.codes, return_inverse=True)
        levels = [key.levels[code] for code in used.tolist()]
        return {"text": levels, "codes": codes.tolist(), "declared": key.declared}
    values = np.asarray(key)
    if values.dtype.kind in "mM":
        return {"times": values.view(np.int64).tolist(), "type": str(values.dtype)}
    if values.dtype.kind == "c":
        return {"high": values.real.tolist(), "low": values.imag.tolist()}
    kind = values.dtype.kind
    return {"numbers": values.astype(_DTYPES[kind]).tolist(), "type": kind}


def _key_from_json(saved: dict[str, Any]) -> Column:
    if "text" in saved:
        levels = tuple(map(str, saved["text"]))
        return Labels(np.arange(len(levels))[saved["codes"]], levels, bool(saved["declared"]))
    if "times" in saved:
        if (dtype := np.dtype(str(saved["type"]))).kind not in "mM":
            raise ValueError("an absorbed factor's times are of an unknown type")
        return np.array(saved["times"], np.int64).view(dtype)
    if "high" in saved:
        return np.asarray(np.array(saved["high"], float) + 1j * np.array(saved["low"], float))
    return np.array(saved["numbers"], _DTYPES[saved["type"]])
