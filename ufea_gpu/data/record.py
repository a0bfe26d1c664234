"""Frozen records of named arrays, in which a fit keeps its results."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

from array_api_compat import is_array_api_obj

from ..backends import Backend, Csr
from .rows import Rows


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Record:
    """A base class that makes each subclass a frozen dataclass, movable between backends.

    The fields hold arrays, rows, graphs, plain values and other records. A subclass that is
    declared with ``kind="..."`` can be saved: that kind and its fields' names are written in model
    files. Derived values belong in cached properties, which are not saved.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    kinds: ClassVar[dict[str, type]] = {}  # the subclass of each kind

    def __init_subclass__(cls, kind: str | None = None) -> None:
        dataclass(frozen=True, eq=False)(cls)
        if kind:
            Record.kinds[kind] = cls

    def to(self, backend: Backend) -> Self:
        """Return the record with its arrays on ``backend``.

        A field with "host" in its metadata stays where it is.
        """
        moved = {}
        for entry in fields(self):
            if "host" not in entry.metadata:
                moved[entry.name] = _moved(getattr(self, entry.name), backend)
        return replace(self, **moved)


def _moved(value: Any, backend: Backend) -> Any:
    """Put the arrays in a field's value on ``backend``. Scalars and plain values are unchanged."""
    if isinstance(value, Record | Rows | Csr):
        return value.to(backend)
    if isinstance(value, tuple):
        return tuple(_moved(item, backend) for item in value)
    if is_array_api_obj(value) and value.ndim > 0:
        return backend.asarray(value)
    return value
