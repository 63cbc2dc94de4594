"""A scan over an array, which lets a basis be tested without the layers above it."""

from functools import reduce

import numpy as np

from hatfit.numerics.double import Double


def as_rows(x):
    x = np.asarray(x)
    return x[:, None] if x.ndim == 1 else x


class ArrayScan:
    def __init__(self, x, batch=1000):
        self.rows, self.batch, self.passes = Double.of(as_rows(x)).high, batch, 0
        count = self.rows.shape[1]
        self.inputs = ["x"] if count == 1 else [f"x{k + 1}" for k in range(count)]

    def __call__(self, function, merge):
        self.passes += 1
        positions = np.arange(len(self.rows))
        parts = (slice(start, start + self.batch) for start in positions[:: self.batch])
        return reduce(merge, (function(self.rows[part], positions[part]) for part in parts))


def learn(basis, x, batch=1000):
    return basis.learn(ArrayScan(x, batch))


def evaluate(functions, x):
    return functions(Double.of(as_rows(x))).high


def design(basis, x, batch=1000):
    return evaluate(learn(basis, x, batch), x)
