"""The parameters that every reducer has, and an ``__init__`` that is written from annotations."""

import inspect
from dataclasses import field, make_dataclass
from typing import Any, TypeVar, dataclass_transform

from ..data.inputs import Request
from ..plan import Plan

T = TypeVar("T")


@dataclass_transform(eq_default=False, kw_only_default=True)
def _declared(cls: type[T]) -> type[T]:
    """Tell type checkers that a class's annotations are keyword parameters of its subclasses."""
    return cls


@_declared
class CommonParameters:
    backend: str = "auto"
    device: Any = None
    plan: Plan | None = None
    random_state: Any = None
    verbose: bool = False

    @property
    def _request(self) -> Request:
        return Request(self.backend, self.device, self.plan)


@dataclass_transform(eq_default=False)
def with_init(cls: type[T]) -> type[T]:
    """Write ``__init__`` from a class's annotated parameters, followed by the common ones.

    The class does not become a dataclass, which Dask would copy without its fitted state.
    """
    annotations = inspect.get_annotations(cls) | inspect.get_annotations(CommonParameters)
    fields = [
        (name, annotation, field(default=getattr(cls, name), kw_only=name != "n_components"))
        for name, annotation in annotations.items()
    ]
    template = make_dataclass(cls.__name__, fields)
    cls.__init__ = vars(template)["__init__"]  # type: ignore[method-assign]
    return cls
