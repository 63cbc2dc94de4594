"""Opening a saved model."""

from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from typing import Any

from hatfit.inference.estimates import Listed
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.storage import saved


def load(path: str | PathLike[str]) -> Any:
    """Open a model that `Fit.save` wrote. The file is only read, and nothing in it is run.

    The model reports and predicts to the same bits as the one that was saved. It holds no data,
    so it has no residuals.

    Returns
    -------
    Fit or Fits

    Examples
    --------
    >>> import hatfit as hf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.json")
    ...     hf.fit([0, 1, 2], [1, 3, 5]).save(path)
    ...     hf.load(path).predict([10])
    array([21.])
    """
    model = saved.read(path)
    pandas = model.pandas and find_spec("pandas") is not None
    if model.labels is not None and (groups := model.grouping) is not None:
        from hatfit.model.groups import GroupFits

        parts = model.labels, groups.by, Listed(model.estimates[0].design, model.estimates)
        return GroupFits(*parts, pandas=pandas, dropped=groups.dropped, empty=groups.empty)
    if model.labels is None:
        return Fit(model.estimates[0], pandas=pandas)
    design = model.estimates[0].design
    each = [
        replace(own, design=design.of_responses(slice(own.response, own.response + 1)), response=0)
        for own in model.estimates
    ]
    return Fits(model.labels, Listed(design, each), pandas=pandas)
