"""Choosing among models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from hatfit.api import candidates as reading
from hatfit.api.candidates import Candidate
from hatfit.api.combinations import features_of, require_compatible
from hatfit.api.covariance import covariance_of
from hatfit.api.fit import open_model
from hatfit.api.formulas import TableModel, formula_models
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.api.pipeline import estimates_of, solve
from hatfit.arguments import invalid, one_of, whole
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, OptionError
from hatfit.model.fit import Fit
from hatfit.model.selection import Selection
from hatfit.model.standings import Standings
from hatfit.selection import folds as rules
from hatfit.selection import validation
from hatfit.selection.folds import MOST_FOLDS, Folds
from hatfit.selection.validation import Score, Shrinkage
from hatfit.solvers.prior import Prior
from hatfit.solvers.restrictions import Restrictions

_EVIDENCE = 'criterion="evidence"'


def select(
    X: Any = None,
    y: Any = None,
    candidates: Any = None,
    *,
    formulas: Any = None,
    data: Any = None,
    ridge: Any = None,
    prior: Any = None,
    criterion: str = "cv",
    folds: Any = None,
    seed: int = 0,
    groups: Any = None,
    time: Any = None,
    one_se: bool = False,
    basis: Any = None,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    counts: Any = None,
    subset: Any = None,
    cov: Any = "classical",
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    **unknown: Any,
) -> Selection:
    """Choose among models: ``select(X, y, candidates)`` or ``select(formulas, data)``.

    All candidates are scored on the same rows: those that are complete for every one.

    Parameters
    ----------
    X, y
        As in `fit`, with one response.
    candidates
        Bases, lists of bases, None for the columns of X, or `Ridge` penalties. A dict labels them.
    formulas, data
        In their place, also by position: formulas with the same response, and a table or a path.
    ridge
        Penalties to try with each candidate: numbers, ``"auto"``, ``"evidence"`` or `Ridge`.
    prior
        In their place, a `Prior` for all the candidates, or several to try with each.
    criterion
        ``"cv"`` for K-fold cross-validation, ``"loo"`` for leave-one-out, ``"aic"``, ``"bic"``,
        or ``"evidence"`` for −2 log evidence. For that, a candidate with no penalty or prior gets
        the ridge of greatest evidence.
    folds
        How many, by default 5. Or each row's fold, or the name of a column of them.
    seed
        Decides the shuffle.
    groups
        A label for each row, or a column's name. Rows with the same label share a fold.
    time
        Each row's time, a column's name, or True if the rows are in order. Each fold is then
        predicted from earlier rows alone.
    one_se
        Whether to take the simplest candidate within one standard error of the lowest score.
    basis, intercept, weights, sigma, counts, subset, cov, missing, threads, progress, client
        As in `fit`. `basis` is for candidates that are penalties.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import hatfit as hf
    >>> import numpy as np
    >>> x = np.linspace(-2, 2, 200)
    >>> y = x**3 - x + np.random.default_rng(1).normal(0, 0.3, 200)
    >>> choice = hf.select(x, y, [hf.Polynomial(d) for d in range(1, 9)], criterion="bic")
    >>> choice.label, choice.best.names
    ('Polynomial(3)', ['(Intercept)', 'x', 'x^2', 'x^3'])
    """
    if unknown:
        require_compatible(["select", *(f"{option}=" for option in unknown)])
        refuse_unknown(select, unknown)
    criterion = one_of("criterion", criterion, ("cv", "loo", "aic", "bic", "evidence"))
    if prior is not None:
        require_compatible(["prior=", *["ridge="] * (ridge is not None)])
        ridge = reading.priors_of(prior)
    if not isinstance(one_se, bool):
        raise invalid("one_se", "True or False", one_se)
    options = RowOptions.of(
        engine_of(threads, progress), weights, sigma, missing, client, subset=subset, counts=counts
    )
    robust, splitter = covariance_of(cov, options), _Splitter(folds, seed, groups, time, options)
    if criterion != "cv" and splitter.given:
        raise OptionError(f'{splitter.given[0]}= is for criterion="cv", not {criterion!r}.')
    first, second = X if formulas is None else formulas, y if data is None else data
    if isinstance(first, Iterator) and candidates is None:  # Such as a generator of formulas.
        first = list(islice(first, reading.MOST_CANDIDATES + 1))
    if reading.are_formulas(second) and "~" in str(second):
        raise OptionError("the formulas come first: hf.select(formulas, data).")
    with options:
        if reading.are_formulas(first):
            entries = reading.of_formulas(first, candidates, ridge)
            problems = _formula_problems(entries, second, basis, intercept, options)
        else:
            entries = reading.of_bases(candidates, basis, ridge)
            problems = _basis_problems(entries, first, second, intercept, options)
        _require_same_response(problems)
        _require_comparable(entries, problems, criterion)
        if criterion == "evidence":
            entries = reading.for_evidence(entries)
        rule = splitter.folds(problems[0]) if criterion == "cv" else None
        scores = _scores(entries, problems, criterion, rule)
        chosen = validation.choice(scores, one_se=one_se)
        solved = solve(problems[chosen], _restrictions(scores[chosen].penalty))
        problem = solved.problem.released()
        best = Fit(estimates_of(solved, robust)[0], pandas=problem.from_pandas)
    lines, lowest = list(map(Candidate.entry, entries, scores)), validation.choice(scores)
    standings = Standings(
        lines, chosen, lowest, criterion, splitter.described(rule) if rule else ""
    )
    listed = None if rule is None else partial(rule.listed, problem)
    return Selection(best, standings, problem.from_pandas, listed)


def _formula_problems(
    entries: Sequence[Candidate], data: Any, basis: Any, intercept: bool, options: RowOptions
) -> list[Problem]:
    texts = list(dict.fromkeys(entry.model for entry in entries))
    if basis is not None or intercept is not True or data is None:
        open_model(texts[0], data, basis, intercept, options)  # It explains what is wrong.
    models = formula_models(texts, data, options)
    problems = {text: model.problem() for text, model in zip(texts, models, strict=True)}
    return [problems[entry.model] for entry in entries]


def _basis_problems(
    entries: Sequence[Candidate], x: Any, y: Any, intercept: bool, options: RowOptions
) -> list[Problem]:
    problems: dict[int, Problem] = {}
    for entry in entries:
        if id(entry.model) not in problems:
            model = open_model(x, y, entry.model, intercept, options)
            problem = model.problem() if isinstance(model, TableModel) else model
            first = next(iter(problems.values()), problem)  # One copy of converted data will do.
            problems[id(entry.model)] = replace(problem, rows=first.rows)
    return [problems[id(entry.model)] for entry in entries]


def _require_same_response(problems: Sequence[Problem]) -> None:
    for problem in problems:
        require_compatible(["select", *features_of(problem.design)])
    responses = list(dict.fromkeys(problem.design.response_names for problem in problems))
    if len(responses) > 1:
        raise OptionError(
            f"the formulas have different responses, {responses[0][0]} and {responses[1][0]}, "
            "whose errors cannot be compared."
        )


def _require_comparable(
    entries: Sequence[Candidate], problems: Sequence[Problem], criterion: str
) -> None:
    for entry, problem in zip(entries, problems, strict=True):
        if problem.design.smooths:
            own = _restrictions(entry.penalty)
            used = {"ridge=": own.ridge, "prior=": own.prior, _EVIDENCE: criterion == "evidence"}
            require_compatible(["smooths", *(name for name, value in used.items() if value)])
    if criterion == "evidence" and len({problem.design.intercept for problem in problems}) > 1:
        raise OptionError(
            "an intercept has a flat prior, so the evidence cannot say whether to have one.\n"
            "  Give it to all the candidates or to none."
        )


def _restrictions(penalty: Shrinkage) -> Restrictions:
    return Restrictions(prior=penalty) if isinstance(penalty, Prior) else Restrictions.of(penalty)


def _scores(
    entries: Sequence[Candidate], problems: Sequence[Problem], criterion: str, rule: Folds | None
) -> list[Score]:
    """Score all the penalties of each problem together, and return them in the user's order."""
    penalties: dict[Problem, list[Any]] = {}
    for entry, problem in zip(entries, problems, strict=True):
        penalties.setdefault(problem, []).append(entry.penalty)
    found = validation.scores(list(penalties), list(penalties.values()), criterion, rule)
    queues = dict(zip(penalties, map(iter, found), strict=True))
    scores = [next(queues[problem]) for problem in problems]
    if min(score.value for score in scores) == float("inf"):
        raise DataError(
            "no candidate can be scored, as each has as many coefficients as there are rows.\n"
            "  Try simpler models, or penalties with ridge=[...]."
        )
    return scores


