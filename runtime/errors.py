"""Every failure that burnish reports to a user. A message names the place, the cause and the cure."""

import logging


def warn_user(message: str) -> None:
    logging.getLogger("burnish").warning("%s", message)


class BurnishError(Exception):
    """A failure with a message meant for the user; the command line exits with `exit_code`."""

    exit_code = 2


class InputError(BurnishError, ValueError):
    """A task, data file, artifact or argument cannot be used as it is."""


class ModelError(BurnishError):
    """A model turned a request down in a way that no retry mends: a bad key, an unknown model, no quota."""


class Paused(BurnishError):
    """The work stopped with nothing lost; the same command resumes it."""

    exit_code = 3


class BudgetExhausted(Paused):
    """The next call could pass a cap."""


class Outage(Paused):
    """A model stayed unreachable through every retry."""
