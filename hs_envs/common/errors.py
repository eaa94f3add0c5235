"""The exception for invalid input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An argument or a file is invalid. The message is one sentence that gives the cause."""

    @property
    def clause(self) -> str:
        """The message with a lower-case first letter, for use inside another sentence."""
        return str(self)[:1].lower() + str(self)[1:]


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of any `InputError` with `context`, such as a file name or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None


@contextmanager
def convert_to_input_error(message: str, *error_types: type[Exception]) -> Iterator[None]:
    """Replace any of `error_types` with `InputError(message)`. An `InputError` is unchanged."""
    try:
        yield
    except InputError:
        raise
    except error_types:
        raise InputError(message) from None


def make_unknown_name_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among the `choices` of a parameter `kind`."""
    return InputError(f"Unknown {kind} {name!r}; expected one of {', '.join(choices)}.")
