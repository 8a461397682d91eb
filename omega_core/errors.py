"""The one exception that users are meant to see."""


class OmegaError(Exception):
    """A fault that the user can mend. Its text is one line that names the cause."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
