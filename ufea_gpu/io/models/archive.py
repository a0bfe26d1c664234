"""The file: an uncompressed zip of one JSON document and numbered .npy arrays."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from ...backends import HOST
from ...version import __version__

FORMAT = "ufea_gpu model"
VERSION = 3
DOCUMENT = "model.json"
ARRAY_KINDS = "biufSUMm"  # numbers, text and times: nothing that NumPy would pickle
JSON_GROWTH = 40  # the most bytes of Python objects that a byte of JSON becomes

Reader: TypeAlias = Callable[[int], np.ndarray]


class _Refusal(ValueError):
    """The file may be sound, but is not one that this version reads."""


def write_archive(path: Path, tree: Any, arrays: list[np.ndarray]) -> None:
    # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
    with ZipFile(path, "w") as archive:
        for number, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        document |= {"checksum": _checksum(tree, archive), "model": tree}
        archive.writestr(ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[tuple[Any, int, Reader]]:
    """Give a file's tree, format and reader of arrays. A fault in the block is the file's."""
    with Path(path).open("rb") as file:
        try:
            with _open_zip(file, path) as archive:
                yield *_read_tree(archive, path), partial(_read_array, archive)
        except (_Refusal, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy each raise many types on bad bytes
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{path} is damaged ({cause:.200}). Copy it again, or fit and save the model again."
            ) from error


def _open_zip(file: IO[bytes], path: Any) -> ZipFile:
    start = file.read(2)
    if start.startswith(b"\x80"):
        raise _Refusal(
            f"{path} looks like a pickle, which load never opens because pickles can run code. If "
            "you trust it, unpickle it yourself and write it again with ufea_gpu.save."
        )
    if start != b"PK":
        raise _foreign(path)
    return ZipFile(file)


def _read_tree(archive: ZipFile, path: Any) -> tuple[Any, int]:
    if DOCUMENT not in archive.namelist():
        raise _foreign(path)
    members = archive.infolist()
    n_bytes = sum(member.file_size for member in members)
    if n_bytes > os.path.getsize(path) or any(member.compress_type for member in members):
        raise ValueError("its parts are compressed, or claim more bytes than it has")
    n_bytes += JSON_GROWTH * archive.getinfo(DOCUMENT).file_size
    HOST.require_memory(n_bytes, f"Loading {path}", "Load it on a machine with more memory.")

    document = json.loads(archive.read(DOCUMENT))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign(path)
    if document["version"] > VERSION:
        raise _Refusal(
            f"{path} has format {document['version']}, which is newer than ufea_gpu {__version__} "
            f"can read (format {VERSION}). Upgrade ufea-gpu from where you installed it."
        )
    if document["version"] not in range(1, VERSION + 1):
        raise ValueError(f"there is no format {document['version']}")
    if document["checksum"] != _checksum(document["model"], archive):
        raise ValueError("a part of it is missing or was changed after saving")
    return document["model"], document["version"]


def _read_array(archive: ZipFile, number: int) -> np.ndarray:
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{info.filename} has an unknown layout")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{info.filename} holds the forbidden type {dtype}")
        # NumPy would allocate whatever the header asks for.
        if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
            raise ValueError(f"{info.filename} does not hold the shape {shape} that it claims")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def _checksum(tree: Any, archive: ZipFile) -> str:
    """Tie the parts together. zipfile checks each one alone, and cannot see one swapped."""
    parts = [(m.filename, m.CRC) for m in archive.infolist() if m.filename != DOCUMENT]
    return hashlib.sha256(json.dumps([tree, sorted(parts)]).encode()).hexdigest()


def _foreign(path: Any) -> _Refusal:
    return _Refusal(f"{path} is not a saved ufea_gpu model. Pass a file from save or --save-model.")
