"""The iterative solvers: gradient descent, its stochastic form, and conjugate gradients."""
