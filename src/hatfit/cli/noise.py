"""The flags of the noise models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import hatfit as hf
from hatfit.cli.flags import flag, given
from hatfit.errors import DataError, OptionError


@dataclass(frozen=True)
class NoiseFlags:
    """A model of the noise."""

    ar1: Annotated[bool, flag("Noise that is correlated in time.", None, "--ar1")] = False
    time: Annotated[str | None, flag("The times of --ar1; by default rows.", "COLUMN")] = None
    series: Annotated[list[str] | None, flag("The series of --ar1; repeatable.", "COLUMN")] = None
    variance: Annotated[str | None, flag("The terms of log sd.", '"~ TERMS"|fitted')] = None
    method: Annotated[str | None, flag("The likelihood of those two.", "REML|ML")] = None
    robust: Annotated[str | None, flag("An M-estimate, for wild values.", "huber|bisquare")] = None
    robust_k: Annotated[float | None, flag("Its k, in standard deviations.", "X")] = None
    noise_covariance: Annotated[
        Path | None, flag("The rows' covariance: .npy, sparse .npz, or bare CSV.", "FILE")
    ] = None
    up_to_scale: Annotated[bool, flag("Estimate a factor of it.", None, "--up-to-scale")] = False

    def options(self) -> dict[str, Any]:
        """Return the library's option."""
        for name, is_given, owner, has_owner in (
            ("--time", self.time, "--ar1", self.ar1),
            ("--series", self.series, "--ar1", self.ar1),
            ("--method", self.method, "--ar1 or --variance", self.ar1 or self.variance),
            ("--robust-k", self.robust_k is not None, "--robust", self.robust),
            ("--up-to-scale", self.up_to_scale, "--noise-covariance", self.noise_covariance),
        ):
            if is_given and not has_owner:
                raise OptionError(f"{name} needs {owner}.")
        method = given(method=self.method and self.method.upper())
        models: list[Any] = []
        if self.variance is not None:
            models.append(hf.Variance(self.variance, **method))
        if self.ar1:
            models.append(hf.AR1(self.time, list(dict.fromkeys(self.series or ())), **method))
        if self.robust is not None:
            kinds = {"huber": hf.Huber, "bisquare": hf.Bisquare}
            if (kind := kinds.get(self.robust.lower())) is None:
                raise OptionError(f"--robust must be huber or bisquare, not {self.robust!r}.")
            models.append(kind(**given(k=self.robust_k)))
        if self.noise_covariance is not None:
            matrix = _matrix(self.noise_covariance.expanduser())
            models.append(hf.Covariance(matrix, known=not self.up_to_scale))
        return given(noise=models or None)


def _matrix(path: Path) -> Any:
    from zipfile import BadZipFile

    import numpy as np
    from scipy.sparse import load_npz

    try:
        if path.suffix == ".npz":
            return load_npz(path)
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        separator = "," if path.suffix.lower() == ".csv" else None
        return np.loadtxt(path, delimiter=separator, ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise DataError(
            f"cannot read a matrix from {path}: {str(error).rstrip('.')}.\n  Give numbers alone, "
            "with no header, or a file from numpy.save or scipy.sparse.save_npz."
        ) from error
