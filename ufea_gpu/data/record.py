"""Frozen records of named arrays: all that a fit leaves behind."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

from array_api_compat import is_array_api_obj

from ..backends import Backend, Csr
from .rows import Rows


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Record:
    """A frozen dataclass of arrays, rows, graphs, plain values and other records.

    Its ``kind`` and its fields' names are those in model files. What it prepares, it caches.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        dataclass(frozen=True, eq=False)(cls)
        if kind:
            Record.kinds[kind] = cls

    def to(self, backend: Backend) -> Self:
        """Give the record with its arrays on a backend, but for fields that are marked "host"."""
        moved = (entry.name for entry in fields(self) if "host" not in entry.metadata)
        return replace(self, **{name: _moved(getattr(self, name), backend) for name in moved})


def _moved(value: Any, backend: Backend) -> Any:
    if isinstance(value, Record | Rows | Csr):
        return value.to(backend)
    if isinstance(value, tuple):
        return tuple(_moved(item, backend) for item in value)
    return backend.asarray(value) if is_array_api_obj(value) and value.ndim else value
