"""Seeded draws of a small table, a model of it, and options. Nothing here imports hatfit."""

from dataclasses import dataclass, field

import numpy as np

from tests.differential.columns import lagged

NEW_ROWS = 3
SANDWICHES = ("HC0 or HC1", "HC2 or HC3", "hf.Cluster", "hf.NeweyWest")
# Features are named as in docs/combinations.md. Those in one tuple are values of one option.
CHANCES = {
    ("factors",): 0.5,
    ("lag() or diff()",): 0.12,
    ("counts=",): 0.15,
    ("subset=",): 0.15,
    ("missing values",): 0.35,
    ("weights=", "sigma="): 0.5,
    ("several responses", 'missing="each"'): 0.25,
    ("fit_groups",): 0.15,
    ("absorbed effects",): 0.25,
    ("smooths",): 0.2,
    ("ridge=", 'ridge="auto"', 'ridge="evidence"', "a standardised ridge"): 0.25,
    ("prior=",): 0.15,
    ("constraints=",): 0.25,
    ("hf.AR1",): 0.18,
    ("hf.Variance",): 0.18,
    ("hf.Covariance",): 0.12,
    ("an M-estimate",): 0.12,
    SANDWICHES: 0.55,
    ("an iterative solver",): 0.05,
    ("saving",): 0.3,
}
TABLES = ["dict", "pandas", "polars"] * 6 + ["lazy", "csv", "parquet"] * 3 + ["dask"]
BASES = [
    *("log(u)", "poly(u, 2)", "poly(u, 3, raw = TRUE)", "bs(u, df = 4)", "ns(u, df = 3)"),
    "I(x1^2)",
]
SMOOTHS = ["s(u, k = 5)", "s(u, k = 5)", "s(u, k = 4, by = h)", "te(u, v, k = 3)"]
LAGS = ["lag(x3)", "lag(x3, time = t, by = id)", "diff(x3, time = t, by = id)"]
WITH_FACTORS = [
    *(["g"], ["g", "h"], ["C(g, Sum)"], ["g", "x2:g"], ["g", "h", "g:h"], ["h", "x1:h"]),
    *(["h", "x3:h"], ["i(g, u, ref = 'b')"]),
]
CONSTRAINTS = [  # Each row has the multiples of x1 and x2, a relation, and a value.
    [(1, 1, "=", 1)],
    [(0, 1, "=", 0.25)],
    [(0, 1, ">=", 0)],
    [(1, 0, ">=", 0.5), (0, 1, ">=", -0.5)],
    [(1, -2, "=", 1), (0, 1, "<=", -0.25)],
    [(1, 1, "<=", 0), (1, -1, "<=", 1), (1, 0, ">=", 0.25)],
]


@dataclass
class Draw:
    """A call of hatfit, in plain values. The table ends with the rows to predict."""

    features: set
    seed: int
    container: str
    table: dict = field(repr=False)
    terms: list
    intercept: bool = True
    offset: bool = False
    absorbed: tuple = ()
    responses: tuple = ("y1",)
    weights: tuple = ()  # The column of each response's weights or sigmas.
    ridge: float | str = 0.0
    prior: tuple | None = field(default=None, repr=False)  # For x1 and x2, or one sd for all.
    constraints: list = field(default_factory=list)
    series: tuple | None = None  # AR(1)'s time and its series.
    variance: str | None = None
    method: str = "REML"
    covariance: np.ndarray | None = field(default=None, repr=False)
    sparse_covariance: bool = False
    known: bool = False
    robust: str | None = None
    cov: str = "classical"
    clusters: tuple = ()
    newey_west: tuple | None = None  # The lag, and the time.

    @property
    def rows(self):
        return len(self.table["x1"]) - NEW_ROWS

    @property
    def chooses_strengths(self):
        has_smooths = "smooths" in self.features
        return has_smooths or isinstance(self.ridge, str) or (self.prior and not self.known)

    @property
    def is_loaded(self):
        return not self.features.isdisjoint({"saving", "the command"})

    @property
    def formula(self):
        left = "y1" if len(self.responses) == 1 else f"cbind({', '.join(self.responses)})"
        terms = ["0"] * (not self.intercept and not self.absorbed) + self.terms
        right = " + ".join(terms + ["offset(o)"] * self.offset)
        return f"{left} ~ {right}" + (f" | {' + '.join(self.absorbed)}" if self.absorbed else "")


