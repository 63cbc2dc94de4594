"""Go from a CSV file to the table and the figure of a paper.

The trial is simulated: nitrogen raises the harvest, and twice as much for the variety Cedar.
Writes table.tex, to be input by a document that uses booktabs, and figure.png.
"""

from pathlib import Path

import hatfit as hf

trial = Path(__file__).with_name("trial.csv")
models = {
    "Pooled": hf.fit("harvest ~ nitrogen + variety", trial, cov="HC1"),
    "Within soils": hf.fit("harvest ~ nitrogen + variety | soil", trial, cov="HC1"),
    "Own slopes": hf.fit("harvest ~ nitrogen * variety | soil", trial, cov="HC1"),
}
labels = {"harvest": "Harvest", "nitrogen": "Nitrogen", "soil": "Soil"}
labels |= {"varietyBirch": "Birch", "varietyCedar": "Cedar"}

# The first fit keeps the rows whose soil is unknown, so only the other two have an F test.
table = hf.compare(models, drop="(Intercept)", labels=labels, stars=True)
table.to_latex("table.tex")
print(table)
assert table.table()["p"][2] < 0.001, "the varieties respond differently"

fit = hf.fit("harvest ~ nitrogen * variety + soil", trial, cov="HC1")
slopes = fit.slopes("nitrogen", by="variety")
print(slopes, fit.pairs("variety"), sep="\n")
truth = [0.01, 0.01, 0.02]
assert (abs(slopes["estimate"].to_numpy() - truth) < 3 * slopes["se"].to_numpy()).all()

fit.plot(x="nitrogen").savefig("figure.png", dpi=200)
