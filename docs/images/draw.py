"""Draw the manual's pictures: one from the CO2 record, and the others from simulated data."""

from contextlib import chdir
from io import BytesIO
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import hatfit as hf
from hatfit.plots.style import dressed

HERE = Path(__file__).resolve().parent


def save(figure: Figure, name: str) -> None:
    """Write a small PNG beside this script."""
    image = BytesIO()
    figure.savefig(image, dpi=90)
    shrink(Image.open(image), HERE / f"{name}.png")


def shrink(image: Image.Image, path: Path) -> None:
    """Write an image with few colours."""
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


rng = np.random.default_rng(3)
dose, age = rng.uniform(0, 10, 120), rng.uniform(20, 70, 120)
site = rng.choice(["north", "south", "west"], 120)
response = 9 * dose / (2 + dose) + 0.04 * age + (site == "south") + 0.5 * rng.normal(size=120)
trial = {"dose": dose, "age": age, "site": site, "response": response}
several = hf.fit("response ~ ns(dose, df = 4) + age + site", trial)

time, sigma = np.linspace(0, 10, 40), rng.uniform(0.08, 0.25, 40)
signal = np.exp(-time / 6) * np.sin(time) + sigma * rng.normal(size=40)
one = hf.fit("signal ~ bs(time, df = 7)", {"time": time, "signal": signal}, sigma=sigma)

record = Path(__file__).parents[2] / "examples" / "co2.csv"
co2 = hf.fit("co2 ~ poly(year, 2) + fourier(year, 2, 1)", record).plot()
co2.set_size_inches(9.5, 4)

rng = np.random.default_rng(1)
hour, dose, age = rng.uniform(0, [24, 10, 60], (400, 3)).T
level = np.exp(np.cos(hour * np.pi / 12 - 4)) + 3 * dose / (1 + dose) + age / 40
daily = {"level": level + rng.normal(0, 0.3, 400), "hour": hour, "dose": dose, "age": age}

save(hf.fit("level ~ s(hour, period = 24) + s(dose) + s(age)", daily).plot(), "smooths")
east, north = rng.uniform(0, 10, (2, 300))
height = np.sin(east / 2) * np.cos(north / 3) + east / 10 + 0.15 * rng.normal(size=300)
land = hf.fit("height ~ te(east, north)", {"east": east, "north": north, "height": height})

save(land.plot(), "surface")
field = hf.fit(
    "harvest ~ variety * (nitrogen + soil) + I(nitrogen^2)", record.with_name("trial.csv")
)
both = Figure(figsize=(9.5, 3.8), layout="constrained")
left, right = map(dressed, both.subplots(1, 2))
field.plot("interaction", left, x=["soil", "variety"])
save(field.plot("slopes", right, x="nitrogen"), "estimands")
save(co2, "co2")
save(one.plot(), "fit")
save(several.plot(), "effects")
save(several.plot("diagnostics"), "diagnostics")
save(one.plot("projection"), "projection")

formula = "sales ~ i(year, refitted, ref = 2017) + staff | store + region^year"
study = hf.fit(formula, record.with_name("stores.csv"), cov=hf.Cluster("store"))
save(study.plot("coefficients", keep="year::"), "event_study")

rng = np.random.default_rng(0)
day, market = np.datetime64("2022-01-01") + np.arange(900), rng.normal(size=900)
stock = np.linspace(0.5, 1.5, 900) * market + rng.normal(0, 0.5, 900)
prices = {"day": day, "market": market, "stock": stock}
save(hf.fit_rolling("stock ~ market", prices, "90d", time="day").plot(x="market"), "rolling")

with TemporaryDirectory() as folder, chdir(folder):
    run_path(str(HERE.parents[1] / "examples" / "textbook.py"))
    for picture in Path().glob("*.png"):
        shrink(Image.open(picture), HERE / "textbook" / picture.name)
