"""Linear regression from the likelihood to the evidence: the code of docs/textbook.md.

The data are simulated. Writes likelihood.png, gradient.png, projection.png, bases.png, bias.png,
learning.png, evidence.png and descent.png.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import hatfit as hf

subplots = partial(plt.subplots, layout="constrained")
rng = np.random.default_rng(1)
x = rng.uniform(-1, 1, 20)
y = 0.5 + 0.8 * x + rng.normal(0, 0.2, 20)
line = hf.fit(x, y)

# The likelihood
guess = line.at([0.0, 1.0], sigma=0.2)
assert np.isclose(guess.loglik, stats.norm.logpdf(y, 0.0 + 1.0 * x, 0.2).sum())
assert guess.loglik < line.at(line.coef, sigma=0.2).loglik

figure, (left, right) = subplots(1, 2, figsize=(10, 3.8))
line.plot(ax=left)
line.plot("likelihood", ax=right)
figure.savefig("likelihood.png")

# The normal equations
Phi = line.design(x)
assert np.allclose(line.coef, np.linalg.solve(Phi.T @ Phi, Phi.T @ y))
assert np.allclose(line.at(line.coef).gradient, 0)
assert np.isclose(line.sigma2_ml, np.mean(line.residuals**2))

slopes = np.linspace(0.2, 1.4, 100)
along = line.at({"(Intercept)": line.coef[0], "x": slopes})
figure, (left, right) = subplots(1, 2, figsize=(10, 3), sharex=True)
left.plot(slopes, along.mse / 2, line.coef[1], line.mse / 2, "o")
right.plot(slopes, along.gradient[:, 1], line.coef[1], 0, "o")
left.set(xlabel="slope", ylabel="J = RSS / 2N")
right.set(xlabel="slope", ylabel="∂J / ∂slope")
right.grid()
figure.savefig("gradient.png")

# The projection
three = hf.fit([-1, 0.5, 1], [0.5, 0.2, 2.6])
assert np.allclose(three.design([-1, 0.5, 1]).T @ three.residuals, 0)
three.plot("projection").savefig("projection.png")


# Three bases
def sine(t):
    return np.sin(2 * np.pi * t)


t, grid = np.linspace(0, 1, 25), np.linspace(0, 1, 100)
wave = rng.normal(sine(t), 0.3)
bases = hf.Polynomial(5), hf.Gaussian(5), hf.Sigmoid(5)

figure, panels = subplots(2, 3, figsize=(10, 5.4))
for basis, (above, below) in zip(bases, panels.T, strict=True):
    fit = hf.fit(t, wave, basis=basis)
    fit.plot("basis", ax=above)
    fit.plot(ax=below, extent=(-0.25, 1.25))
    above.set_title(type(basis).__name__)
    below.set_ylim(-2.5, 2.5)
    below.get_legend().remove()
figure.savefig("bases.png")

# Bias and variance
sets = rng.normal(sine(t)[:, None], 0.3, (25, 100))  # A column for each data set.
penalties = np.logspace(-3, 2, 11)
curves = np.array(
    [hf.fit(t, sets, basis=hf.Gaussian(24, 0.1), ridge=each).predict(grid) for each in penalties]
)
bias2 = np.mean((curves.mean(axis=2) - sine(grid)) ** 2, axis=1)
variance = curves.var(axis=2).mean(axis=1)
assert np.allclose(bias2 + variance, np.mean((curves - sine(grid)[:, None]) ** 2, axis=(1, 2)))

figure, (*panels, right) = subplots(1, 4, figsize=(10, 2.9))
for k, panel in zip((9, 6, 0), panels, strict=True):
    panel.plot(grid, curves[k, :, :20], color="C1", linewidth=0.6, alpha=0.6)
    panel.plot(grid, sine(grid), "k--")
    panel.set(title=f"λ = {penalties[k]:.2g}", xlabel="x", ylim=(-1.6, 1.6))
right.semilogx(penalties, np.c_[bias2, variance, bias2 + variance])
right.legend(["bias²", "variance", "sum"], frameon=False, loc="upper left")
right.set(xlabel="λ", ylim=(0, 0.1))
figure.savefig("bias.png")

# Learning a row at a time
belief = prior = hf.Prior(sd=[0.7, 0.7])
after = {}
for n in range(20):
    belief = after[n + 1] = hf.fit(x[n : n + 1], y[n : n + 1], sigma=0.2, prior=belief)

covariance = np.linalg.inv(np.eye(2) / 0.7**2 + Phi.T @ Phi / 0.2**2)
assert np.allclose(belief.cov, covariance)
assert np.allclose(belief.coef, covariance @ Phi.T @ y / 0.2**2)

figure, panels = subplots(2, 3, figsize=(10, 5.8))
for n, (above, below) in zip((1, 2, 20), panels.T, strict=True):
    so_far = hf.fit(x[:n], y[:n], sigma=0.2, prior=prior)
    assert np.allclose(so_far.coef, after[n].coef)
    above.set(xlim=(-1, 2), ylim=(-2, 2))
    so_far.plot("likelihood", ax=above)
    so_far.plot(ax=below, extent=(-1, 1))
    above.set_title(f"Posterior, N = {n}", loc="left")
    below.set_ylim(-1.5, 2.5)
    below.get_legend().remove()
figure.savefig("learning.png")

# The evidence for a degree
u, degrees = 2 * t - 1, range(10)
fits = [
    hf.fit(u, wave, basis=hf.Polynomial(d), sigma=0.3, prior=hf.Prior(sd=[5] * (d + 1)))
    for d in degrees
]
evidence = [fit.log_evidence for fit in fits]
powers = fits[3].design(u)
spread = 0.3**2 * np.eye(25) + 5**2 * powers @ powers.T
assert np.isclose(evidence[3], stats.multivariate_normal.logpdf(wave, cov=spread))

figure, (left, right) = subplots(1, 2, figsize=(10, 3.6))
left.plot(degrees, [fit.loglik for fit in fits], "s--", label="log-likelihood")
left.plot(degrees, evidence, "o-", label="log evidence")
left.set_xlabel("degree")
left.legend(frameon=False)
fits[np.argmax(evidence)].plot(ax=right)
right.set_title(f"Degree {np.argmax(evidence)}", loc="left")
figure.savefig("evidence.png")

# GD against SGD
gd = hf.fit(x, y, solver=hf.GD(step=0.3, max_iter=40))
sgd = hf.fit(x, y, solver=hf.SGD(step=0.3, max_iter=5, path="updates"))

beta = np.zeros(2)
for _ in range(40):
    beta -= 0.3 * line.at(beta).gradient
assert np.allclose(gd.coef, beta)

figure, ax = subplots(figsize=(7.5, 4.4))
gd.plot("contours", ax=ax)
sgd.plot("contours", ax=ax)
figure.savefig("descent.png")
