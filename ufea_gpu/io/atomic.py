"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces ``path`` only if the block succeeds.

    Parameters
    ----------
    path : str or path-like
        An existing file keeps its permissions, and a symbolic link is written through.

    Yields
    ------
    Path
        An empty file beside ``path``, with the same suffix.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     with write_whole(Path(folder, "out.csv")) as draft:
    ...         _ = draft.write_text("1,2")
    ...     Path(folder, "out.csv").read_text()
    '1,2'
    """
    path = Path(path)
    # Renaming would succeed even over a device or a write-protected file.
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a folder or a device. Give the name of a file to write.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target = path.resolve()
    draft = target.with_name(f".draft-{secrets.token_hex(8)}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, draft)  # first, so that private data is never readable
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
