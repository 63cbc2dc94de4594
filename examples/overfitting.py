"""Overfit a noisy sine, cure it with ridge, and watch GD and SGD converge.

The ten points are simulated. Writes overfitting.png and descent.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import hatfit as hf

rng = np.random.default_rng(5)
x, grid = np.linspace(0, 1, 10), np.linspace(0, 1, 200)
y, truth = rng.normal(np.sin(2 * np.pi * x), 0.3), np.sin(2 * np.pi * grid)

fits = {f"degree {d}": hf.fit(x, y, basis=hf.Polynomial(d)) for d in (0, 1, 3, 9)}
fits["degree 9, ridge"] = hf.fit(x, y, basis=hf.Polynomial(9), ridge=0.001)

figure, panels = plt.subplots(1, 5, figsize=(15, 3.6), sharey=True, layout="constrained")
error = {}
for (name, fit), panel in zip(fits.items(), panels, strict=True):
    error[name] = np.sqrt(np.mean((fit.predict(grid) - truth) ** 2))
    print(f"{name:16} misses the points by {fit.mse**0.5:.2f}, and the sine by {error[name]:.2f}")
    fit.plot(ax=panel)
    panel.plot(grid, truth, color="grey", linestyle=":", label="the true sine")
    panel.get_legend().remove()
    panel.set(title=name, ylim=(-2, 2))
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.savefig("overfitting.png")

assert fits["degree 9"].mse < 1e-20, "ten coefficients pass through ten points"
assert error["degree 3"] < min(error["degree 0"], error["degree 1"], error["degree 9"])
assert error["degree 9, ridge"] < 0.7 * error["degree 9"], "the penalty should cure it"

# A line has two coefficients, so a solver's path can be drawn over the contours of the loss.
solvers = {
    "GD": hf.GD(step=1.0),
    "SGD": hf.SGD(step=0.2, batch_size=1, variance_reduction=True),
}
figure, rows = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
for (name, solver), row in zip(solvers.items(), rows, strict=True):
    fit = hf.fit(x, y, solver=solver)
    print(f"{name} reaches the closed form in {fit.n_iter} iterations")
    fit.plot("contours", ax=row[0])
    fit.plot("convergence", ax=row[1])
    row[0].set_title(name)
    assert fit.converged
    assert np.allclose(fit.coef, fits["degree 1"].coef, rtol=1e-5)
figure.savefig("descent.png")
