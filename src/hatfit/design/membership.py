"""The operator ``%in%``, and the function ``isin``."""

import numpy as np

from hatfit.data.integers import from_python
from hatfit.data.objects import label_of
from hatfit.data.source import Labels
from hatfit.design.comparison import by_level, is_boolean, labelled
from hatfit.design.conversion import Value, as_number, as_numbers, exact, gaps
from hatfit.formula.constants import constant
from hatfit.formula.syntax import Expression


def membership(
    value: Value, source: Expression, choices: Expression, *, finds_missing: bool
) -> Labels:
    """Tell which values are among some constants. R finds ``NA`` among them, and NumPy does not."""
    given = constant(choices)
    listed = given if isinstance(given, tuple) else (given,)
    members = [member for member in listed if member == member]
    if isinstance(value, Labels) and not is_boolean(value):
        labels = set(map(label_of, members))
        found = by_level(value, [level in labels for level in value.levels]) == 1
    else:
        if isinstance(value, Labels):
            members = [m == "TRUE" if m in ("FALSE", "TRUE") else m for m in members]
            members = [m for m in members if not isinstance(m, str)]
        numbers = [as_number(m, choices) if isinstance(m, str) else m for m in members]
        found = np.isin(exact(as_numbers(value, source)), from_python(numbers))
    return labelled(found | gaps(value) if finds_missing and len(members) < len(listed) else found)