def features_of(seed, is_allowed):
    """Draw some features, leaving out any that is refused beside those drawn before it."""
    rng, features = np.random.default_rng([seed, 0]), set()
    options = list(CHANCES)
    for k in rng.permutation(len(options)):
        feature = _pick(rng, options[k])
        if rng.random() < CHANCES[options[k]] and is_allowed(features | {feature}):
            features.add(feature)
    return features


def draw_with(features, seed):
    """Draw a problem that has these features, and no others."""
    rng = np.random.default_rng([seed, 1])
    has = features.__contains__
    needs_formula = features & {
        "factors",
        "lag() or diff()",
        "fit_groups",
        "absorbed effects",
        "smooths",
    }
    container = _pick(rng, TABLES + ["arrays", "sparse"] * 12 * (not needs_formula))
    container = "csv" if has("the command") else container
    is_array = container in ("arrays", "sparse")
    rows = int(rng.integers(26, 36)) + 12 * has("smooths") + 8 * has("absorbed effects")
    rows += 4 * has("subset=") + 6 * has("hf.Variance")
    table = _table(rng, rows * (1 + has("fit_groups")))
    draw = Draw(features, seed, container, table, _terms(rng, has, is_array))
    draw.offset = not is_array and rng.random() < 0.2
    if has("absorbed effects"):
        draw.absorbed = _pick(
            rng, [("firm",), ("firm", "year"), ("firm", "id^year"), ("id", "firm")]
        )
    draw.intercept = not draw.absorbed and rng.random() < 0.85
    if has("several responses") or has('missing="each"'):
        draw.responses = ("y1", "y2")
    if has("weights=") or has("sigma="):
        own = len(draw.responses) > 1 and rng.random() < 0.3
        draw.weights = ("w1", "w2") if own else ("w1",) * len(draw.responses)
    draw.known = has("sigma=")
    _add_restrictions(rng, draw, has)
    _add_noise(rng, draw, has)
    _add_covariance(rng, draw, has)
    _add_responses(rng, draw, has)
    _add_gaps(rng, draw, has)
    for name in set(LAGS).intersection(draw.terms):
        table[name] = lagged(table, name)
        table[name][draw.rows :] = rng.integers(-8, 8, NEW_ROWS) / 4
    return draw


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _table(rng, rows):
    n = rows + NEW_ROWS

    def balanced(levels):
        return np.append(rng.permutation(np.resize(levels, rows)), rng.choice(levels, NEW_ROWS))

    cells = balanced(np.arange(6))
    table = {
        "x1": rng.normal(size=n) + _pick(rng, [0, 0, 0, 10, 2000, 1e6]),
        "x2": rng.normal(size=n),
        "x3": np.round(rng.normal(size=n) * 64) / 64 * (rng.random(n) < 0.8),
        "u": rng.uniform(1, 4, n),
        "v": rng.uniform(-1, 1, n) + _pick(rng, [0, 100]),
        "o": rng.normal(size=n),
        "g": balanced(list("abc")),
        "h": balanced(["no", "yes"]),
        "site": balanced(["north", "south"]),
        "firm": balanced(np.arange(10, 15)),
        "year": 2020 + cells // 2,
        "lab": balanced([f"L{k}" for k in range(7)]),
        "id": 1 + cells % 2,
        "order": np.append(rng.permutation(rows + 4)[:rows], np.arange(NEW_ROWS) + rows + 4),
        "w1": np.exp(rng.normal(0, 0.5, n)),
        "w2": np.exp(rng.normal(0, 0.5, n)),
    }
    table["n"] = rng.choice([0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3], n)
    table["chosen"] = np.append(rng.permutation(np.arange(rows) % 9 > 0), [True] * NEW_ROWS) * 1
    table["x4"] = -2 * table["x3"]
    table["size"] = table["firm"] ** 2 / 8
    table["t"] = np.zeros(n, int)
    for own in table["id"] == 1, table["id"] == 2:
        table["t"][own] = np.cumsum(1 + (rng.random(own.sum()) < 0.1))
    if rng.random() < 0.5:
        shuffled = np.append(rng.permutation(rows), np.arange(rows, n))
        table = {name: column[shuffled] for name, column in table.items()}
    return table


def _terms(rng, has, is_array):
    terms = ["x1", "x2", *_pick(rng, [[], [], ["x3"], ["x3"], ["x3", "x4"]])]
    if is_array:
        return terms
    terms += _pick(rng, WITH_FACTORS) if has("factors") else []
    if has("smooths"):
        terms += [_pick(rng, SMOOTHS)]
        terms += ["h"] * ("by = h" in terms[-1] and "h" not in terms)
    elif rng.random() < 0.4:
        terms += [_pick(rng, BASES)]
    terms += [_pick(rng, LAGS)] if has("lag() or diff()") else []
    terms += ["size"] * (has("absorbed effects") and rng.random() < 0.2)
    terms += ["x1:x2"] * (rng.random() < 0.15)
    return sorted(terms, key=lambda term: ":" in term or "by = h" in term)


