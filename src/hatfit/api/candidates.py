"""Reading the candidates of `select`: bases, formulas and penalties, and their labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import islice
from reprlib import repr as brief
from typing import Any

from hatfit.arguments import invalid, is_real
from hatfit.basis.base import Basis
from hatfit.errors import OptionError
from hatfit.model.standings import RIDGE, Entry
from hatfit.selection.validation import Score, Shrinkage, is_standardized
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.prior import Prior

MOST_CANDIDATES = 10_000
_NO_PENALTY = Ridge(0.0)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A model, which is a formula or a value for `basis`, and a penalty."""

    label: str
    model: Any
    penalty: Shrinkage

    @property
    def family(self) -> str:
        """What tells the candidate from others with the same settings."""
        formula = self.model if isinstance(self.model, str) else ""
        return ", ".join(filter(None, [formula, "standardised" * is_standardized(self.penalty)]))

    def settings(self) -> dict[str, float]:
        """Return the numbers that a user might vary, such as a degree or a width."""
        found: dict[str, float] = {}
        for basis in self.model if isinstance(self.model, list | tuple) else [self.model]:
            for field in fields(basis) if is_dataclass(basis) else ():
                if is_real(value := getattr(basis, field.name)):
                    name = f"{type(basis).__name__} {field.name}"
                    found[name + "′" * sum(key.startswith(name) for key in found)] = float(value)
        if isinstance(self.penalty, Prior):
            return (
                {**found, "prior sd": float(self.penalty.sd)} if is_real(self.penalty.sd) else found
            )
        strength = self.penalty.strength
        return found if isinstance(strength, str) else {**found, RIDGE: float(strength)}

    def entry(self, score: Score) -> Entry:
        """Return the candidate's line in the results, in the user's units."""
        scaled = score.training, score.value, score.se, *score.folds
        training, value, se, *folds = (each * score.unit * score.unit for each in scaled)
        described = self.label, self.family, self.settings()
        return Entry(*described, score.df, training, value, se, folds, score.undetermined)


def are_formulas(given: object) -> bool:
    """Tell whether the first argument is one or more formulas."""
    if isinstance(given, Mapping | list | tuple):
        values = given.values() if isinstance(given, Mapping) else given
        return bool(given) and all(isinstance(each, str) for each in values)
    return isinstance(given, str)


def of_formulas(formulas: Any, penalties: Any, ridge: Any) -> list[Candidate]:
    """Return each formula under each penalty."""
    if penalties is not None and ridge is not None:
        raise _twice()
    labelled = _labelled(formulas, lambda text: " ".join(text.split()))
    models = [Candidate(label, text, _NO_PENALTY) for label, text in labelled]
    return _crossed(models, ridge if penalties is None else penalties)


def of_bases(candidates: Any, basis: Any, ridge: Any) -> list[Candidate]:
    """Return each candidate under each penalty. `basis` serves those that are only a penalty."""
    if candidates is None and ridge is None:
        raise OptionError(
            "there is nothing to choose among. Call hf.select(X, y, candidates), "
            "hf.select(X, y, ridge=[...]) or hf.select(formulas, data)."
        )
    models = []
    for label, each in _labelled([basis] if candidates is None else candidates, _label):
        is_penalty = isinstance(each, Shrinkage)
        if is_penalty and ridge is not None:
            raise _twice()
        if is_real(each) or isinstance(each, str):
            raise OptionError(
                f"a candidate must be a basis, a list of bases or an hf.Ridge, not {brief(each)}.\n"
                "  Write [hf.Polynomial(d) for d in ...] for degrees, ridge=[...] for penalties, "
                "and hf.select(formulas, data) for formulas."
            )
        if basis is not None and candidates is not None and not is_penalty:
            raise OptionError("basis= is for candidates that are penalties. These are bases.")
        model, penalty = (basis, each) if is_penalty else (each, _NO_PENALTY)
        models.append(Candidate(label, model, penalty))
    crossed = _crossed(models, ridge)
    if len(crossed) == 1 and isinstance(basis, list | tuple) and len(basis) > 1:
        raise OptionError(
            f"basis= joins these {len(basis)} bases into one model, so there is nothing to choose "
            "among.\n  To choose among them, call hf.select(X, y, bases)."
        )
    return crossed


