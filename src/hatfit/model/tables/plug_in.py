"""The attributes by which the maketables package reads a model. Nothing of it is imported."""

from typing import Any

from hatfit.data.frames import make_table
from hatfit.model.description import absorbed_names, error_kind, response_name
from hatfit.model.results import Results
from hatfit.model.smooths import smooth_names

_SAME_NAMES = ("r2", "adj_r2", "r2_within", "aic", "bic", "df_resid", "chi2")
_STATISTICS = {"N": "nobs", "ll": "loglik", "fvalue": "f", "f_pvalue": "f_p"}
_STATISTICS |= {name: name for name in _SAME_NAMES}
_COLUMNS = {"coef": "b", "lower": "ci95l", "upper": "ci95u"}


class MakeTables(Results):
    """What ``maketables.ETable([fit, ...])`` asks of a fit."""

    @property
    def __maketables_coef_table__(self) -> Any:
        columns = {_COLUMNS.get(k, k): v for k, v in self._estimate.table_columns(0.95).items()}
        table = make_table(columns, pandas=True, index=self.names).rename_axis("Coefficient")
        return table.drop(list(smooth_names(self._estimate.design)))

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            return error_kind(self._estimate)
        if key == "rmse":
            return self.mse**0.5
        return getattr(self, _STATISTICS[key]) if key in _STATISTICS else None

    @property
    def __maketables_depvar__(self) -> str:
        return response_name(self._estimate)

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(absorbed_names(self._estimate)) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return {"vcov_type": error_kind(self._estimate), "clustervar": None}
