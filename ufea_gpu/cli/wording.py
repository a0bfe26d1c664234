"""The library's messages, with the command's options in place of Python's parameters."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..backends import BackendUnavailableError

OPTION_OF = {
    "n_components": "-k",
    "n_neighbors": "--neighbors",
    "metric": "--metric",
    "backend": "--backend",
    "random_state": "--seed",
    "max_rows": "--max-rows",
    "n_jobs": "--jobs",
}
PHRASES = {
    "device='cpu'": "--backend numpy",
    "positive must": "--positive must",
    "set the task to 'regression'": "pass --task regression",
}
_PARAMETER = re.compile(
    r"(?<!\w)'[^']*'"  # quoted text may be the user's own
    r"|\b(?P<name>\w+_\w+|(?:metric|backend)(?==))(?:='?(?P<value>[\w-]+)'?)?"
    r"|(?P<table>\bX\b)"
)


def for_the_command(message: str) -> str:
    """Reword a message.

    >>> for_the_command("X has 3 rows of 'X'. Raise n_neighbors, or pass backend='numpy'.")
    "The table has 3 rows of 'X'. Raise --neighbors, or pass --backend numpy."
    """
    for phrase, wording in PHRASES.items():
        message = message.replace(phrase, wording)
    return _PARAMETER.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    if match["table"]:
        return "the table" if match.start() else "The table"
    if match["name"] in OPTION_OF:
        return " ".join(filter(None, [OPTION_OF[match["name"]], match["value"]]))
    return f"--set {match['name']}={match['value']}" if match["value"] else match[0]


@contextmanager
def library_errors() -> Iterator[None]:
    """Reword what a call of the library raises."""
    try:
        yield
    except (ValueError, MemoryError, BackendUnavailableError) as error:
        raise ValueError(for_the_command(str(error)) or "There is not enough memory.") from error