def _crossed(models: list[Candidate], ridge: Any) -> list[Candidate]:
    if ridge is None:
        return models
    if isinstance(ridge, Prior):  # It is common to all, and so is in no label.
        return [replace(model, penalty=ridge) for model in models]
    penalties = [(label, _penalty(each)) for label, each in _labelled(ridge, _ridge_label)]
    if len(models) * len(penalties) > MOST_CANDIDATES:
        raise _too_many()
    return [
        Candidate(f"{model.label}, {label}" if len(models) > 1 else label, model.model, penalty)
        for model in models
        for label, penalty in penalties
    ]


def _labelled(given: Any, label: Any) -> Iterator[tuple[str, Any]]:
    """Read a dict from labels, a sequence, or a single value."""
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [given]
    named = isinstance(given, Mapping)
    listed = list(islice(given.items() if named else given, MOST_CANDIDATES + 1))
    if not listed:
        raise OptionError("the list of candidates is empty.")
    if len(listed) > MOST_CANDIDATES:
        raise _too_many()
    return ((str(each[0]), each[1]) if named else (label(each), each) for each in listed)


def _twice() -> OptionError:
    return OptionError("give the penalties once: as the candidates, or as ridge= or prior=.")


def priors_of(given: Any) -> Any:
    """Check the `prior` option."""
    each = given.values() if isinstance(given, Mapping) else given
    for prior in each if isinstance(given, Mapping | list | tuple) else [given]:
        if not isinstance(prior, Prior):
            raise invalid("prior", "hf.Prior(...), or a list or dict of them to try", prior)
    return given


def for_evidence(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Give candidates that have no penalty the ridge of greatest evidence."""
    given = (each.penalty for each in candidates if each.penalty is not _NO_PENALTY)
    if any(isinstance(each, Ridge) and each.strength == 0 for each in given):
        raise OptionError('criterion="evidence" needs a proper prior, and a ridge of 0 is flat.')
    return [
        replace(each, penalty=Ridge("evidence")) if each.penalty is _NO_PENALTY else each
        for each in candidates
    ]


def _too_many() -> OptionError:
    return OptionError(f"there are more than {MOST_CANDIDATES:,} candidates. Use a coarser grid.")


def _penalty(given: Any) -> Shrinkage:
    return given if isinstance(given, Shrinkage) else Ridge(given)


def _ridge_label(given: Any) -> str:
    penalty = _penalty(given)
    if isinstance(penalty, Prior):
        values = {"mean": penalty.mean, "sd": penalty.sd, "cov": penalty.cov}
        shown = (k for k, v in values.items() if v is not None and not (is_real(v) and v == 0))
        return "prior " + ", ".join(
            f"{k} {values[k]:.6g}" if is_real(values[k]) else k for k in shown
        )
    strength = penalty.strength if isinstance(penalty.strength, str) else f"{penalty.strength:.6g}"
    return f"ridge {strength}{', standardised' * penalty.standardize}"


def _label(candidate: Any) -> str:
    if isinstance(candidate, Shrinkage):
        return _ridge_label(candidate)
    if isinstance(candidate, list | tuple):
        return " + ".join(map(_label, candidate))
    if candidate is None:
        return "linear"
    if isinstance(candidate, Basis):
        text = repr(candidate)
        for values in (each for each in vars(candidate).values() if isinstance(each, tuple)):
            text = text.replace(f"={values!r}", f"=<{len(values)}>") if len(values) > 3 else text
        return text
    return str(getattr(candidate, "__name__", type(candidate).__name__))
