"""Analyse a table with factors and gaps, and write a report.

The trial is simulated: nitrogen raises the harvest, and twice as much for the variety Cedar.
Writes trial.html.
"""

from pathlib import Path

import hatfit as hf

# Text columns become factors, and incomplete rows are dropped and counted.
fit = hf.fit("harvest ~ nitrogen * variety + soil", Path(__file__).with_name("trial.csv"))
print(fit, fit.anova(type=2), fit.check(), sep="\n\n")
assert (fit.nobs, fit.n_dropped) == (232, 8)
assert fit.check().ok, "the assumptions hold by construction"

cedar = fit.test("nitrogen:varietyCedar = 0")
birch = fit.test("nitrogen:varietyBirch = 0")
print(f"\nDoes its slope differ from Alder's? Cedar: p = {cedar.p:.1g}. Birch: p = {birch.p:.1g}.")
assert cedar.p < 0.001 < 0.05 < birch.p, "only Cedar responds differently"

fit.report("trial.html")
