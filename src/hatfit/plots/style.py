"""What all plots share: colours, figures, and users' text drawn as it was written."""

from typing import Any
from weakref import ref

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.figure import Figure

from hatfit.terminal import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#777777"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
SLATE = "#44546A"  # For the rows, which stay behind what is fitted to them.
SIZE = (6.8, 4.4)

_MARKERS = "os^Dv<>P"
_DASHES = ("-", "--", "-.", ":")
_LONGEST_LABEL = 48
_MOST_WINDOWS = 16
_windows: list[ref[Figure]] = []


def colour(index: int) -> str:
    """Return the colour of a series."""
    return PALETTE[index % len(PALETTE)]


def marker(index: int) -> str:
    """Return the marker of a series, so that colour is never the only cue."""
    return _MARKERS[index % len(_MARKERS)]


def dashes(index: int) -> Any:
    """Return the line style of a series, so that colour is never the only cue."""
    return _DASHES[index % len(_DASHES)]


def literal(text: object) -> str:
    r"""Return a user's text as a label that Matplotlib draws as written, shortened if long.

    Examples
    --------
    >>> print(literal("cost in $\n"))
    cost in \$\n
    """
    plain = printable(str(text))
    if len(plain) > _LONGEST_LABEL:
        plain = plain[: _LONGEST_LABEL // 2] + "…" + plain[1 - _LONGEST_LABEL // 2 :]
    if mpl.rcParams["text.parse_math"]:
        plain = plain.replace("$", r"\$")
    # A legend leaves out labels that start with an underscore.
    return "\N{ZERO WIDTH SPACE}" + plain if plain.startswith("_") else plain


class _Window(Figure):
    """A figure that pyplot shows."""

    def _repr_mimebundle_(self, **_: object) -> None:
        # As a cell's result it is about to be shown, and pyplot would show it a second time.
        if "inline" in mpl.get_backend():
            import matplotlib.pyplot as plt

            plt.close(self)


def detached_figure(size: tuple[float, float] = SIZE) -> Figure:
    """Return a figure that pyplot does not know of, which is freed like any other object."""
    return Figure(figsize=size, layout="constrained")


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """Return a figure that ``plt.show()`` and notebooks show, if there is anywhere to show it."""
    import matplotlib.pyplot as plt

    headless = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)  # type: ignore[no-untyped-call]
    if plt.get_backend().lower() in headless:
        return detached_figure(size)
    # Pyplot keeps its figures for ever. It forgets our oldest, which can still be saved.
    if len(_windows) >= _MOST_WINDOWS and (oldest := _windows.pop(0)()) is not None:
        plt.close(oldest)
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=_Window)
    _windows.append(ref(figure))
    return figure


def dressed(ax: Axes) -> Axes:
    """Give axes that hatfit made its look, without touching ``rcParams``."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(visible=True, color=GREY, alpha=0.15, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax
