"""Analysis of variance, from the factor alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from hatfit.arguments import invalid, is_count
from hatfit.design.design import Design, Span
from hatfit.errors import HatfitError
from hatfit.inference import distributions
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis import subspace
from hatfit.inference.hypothesis.marginal import tested_vectors
from hatfit.inference.hypothesis.smooths import tested_components
from hatfit.inference.hypothesis.subspace import columns_of, f_statistic, length, orthonormal
from hatfit.numerics.arithmetic import Stack, stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Indices, Mask


@dataclass(frozen=True, slots=True)
class Contribution:
    """What a term adds to the fitted values: its components, along some unit vectors."""

    term: str
    components: Double
    directions: Double | slice


def anova(estimate: Estimate, kind: object) -> dict[str, Any]:
    """Return the columns of the table of type 1, 2 or 3."""
    if not is_count(kind, 1, 3):
        raise invalid("type", "1, 2 or 3", kind)
    subspace.refuse_penalty(estimate, "analysis of variance")
    subspace.refuse_constraints(estimate, "analysis of variance")
    if kind == 1 and estimate.design.smooths:
        raise HatfitError(
            "terms cannot be added in turn to a model with smooths, whose penalties are chosen "
            "together.\n  Use anova(type=2), which tests each term after the others."
        )
    terms = list(_sequential(estimate) if kind == 1 else _marginal(estimate, kind == 3))
    df = np.array([len(term.components.high) for term in terms], np.int64)
    norms = [length(term.components.high) if n else nan for term, n in zip(terms, df, strict=True)]
    f = np.array([f_statistic(estimate, term.components, term.directions) for term in terms])
    return {
        "term": [*(term.term for term in terms), "Residuals"],
        "df": np.append(
            df, estimate.df_resid if estimate.design.smooths else int(estimate.df_resid)
        ),
        "sum_sq": np.array([*(norm * norm for norm in norms), estimate.rss]),
        "f": np.append(f, nan),
        "p": np.append(distributions.f_p(f, df, estimate.test_df), nan),
    }


def _sequential(estimate: Estimate) -> Iterator[Contribution]:
    """Take the terms in order. The basis was made in that order, so each has its own vectors."""
    kept = estimate.factorization.kept
    numbers = np.cumsum(kept) - 1
    for span in estimate.design.spans:
        if own := [j for j in span.columns if kept[j]]:
            vectors = slice(numbers[own[0]], numbers[own[-1]] + 1)
            yield Contribution(span.name, estimate.exact_effects[own], vectors)


def _marginal(estimate: Estimate, after_all: bool) -> Iterator[Contribution]:
    """Take each term after all those that do not contain it, or else `after_all` the others."""
    design = estimate.design
    terms = {columns: term for term, columns in design.placed()} if after_all else {}
    effects, tied, rank = subspace.effects(estimate), subspace.entangled(estimate), estimate.rank
    smooths = design.smooths  # They are centred, so they contain no other term.
    spans = list(_ordinary_spans(design))
    interactions = [span for span in spans if len(span.variables) > 1]
    for span in spans:
        wider = _columns(other for other in interactions if span.variables < other.variables)
        own = np.array(span.columns)
        find = _after_others if tied[own].any() or tied[wider].any() else _before_wider
        if not rank:
            vectors = stack(0, 0)
        elif span.columns in terms and (len(wider) or not design.intercept):
            vectors = tested_vectors(estimate, terms[span.columns])
        else:  # The two types agree on a term that no other contains.
            vectors = find(estimate, own, wider)
        components = times_transposed(effects, vectors, rank) if vectors.size else stack(1, 0)
        along = Double.rows_of(components, vectors.shape[1])[0]
        yield Contribution(span.name, along, Double.rows_of(vectors, rank))
    for smooth in smooths:
        yield Contribution(smooth.name, *tested_components(estimate, smooth))


def _ordinary_spans(design: Design) -> Iterator[Span]:
    """Yield the terms that are no smooths, and any input that `Smooth` takes as a line."""
    penalised = {j for smooth in design.smooths for j in smooth.columns}
    for span in design.spans:
        if penalised.isdisjoint(span.columns):
            yield span
            continue
        for j in sorted(set(span.columns) - penalised):
            name = design.names[j - design.shown.start]
            yield Span(name, range(j, j + 1), frozenset([name]))


def _columns(spans: Iterable[Span]) -> Indices:
    return np.array([j for span in spans for j in span.columns], np.int64)


def _after_others(estimate: Estimate, own: Indices, wider: Indices) -> Stack:
    """Return what a term adds to the other columns, deciding afresh which are aliased."""
    design, factorization = estimate.design, estimate.factorization
    others = np.setdiff1d(np.arange(design.predictors)[design.shown], np.append(own, wider))
    order = np.append(others, own)
    found = orthonormal(
        columns_of(factorization.root, factorization.kept, order), design.precision[order]
    )
    return _last(found.vectors, found.kept, len(own))


def _before_wider(estimate: Estimate, own: Indices, wider: Indices) -> Stack:
    """Return the same space without touching the other columns, which may be thousands.

    A column of the inverse factor is orthogonal to all the design's columns but its own.
    """
    factorization = estimate.factorization
    found = orthonormal(
        columns_of(factorization.inverse, factorization.kept, np.append(wider, own))
    )
    return _last(found.vectors, found.kept, len(own))


def _last(vectors: Stack, kept: Mask, columns: int) -> Stack:
    """Return the unit vectors that came from the last so many columns."""
    return np.ascontiguousarray(vectors[:, np.count_nonzero(kept[:-columns]) :])
