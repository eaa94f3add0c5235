"""The error for an optional library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra() -> Iterator[None]:
    """Add the installation command to the message of an import that fails in this block."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs {error.name}; install it with: pip install 'heider-simmel[all]'",
            name=error.name,
        ) from None
