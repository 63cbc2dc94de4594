"""Go from a panel in a CSV file to an event study.

The panel is simulated: some stores were refitted in 2018, which raised their sales by 2 in each of
the next three years, to 6 in all. Writes event_study.png.
"""

from pathlib import Path

import numpy as np

import hatfit as hf

# Each store has its own level of sales, and each region its own ups and downs.
fit = hf.fit(
    "sales ~ i(year, refitted, ref = 2017) + staff | store + region^year",
    Path(__file__).with_name("stores.csv"),
    cov=hf.Cluster("store"),
)
print(fit)

before = fit.test([f"year::{year}:refitted = 0" for year in range(2012, 2017)])
print(f"\nDid the refitted stores already differ in trend? p = {before.p:.2f}")
assert before.p > 0.05, "nothing happened before 2018"

truth = [0, 0, 0, 0, 0, 2, 4, 6, 6, 6, 6, 1.5]
assert (np.abs(fit.coef - truth) < 3 * fit.se).all(), "the effects are recovered"

fit.plot("coefficients", keep="year::").savefig("event_study.png")
