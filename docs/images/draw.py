"""Draw the manual's pictures. Those of the gallery and the textbook come from their pages' code."""

import re
from contextlib import chdir
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

import hatfit as hf
from hatfit.plots.style import dressed

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"


def save(figure: Figure, name: str) -> None:
    """Write a small PNG beside this script."""
    image = BytesIO()
    figure.savefig(image, dpi=90)
    shrink(Image.open(image), HERE / f"{name}.png")


def shrink(image: Image.Image, path: Path) -> None:
    """Write an image with few colours."""
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def draw_page(page: str) -> dict:
    """Run a page's samples, keep the pictures that they write, and return their variables."""
    text, names = (HERE.parent / f"{page}.md").read_text(encoding="utf-8"), {}
    code = "".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    with TemporaryDirectory() as folder, chdir(folder):
        exec(code.replace('"examples/', f'"{EXAMPLES.as_posix()}/'), names)
        for picture in Path().glob("*.png"):
            shrink(Image.open(picture), HERE / page / picture.name)
    return names


rng = np.random.default_rng(3)
dose, age = rng.uniform(0, 10, 120), rng.uniform(20, 70, 120)
site = rng.choice(["north", "south", "west"], 120)
response = 9 * dose / (2 + dose) + 0.04 * age + (site == "south") + 0.5 * rng.normal(size=120)
trial = {"dose": dose, "age": age, "site": site, "response": response}
several = hf.fit("response ~ ns(dose, df = 4) + age + site", trial)

time, sigma = np.linspace(0, 10, 40), rng.uniform(0.08, 0.25, 40)
signal = np.exp(-time / 6) * np.sin(time) + sigma * rng.normal(size=40)
one = hf.fit("signal ~ bs(time, df = 7)", {"time": time, "signal": signal}, sigma=sigma)

rng = np.random.default_rng(1)
hour, dose, age = rng.uniform(0, [24, 10, 60], (400, 3)).T
level = np.exp(np.cos(hour * np.pi / 12 - 4)) + 3 * dose / (1 + dose) + age / 40
daily = {"level": level + rng.normal(0, 0.3, 400), "hour": hour, "dose": dose, "age": age}

smooths = hf.fit("level ~ s(hour, period = 24) + s(dose) + s(age)", daily)
save(smooths.plot(), "smooths")
field = hf.fit("harvest ~ variety * (nitrogen + soil) + I(nitrogen^2)", EXAMPLES / "trial.csv")
both = Figure(figsize=(9.5, 3.8), layout="constrained")
left, right = map(dressed, both.subplots(1, 2))
field.plot("interaction", left, x=["soil", "variety"])
save(field.plot("slopes", right, x="nitrogen"), "estimands")
save(one.plot(), "fit")
save(several.plot(), "effects")
save(several.plot("diagnostics"), "diagnostics")
save(one.plot("projection"), "projection")

rng = np.random.default_rng(0)
day, market = np.datetime64("2022-01-01") + np.arange(900), rng.normal(size=900)
stock = np.linspace(0.5, 1.5, 900) * market + rng.normal(0, 0.5, 900)
prices = {"day": day, "market": market, "stock": stock}
save(hf.fit_rolling("stock ~ market", prices, "90d", time="day").plot(x="market"), "rolling")

draw_page("textbook")
with rc_context({"figure.figsize": (6.4, 3.6), "savefig.dpi": 90}):
    jobs = draw_page("gallery")

overview = Figure(figsize=(11, 5.6), layout="constrained")
titles = ["Smooths", "Fixed effects", "Surfaces", "Noise models", "Robust fits", "Adjusted means"]
panels = [dressed(ax) for ax in overview.subplots(2, 3).flat]
smooths.plot(ax=panels[0], x="hour")
jobs["study"].plot("coefficients", panels[1], keep="year::")
jobs["land"].plot(ax=panels[2])
jobs["curve"].plot(ax=panels[3])
jobs["robust"].plot(ax=panels[4])
jobs["trial"].plot("interaction", panels[5], x=["soil", "variety"])
for ax, title in zip(panels, titles, strict=True):
    ax.set_title(title, loc="left", weight="bold", pad=16)
    if legend := ax.get_legend():
        legend.remove()
        ax.autoscale(axis="y")
panels[1].set_ylabel("effect on sales")
save(overview, "overview")
