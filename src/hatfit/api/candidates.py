"""Reading the candidates of `select`: bases, formulas and penalties, and their labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from itertools import islice
from reprlib import repr as brief
from typing import Any

from hatfit.arguments import is_real
from hatfit.basis.base import Basis
from hatfit.errors import OptionError
from hatfit.model.standings import RIDGE, Entry
from hatfit.selection.validation import Score
from hatfit.solvers.penalty import Ridge

MOST_CANDIDATES = 10_000
_NO_PENALTY = Ridge(0.0)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A model, which is a formula or a value for `basis`, and a penalty."""

    label: str
    model: Any
    penalty: Ridge

    @property
    def family(self) -> str:
        """What tells the candidate from others with the same settings."""
        formula = self.model if isinstance(self.model, str) else ""
        return ", ".join(filter(None, [formula, "standardised" * self.penalty.standardize]))

    def settings(self) -> dict[str, float]:
        """Return the numbers that a user might vary, such as a degree or a width."""
        found: dict[str, float] = {}
        for basis in self.model if isinstance(self.model, list | tuple) else [self.model]:
            for field in fields(basis) if is_dataclass(basis) else ():
                if is_real(value := getattr(basis, field.name)):
                    name = f"{type(basis).__name__} {field.name}"
                    found[name + "′" * sum(key.startswith(name) for key in found)] = float(value)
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
        raise OptionError("give the penalties once: as the candidates, or as ridge=.")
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
        if isinstance(each, Ridge) and ridge is not None:
            raise OptionError("give the penalties once: as the candidates, or as ridge=.")
        if is_real(each) or isinstance(each, str):
            raise OptionError(
                f"a candidate must be a basis, a list of bases or an hf.Ridge, not {brief(each)}.\n"
                "  Write [hf.Polynomial(d) for d in ...] for degrees, ridge=[...] for penalties, "
                "and hf.select(formulas, data) for formulas."
            )
        if basis is not None and candidates is not None and not isinstance(each, Ridge):
            raise OptionError("basis= is for candidates that are penalties. These are bases.")
        model, penalty = (basis, each) if isinstance(each, Ridge) else (each, _NO_PENALTY)
        models.append(Candidate(label, model, penalty))
    return _crossed(models, ridge)


def _crossed(models: list[Candidate], ridge: Any) -> list[Candidate]:
    if ridge is None:
        return models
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


def _too_many() -> OptionError:
    return OptionError(f"there are more than {MOST_CANDIDATES:,} candidates. Use a coarser grid.")


def _penalty(given: Any) -> Ridge:
    return given if isinstance(given, Ridge) else Ridge(given)


def _ridge_label(given: Any) -> str:
    penalty = _penalty(given)
    strength = penalty.strength if isinstance(penalty.strength, str) else f"{penalty.strength:.6g}"
    return f"ridge {strength}{', standardised' * penalty.standardize}"


def _label(candidate: Any) -> str:
    if isinstance(candidate, Ridge):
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
