"""Ridge regression in closed form, the choice of its penalty, and its limit at zero."""
