"""Calibrate a spectrometer whose noise drifts and grows, and unmix 10,000 of its spectra.

The readings are simulated, so the truth is known.
Writes detector.png, drift.png, unmixed.png and detector.json.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import hatfit as hf

rng = np.random.default_rng(0)

# The detector reads a standard each minute. Its noise is 3% of the dose, and has a memory.
dose = np.tile(np.geomspace(1, 100, 20), 15)
drift = lfilter([0.6], [1, -0.8], rng.normal(size=len(dose)))
signal = 0.5 + 2 * dose + 0.03 * dose * drift
standards = {"minute": np.arange(len(dose)), "dose": dose, "signal": signal}

ordinary = hf.fit("signal ~ dose", standards)
print(ordinary.check(), end="\n\n")
noise = [hf.Variance("~ log(dose)"), hf.AR1("minute")]
detector = hf.fit("signal ~ dose", standards, noise=noise)
print(detector, end="\n\n")
assert abs(detector.noise.rho - 0.8) < 0.1, "the drift should be found"
assert abs(detector.noise.coef[1] - 1) < 0.1, "the noise should be in proportion to the dose"
detector.plot().savefig("detector.png")
detector.plot("autocorrelation").savefig("drift.png")
detector.save("detector.json")

# Later: 1,000 samples each of a low and a high dose. How many 95% intervals hold the truth?
for true_dose in (2, 90):
    readings = rng.normal(0.5 + 2 * true_dose, 0.03 * true_dose, 1000)
    for name, fit in {"least squares": ordinary, "noise model": hf.load("detector.json")}.items():
        found = fit.invert(readings)
        covered = ((found["lower"] < true_dose) & (found["upper"] > true_dose)).mean()
        width = (found["upper"] - found["lower"]).median()
        print(f"Dose {true_dose:2}, {name + ':':14} {covered:6.1%} covered, {width:5.2f} wide")
    assert 0.9 < covered < 0.99, "the noise model's intervals should hold at both ends"

# Each spectrum mixes some of five overlapping dyes, in shares that sum to one.
wavelength = np.linspace(400, 700, 200)
peaks = {"yellow": 450, "orange": 480, "red": 510, "violet": 560, "blue": 620}
dyes = np.exp(-0.5 * ((wavelength[:, None] - list(peaks.values())) / 35) ** 2)
shares = rng.dirichlet(np.full(len(peaks), 0.3), 10_000)
spectra = dyes @ shares.T + rng.normal(0, 0.05, (len(wavelength), len(shares)))

free = hf.fit(dyes, spectra, intercept=False)
whole = " + ".join(free.names) + " = 1"
unmixed = hf.fit(dyes, spectra, intercept=False, constraints=["nonnegative", whole])
errors = [np.sqrt(np.mean((fits.coef - shares) ** 2)) for fits in (free, unmixed)]
print(f"\nLeast squares makes {np.mean(free.coef < 0):.0%} of the shares negative.")
print(f"The constraints cut the error of a share from {errors[0]:.3f} to {errors[1]:.3f}.")
assert unmixed.coef.min() == 0, "no share should be negative"
assert np.allclose(unmixed.coef.sum(axis=1), 1), "the shares should sum to one"
assert errors[1] < 0.8 * errors[0], "the constraints should help"

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
shown = int(shares.max(axis=1).argmin())
left.plot(wavelength, spectra[:, shown], ".", color="0.7")
left.plot(wavelength, unmixed[shown].fitted, color="black")
for name, dye, share in zip(peaks, dyes.T, unmixed[shown].coef, strict=True):
    left.plot(wavelength, share * dye, color=name.replace("yellow", "gold"), label=name)
left.set(title="The most mixed spectrum", xlabel="wavelength (nm)", ylabel="absorbance")
left.legend()
for name, fits in {"least squares": free, "constrained": unmixed}.items():
    right.plot(shares[:, 1], fits.coef[:, 1], ".", markersize=2, label=name)
right.set(title="Orange in 10,000 spectra", xlabel="true share", ylabel="estimated share")
right.legend(markerscale=5)
figure.savefig("unmixed.png")
