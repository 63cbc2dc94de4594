"""The columns of a draw's terms, from their definitions."""

from dataclasses import dataclass, field

import numpy as np

from tests.differential.precise import cholesky, dot, exact, inverse, rounded, solve, zeros

AS_IN_R = ("poly", "bs", "ns")
FACTORS = {"g": "g", "h": "h", "C(g, Sum)": "g"}


@dataclass
class Columns:
    """A term's columns and its penalties. With `any_basis`, only their span is defined."""

    values: np.ndarray
    penalties: list = field(default_factory=list)
    any_basis: bool = False

    def in_basis_of(self, theirs, rows):
        """Return the combinations of these columns that are nearest to others, in some rows."""
        own = self.values[rows]
        change = solve(dot(own.T, own), dot(own.T, theirs))
        return Columns(dot(self.values, change), [dot(change.T, s, change) for s in self.penalties])


def of_terms(draw, learned, weighed):
    """Return each term's columns in all the rows.

    Levels and smooths come from the `learned` rows. As in R, the other bases come from incomplete
    rows too: from all that are `weighed`. Each lists a row as often as it occurs.
    """
    table, found, has_constant = draw.table, [], draw.intercept or bool(draw.absorbed)
    for term in draw.terms:
        variables, parts = term.split(":"), []
        for name in variables:
            rest = ":".join(other for other in variables if other != name)
            is_full = rest not in draw.terms if rest else not has_constant
            if name in FACTORS:
                parts.append(Columns(_coded(name, table[FACTORS[name]], learned, is_full)))
                has_constant = has_constant or not rest
            else:
                parts.append(
                    _variable(name, table, weighed if name.startswith(AS_IN_R) else learned)
                )
        found.append(
            parts[0] if len(parts) == 1 else Columns(_products(*(p.values for p in parts)))
        )
    return found


def dummies(labels, rows):
    return exact(1.0 * (labels[:, None] == np.unique(labels[rows])))


def _coded(name, labels, learned, is_full):
    every = dummies(labels, learned)
    if is_full:
        return every
    return every[:, :-1] - every[:, -1:] if "Sum" in name else every[:, 1:]


def _products(a, b):
    """Multiply each column of one by each of the other. The first varies fastest."""
    return (b[:, :, None] * a[:, None, :]).reshape(len(a), -1)


def _variable(name, table, learned):
    if name in table:
        return Columns(exact(np.nan_to_num(table[name]))[:, None])
    u = table["u"]
    match name:
        case "I(x1^2)":
            return Columns(exact(table["x1"])[:, None] ** 2)
        case "log(u)":
            return Columns(np.log(exact(u))[:, None])
        case "i(g, u, ref = 'b')":
            return Columns(np.delete(dummies(table["g"], learned), 1, axis=1) * exact(u)[:, None])
        case "poly(u, 3, raw = TRUE)":
            return Columns(_powers(u, 3)[:, 1:])
        case "poly(u, 2)":
            powers = _powers(u, 2)
            root, _ = cholesky(dot(powers[learned].T, powers[learned]))
            return Columns(solve(root, powers.T).T[:, 1:])
        case "bs(u, df = 4)":
            return Columns(_bsplines(u, _quantiles(u[learned], 3))[:, 1:])
        case "ns(u, df = 3)":
            return Columns(_natural(u, _quantiles(u[learned], 4))[0][:, 1:], any_basis=True)
        case "s(u, k = 5)":
            return _centred(*_smooth(u, learned, 5), learned=learned)
        case "s(u, k = 4, by = h)":
            one = _centred(*_smooth(u, learned, 4), learned=learned)
            penalties = [np.kron(np.diag(level), one.penalties[0]) for level in np.eye(2)]
            return Columns(_products(one.values, dummies(table["h"], learned)), penalties, True)
        case "te(u, v, k = 3)":
            (a, along_a), (b, along_b) = (_smooth(table[x], learned, 3) for x in "uv")
            penalties = np.kron(np.eye(3), along_a), np.kron(along_b, np.eye(3))
            return _centred(_products(a, b), *penalties, learned=learned)
    raise KeyError(name)


def _powers(x, degree):
    return np.column_stack([exact(x) ** k for k in range(degree + 1)])


def _quantiles(x, count):
    return np.quantile(x, np.linspace(0, 1, count))


def _bsplines(x, knots):
    """Return cubic B-splines by the recursion of Cox and de Boor."""
    piece = np.searchsorted(knots[1:-1], x, "right") + 3
    t, x = np.pad(knots, 3, "edge"), exact(x)
    values = [exact(1.0 * (piece == j)) for j in range(len(t) - 1)]
    for degree in (1, 2, 3):
        ramps = [
            (x - t[j]) / (exact(t[j + degree]) - t[j]) if t[j + degree] > t[j] else 0
            for j in range(len(values))
        ]
        values = [
            values[j] * ramps[j] + values[j + 1] * (1 - ramps[j + 1])
            for j in range(len(values) - 1)
        ]
    return np.column_stack(values)


def _natural(x, knots):
    """Return natural cubic splines as truncated powers, and their second derivatives."""
    beyond = exact(x)[:, None] - exact(knots)
    positive, widths = beyond * (x[:, None] > knots), exact(knots[-1]) - exact(knots[:-1])

    def combined(powers):
        d = (powers[:, :-1] - powers[:, -1:]) / widths
        return d[:, :-1] - d[:, -1:]

    values = np.column_stack([exact(np.ones(len(x))), beyond[:, 0], combined(positive**3)])
    return values, np.column_stack([zeros(len(x), 2), combined(6 * positive)])


def _smooth(x, learned, k):
    """Return the splines that are one at a knot and zero at the others, and ∫f″²."""
    knots = _quantiles(np.unique(x[learned]), k)
    at_knots, curvatures = _natural(knots, knots)
    cardinal = inverse(at_knots)
    bends, gaps = dot(curvatures, cardinal), np.diff(exact(knots))[:, None]
    a, b = bends[:-1], bends[1:]  # f″ is linear between the knots, so Simpson's rule is exact.
    roughness = sum(dot(each.T, each * gaps) for each in (a, a + b, b)) / 6
    return dot(_natural(x, knots)[0], cardinal), roughness


def _centred(values, *penalties, learned):
    """The functions sum to one, so one of them is redundant once their means are removed."""
    values = values - values[learned].sum(axis=0) / len(learned)
    return Columns(values[:, 1:], [each[1:, 1:] for each in penalties], any_basis=True)


def lagged(table, name):
    """Return the column of a lag or a difference of x3."""
    x, series = table["x3"], zip(table["id"], table["t"], strict=True)
    if "time" in name:
        known = dict(zip(series, x, strict=True))
        before = rounded([known.get((own, t - 1), np.nan) for own, t in known])
    else:
        before = np.append(np.nan, x[:-1])
    return x - before if name.startswith("diff") else before
