"""Anderson's acceleration of an iteration x → G(x) that converges linearly."""

from collections import deque

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.products import added
from hatfit.numerics.types import Vector

_MEMORY = 6


class Anderson:
    """Guesses the fixed point from the last few steps, as if G were linear."""

    def __init__(self) -> None:
        self._images, self._steps = deque[Stack](maxlen=_MEMORY), deque[Vector](maxlen=_MEMORY)

    def restart(self) -> None:
        """Forget the steps so far."""
        self._images.clear()
        self._steps.clear()

    def next(self, image: Stack, step: Vector) -> Stack:
        """Return the point to try after G(x), given G(x) − x in orthonormal coordinates."""
        if self._steps and step @ step >= self._steps[-1] @ self._steps[-1]:
            self.restart()
        guess = image
        if self._steps:
            changes = np.array(self._steps) - step
            shares = np.linalg.lstsq(changes.T, -step, rcond=1e-8)[0]
            offsets = (np.array(self._images) - image).sum(axis=1)
            guess = added(image, np.array([np.tensordot(shares, offsets, 1), 0 * image[HIGH]]))
        self._images.append(image)
        self._steps.append(step)
        return guess
