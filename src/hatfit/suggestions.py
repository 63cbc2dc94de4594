"""What to say of an option that does not exist: a slip of the finger, or another library's name.

A name that merely looks like an option may mean something else, as `sigma_x` does beside `sigma`.
So only a slip is corrected, and every other hint is written out here.
"""

from collections.abc import Collection

# Other names for exactly the same thing.
_SYNONYMS = {
    "weights": "w wt wts sample_weight sample_weights aweights aweight var_weights",
    "counts": "freq_weights freq_weight frequency_weights freq freqs frequency frequencies "
    "fweights fweight fw repeats",
    "sigma": "yerr y_err dy sy sigma_y sigmay y_sigma err",
    "intercept": "fit_intercept add_intercept add_constant constant const",
    "ridge": "lam lambda lambda_ lamb l2 penalty regularization",
    "missing": "na_action nan_policy dropna drop_na null_policy",
    "threads": "n_jobs jobs nthreads n_threads num_threads workers cores",
    "cov": "cov_type vcov vce se_type covariance",
    "subset": "where filter query mask",
    "constraints": "bounds",
    "data": "df frame",
    "formula": "fml",
    "by": "group groups groupby group_by",
    "seed": "random_state random_seed rng",
    "folds": "cv n_splits nfolds n_folds k",
    "step": "learning_rate lr eta eta0 step_size",
    "max_iter": "iterations n_iter maxit epochs n_epochs max_epochs",
    "tol": "tolerance rtol",
    "start": "x0 init warm_start coef_init",
    "progress": "verbose",
    "min_rows": "min_periods min_nobs",
    "separator": "sep delimiter delim",
    "skip": "skiprows skip_rows",
    "footer": "skipfooter",
    "na": "na_values null_values",
    "sheet": "sheet_name",
    "keep": "include",
    "drop": "omit coef_omit exclude",
    "labels": "rename coef_rename coef_map model_names",
}
# What another library's option becomes: the option that it needs here, its names, and the advice.
_ADVICE = [
    (
        "sigma",
        "sigma_x sigmax x_sigma xerr x_err sx dx",
        "Least squares takes the inputs as exact. sigma= is the error of the response alone.",
    ),
    ("sigma", "sigma2 sigma_sq variance variances var", "Give the root of a variance as sigma=."),
    ("sigma", "absolute_sigma", "sigma= is always absolute. For relative errors, give weights=."),
    ("weights", "pweights pweight", "For sampling weights, give weights= with cov='HC1'."),
    ("weights", _SYNONYMS["counts"], "weights= are precisions, not frequencies: repeat the rows."),
    ("ridge", "alpha", "A penalty on the squared coefficients is ridge=."),
    ("ridge", "l1 l1_ratio l1_wt lasso", "There is no lasso: the only such penalty is ridge=."),
    ("ridge", "standardize normalize", "To penalise standardised columns, use hf.Ridge(...)."),
    ("cov", "level conf_level confidence", "A level is given later, as in fit.table(level=0.9)."),
    ("cov", "cluster clusters clustervar", "For clustered errors, give cov=hf.Cluster(groups)."),
    ("cov", "hac maxlags newey_west", "For autocorrelated errors, give cov=hf.NeweyWest(lag)."),
    ("cov", "robust", "Robust standard errors are cov='HC3'. To resist outliers, see noise=."),
    ("cov", "absorb fe fixef fixed_effects", 'Absorb effects in the formula: "y ~ x | firm".'),
    ("cov", "offset", 'An offset is part of the formula: "y ~ x + offset(z)".'),
    ("cov", "family link", "Only linear models with Gaussian noise are fitted."),
    ("constraints", "positive nonnegative nonneg", "Give constraints='nonnegative'."),
    ("basis", "degree deg order", "Give basis=hf.Polynomial(3), or poly(x, 3) in a formula."),
    ("solver", _SYNONYMS["by"] + " by", "To fit each group apart, call hf.fit_groups."),
    (
        "solver",
        f"{_SYNONYMS['step']} step momentum",
        "That is the solver's step or momentum, as in solver=hf.GD(step=0.1).",
    ),
    (
        "solver",
        f"{_SYNONYMS['max_iter']} {_SYNONYMS['tol']} max_iter tol batch_size",
        "That is a setting of the solver, as in solver=hf.SGD(max_iter=50, tol=1e-4).",
    ),
    ("solver", "method optimizer algorithm", "The way to minimise is solver=."),
]


def option_hint(name: str, known: Collection[str]) -> str:
    """Return a sentence that says what to give in place of an unknown option, or nothing.

    Examples
    --------
    >>> option_hint("wieghts", ["weights"]), option_hint("weights_x", ["weights"])
    (" Did you mean 'weights'?", '')
    """
    meant = meant_option(name, known)
    return f" Did you mean {meant!r}?" if meant else _advice(name.casefold(), known)


def meant_option(name: str, known: Collection[str]) -> str | None:
    """Return the option that a name is another word for, or a slip for."""
    name = name.casefold()
    for option in known:
        if name in _SYNONYMS.get(option, "").split():
            return option
    if _advice(name, known):
        return None
    return next((option for option in known if _is_slip(name, option)), None)


def _advice(name: str, known: Collection[str]) -> str:
    fitting = (text for needed, names, text in _ADVICE if needed in known and name in names.split())
    return next((f" {text}" for text in fitting), "")


def _is_slip(typed: str, option: str) -> bool:
    """Tell whether one letter is lost, added, wrong, or swapped with its neighbour."""
    if option in typed.split("_") and typed.strip("_") != option:
        return False
    typed, option = typed.replace("_", ""), option.casefold().replace("_", "")
    if typed.startswith(option):  # Anything else after a whole word qualifies it.
        return typed[len(option) :] in ("", "s", option[-1])
    places = range(max(len(typed), len(option)))
    swapped = (typed[:i] + typed[i : i + 2][::-1] + typed[i + 2 :] for i in places)
    if len(option) < 4:
        return option in swapped
    ours, theirs = ([word[:i] + word[i + 1 :] for i in places] for word in (option, typed))
    wrong_letter = len(option) > 4 and any(map(str.__eq__, ours, theirs))
    return option in swapped or typed in ours or option in theirs or wrong_letter
