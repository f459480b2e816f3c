"""How a term's values change when the whole scene turns about z, which is what `presets=net_emlp` needs to know.

A pattern has one letter for each value. `s` is a scalar, which does not change. The k-th `x` and the k-th `y` are the
horizontal components of one vector, and turn together. A pattern repeats to fill its term's width:

    @transforms(VECTORS)
    def wind_w(env): ...
"""

from collections.abc import Callable

from liequad.errors import UserError

INVARIANT = "s"
"""Any number of values that do not turn: lengths, angles between two things that turn, anything in the body frame."""

VECTORS = "xys"
"""3-vectors one after another, in the world or the desired frame. A rotation matrix given by columns is three."""

MATRIX_ROWS = "xxxyyysss"
"""A rotation matrix from the body to the world or the desired frame, flattened by rows."""


def transforms[Term](pattern: str) -> Callable[[Term], Term]:
    """Declare the pattern of an observation term (a function or a class) or of an action term's class."""
    if not isinstance(pattern, str) or not pattern or set(pattern) - set("xys"):
        raise UserError(f"A symmetry pattern is a string of 'x', 'y' and 's', such as '{VECTORS}', not {pattern!r}.")
    if pattern.count("x") != pattern.count("y"):
        raise UserError(f"The symmetry pattern '{pattern}' needs one 'y' for each 'x'.")

    def declare(term: Term) -> Term:
        setattr(term, "symmetry_pattern", pattern)  # noqa: B010
        return term

    return declare


def declared(term: object) -> str | None:
    """The pattern that `transforms` gave the term or a class that it inherits from."""
    return getattr(term, "symmetry_pattern", None)