def _add_restrictions(rng, draw, has):
    if has("ridge=") or has("a standardised ridge"):
        draw.ridge = float(10 ** rng.uniform(-3, 2))
    is_standardised = has("a standardised ridge") and not draw.absorbed
    for rule in "auto", "evidence":
        if has(f'ridge="{rule}"') or (is_standardised and rng.random() < 0.25):
            draw.ridge = rule
    if has("prior="):
        sd = 10 ** rng.uniform(-1, 1, 2)
        correlation = np.eye(2) + _pick(rng, [0, 0.6]) * (1 - np.eye(2))
        correlation = np.eye(2) if has("the command") else correlation
        draw.prior = _pick(rng, [(0.25, sd[0]), ([0.5, -0.25], correlation * np.outer(sd, sd))])
    if has("constraints="):
        draw.constraints = _pick(rng, CONSTRAINTS)


def _add_noise(rng, draw, has):
    draw.method = _pick(rng, ["REML", "ML"])
    if has("hf.AR1"):
        draw.series = _pick(rng, [(None, None), ("order", None), ("t", "id"), (None, "id")])
    if has("hf.Variance"):
        choices = (
            ["~ x2"] if draw.container in ("arrays", "sparse") else ["~ x2", "~ h", "~ log(u)"]
        )
        draw.variance = _pick(rng, choices + ["fitted"] * draw.intercept)
    if has("hf.Covariance"):
        # Where whitened rows matter one by one, each block of correlated rows keeps its order.
        n, by_row = draw.rows, draw.ridge == "auto" or any(map(has, SANDWICHES))
        links = rng.uniform(-0.6, 0.6, n - 1) * (
            np.arange(n - 1) % 5 > 0 if rng.random() < 0.5 else 1
        )
        root = np.diag(rng.uniform(0.7, 1.4, n)) + np.diag(links, -1)
        blocks = np.append(0, np.cumsum(links == 0))
        order = rng.permutation(blocks).argsort(kind="stable") if by_row else rng.permutation(n)
        draw.covariance = (root @ root.T)[np.ix_(order.argsort(), order.argsort())]
        draw.known = draw.known if draw.weights else bool(rng.random() < 0.5)
        draw.sparse_covariance = bool(rng.random() < 0.5)
    if has("an M-estimate"):
        draw.robust = _pick(rng, ["Huber", "Huber", "Bisquare"])


def _add_covariance(rng, draw, has):
    for kinds in "HC0 or HC1", "HC2 or HC3":
        if has(kinds):
            draw.cov = _pick(rng, kinds.split(" or "))
    if has("hf.Cluster"):
        draw.clusters = _pick(rng, [("lab",), ("firm",), ("lab", "firm"), ("lab", "year")])
    if has("hf.NeweyWest"):
        draw.newey_west = int(rng.integers(0, 4)), _pick(rng, [None, "order"])


def _add_responses(rng, draw, has):
    table, n = draw.table, draw.rows + NEW_ROWS
    level = 30 if draw.variance == "fitted" else _pick(rng, [0, 3, 1e5]) * draw.intercept
    for name in "y1", "y2":
        noise = rng.standard_t(3 if draw.robust else 30, n) * np.exp(0.2 * table["x2"])
        noise = np.convolve(noise, [1, _pick(rng, [-0.4, 0, 0.6])], "same")
        mean = (table["x1"] - table["x1"].mean()) / 2 - table["x2"] / 3 + np.sin(2 * table["u"])
        table[name] = level + mean + (table["g"] == "b") + noise * _pick(rng, [1, 1, 0.1])


def _add_gaps(rng, draw, has):
    def some():
        return rng.choice(draw.rows, 1 + (rng.random() < 0.3))

    table = draw.table
    if has("missing values") or has('missing="each"'):
        for name in rng.choice(["y1", "y2", "y2", "x2", "g", "w1", "lab"], 3):
            table[name][some()] = "" if table[name].dtype.kind == "U" else np.nan
    if has("weights=") and rng.random() < 0.3:
        table["w1"][some()] = 0.0
    if draw.absorbed and rng.random() < 0.4:
        table["firm"][some()[0]] = 99  # A singleton.
