"""`ariadne init`."""

from typing import Annotated

from cyclopts import Parameter


def init(
    *, yes: Annotated[bool, Parameter(name=["--yes", "-y"])] = False, custom: bool = False
) -> int:
    """Write ariadne.yml and a first task. An existing one is replaced only if you confirm it.

    Parameters
    ----------
    yes
        Accept what is detected, without questions.
    custom
        Choose each setting. Needs a terminal.
    """
    from ..setting_up import set_up

    return set_up(yes=yes, custom=custom)
