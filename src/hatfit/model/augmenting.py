"""Fitted values and residuals, put back in the rows of the data."""

from typing import Any

import numpy as np

from hatfit.data.frames import make_table
from hatfit.inference import residuals
from hatfit.model.diagnosis import Diagnosis

_BATCH_ROWS = 1 << 16


def augment(fit: Diagnosis) -> Any:
    """Return a row for each row of the data, with NaN where the fit left it out."""
    source = fit._estimate.rows.rows.source
    while hasattr(source, "source"):  # What wraps a source may hold only the rows that were used.
        source = source.source
    used, columns = residuals.positions(fit._estimate), {}
    count = source.rows or sum(map(len, source.batches(_BATCH_ROWS)))
    for name, values in (("fitted", fit.fitted), ("residual", fit.residuals)):
        columns[name] = np.full(count, np.nan)
        columns[name][used] = values
    index = source.index(None) if fit._pandas else None
    return make_table(columns, pandas=fit._pandas, index=index, copy=False)