class _Splitter:
    """The options that decide the folds."""

    def __init__(self, folds: Any, seed: Any, groups: Any, time: Any, options: RowOptions) -> None:
        asked = {"folds": folds, "groups": groups, "time": None if time is False else time}
        self.given = [name for name, value in asked.items() if value is not None]
        counted = folds is None or not hasattr(folds, "__len__")
        self._count = whole("folds", folds, 2, MOST_FOLDS) if counted and folds is not None else 5
        self._seed = whole("seed", seed, 0, 2**64 - 1)
        kinds = [name for name in self.given if name != "folds" or not counted]
        if len(kinds) > 1:
            raise OptionError(f"{kinds[0]}= and {kinds[1]}= each decide the folds. Give only one.")
        self._kind, self._key = kinds[0] if kinds else None, None
        if self._kind is not None and time is not True:
            self._key = options.add_labels(self._kind, asked[self._kind])

    def folds(self, problem: Problem) -> Folds:
        if self._kind == "time":
            return rules.in_order(problem, self._key, self._count)
        if self._key is None:
            require_compatible(["random folds", *["counts="] * bool(problem.design.counts)])
            return rules.shuffled(self._count, self._seed)
        if self._kind == "groups":
            return rules.grouped(problem, self._key, self._count, self._seed)
        return rules.given(problem, self._key)

    def described(self, folds: Folds) -> str:
        how = {"time": " in time order", "groups": " of whole groups"}.get(self._kind or "", "")
        return f"{folds.count}-fold cross-validation{how}"
