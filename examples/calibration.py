"""Calibrate a photometer from standards with known errors, and measure an unknown sample.

The readings are simulated, so the true curve and the true concentration are known.
Writes calibration.png and calibration.json.
"""

import numpy as np

import hatfit as hf

rng = np.random.default_rng(1)


def true_absorbance(concentration):
    return 0.02 + 0.09 * concentration - 0.002 * concentration**2


def known_error(absorbance):
    return 0.004 + 0.01 * absorbance


concentration = np.linspace(0, 12, 25)
error = known_error(true_absorbance(concentration))
absorbance = rng.normal(true_absorbance(concentration), error)
standards = {"concentration": concentration, "absorbance": absorbance, "error": error}

# With known errors, χ² tells whether a curve is good enough.
line = hf.fit("absorbance ~ concentration", standards, sigma="error")
curve = hf.fit("absorbance ~ concentration + I(concentration^2)", standards, sigma="error")
print(hf.compare(line, curve), curve, sep="\n\n")
assert line.chi2_p < 0.001, "a straight line should be rejected"
assert curve.chi2_p > 0.05, "the parabola should fit within the errors"
curve.plot().savefig("calibration.png")
curve.save("calibration.json")

# Later: three readings of a sample, whose concentration is in fact 7.3.
reading = rng.normal(true_absorbance(7.3), known_error(true_absorbance(7.3)), size=3).mean()
found = hf.load("calibration.json").invert(reading, repeats=3, sigma=known_error(reading))
x, lower, upper = found.select("x", "lower", "upper").row(0)
print(f"\nAbsorbance {reading:.3f} is concentration {x:.2f} (95%: {lower:.2f} to {upper:.2f}).")
assert lower < 7.3 < upper, "the interval should hold the true concentration"
