"""The flags that give a prior."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import hatfit as hf
from hatfit.cli.flags import flag
from hatfit.errors import OptionError

_VALUES = "X|X,X,...|NAME=X"


@dataclass(frozen=True)
class PriorFlags:
    """A Gaussian prior on the coefficients."""

    prior: Annotated[Path | None, flag("Carry on from a saved model.", "MODEL")] = None
    prior_sd: Annotated[list[str] | None, flag("The prior's sd; repeatable.", _VALUES)] = None
    prior_mean: Annotated[list[str] | None, flag("Its mean; by default 0.", _VALUES)] = None

    def options(self) -> dict[str, Any]:
        """Return the library's options."""
        if self.prior is not None:
            if self.prior_sd or self.prior_mean:
                raise OptionError("--prior is the whole prior. Leave out --prior-sd and its mean.")
            return {"prior": hf.load(self.prior)}
        if not self.prior_sd:
            if self.prior_mean:
                raise OptionError("--prior-mean needs --prior-sd.")
            return {}
        mean = _values("--prior-mean", self.prior_mean or ["0"])
        return {"prior": hf.Prior(mean, _values("--prior-sd", self.prior_sd))}


def _values(option: str, given: list[str]) -> float | list[float] | dict[str, float]:
    """Read one number, a number for each coefficient, or some of them by name."""
    try:
        if all("=" in each for each in given):
            pairs = (each.rpartition("=") for each in given)
            return {name.strip(): float(value) for name, _, value in pairs}
        numbers = [float(part) for each in given for part in each.split(",")]
    except ValueError:
        raise OptionError(
            f"{option} takes one number, a list such as inf,1,2 with one for each coefficient, "
            f"or NAME=NUMBER, not {' '.join(given)!r}."
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers
