"""The names of `hatfit.model.summary`."""

from hatfit.model.summary import Sheet, Summarised, Summary, number, p_value

__all__ = ["Sheet", "Summarised", "Summary", "number", "p_value"]
