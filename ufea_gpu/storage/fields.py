"""Take an object apart into named fields, and put it together again."""

from __future__ import annotations

import dataclasses
import inspect
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..primitives.distances import Metric
from ..reducers import Reducer
from .consistency import check_consistent

_SET_OUTPUT = "_sklearn_output_config"


def fields_of(instance: Any) -> dict[str, Any]:
    """List what must be stored, checked as ``rebuilt`` will check it."""
    cls = type(instance)
    declared = {name: getattr(instance, name) for name in _declared_fields(cls)}
    fields = {
        name: value
        for name, value in (declared | getattr(instance, "__dict__", {})).items()
        if _is_state(cls, name)
    }
    _check_names(cls, fields)
    if isinstance(instance, Reducer):
        check_consistent(instance)
        fields |= _portable(declared)
        if not isinstance(instance.device, int | None):
            fields["device"] = str(instance.device)
    elif isinstance(instance, Metric):
        fields["parameters"] = _portable(instance.parameters)
    return fields


def rebuilt(cls: Any, fields: dict[str, Any]) -> Any:
    """Make an instance of a storable class, refusing fields that it cannot have."""
    _check_names(cls, fields)
    if issubclass(cls, tuple):
        return cls(**fields)
    # Another version of scikit-learn may have more parameters, which keep their defaults.
    if _is_sklearns(cls):
        instance = cls(**{name: fields[name] for name in _declared_fields(cls) if name in fields})
    else:
        instance = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    if isinstance(instance, Reducer):
        check_consistent(instance)
    return instance


def _check_names(cls: type, fields: dict[str, Any]) -> None:
    declared = _declared_fields(cls)
    for name in sorted(fields.keys() - declared):
        hides_a_method = hasattr(inspect.getattr_static(cls, name, None), "__get__")
        if hides_a_method or dataclasses.is_dataclass(cls) or not _is_state(cls, name):
            raise ValueError(f"{cls.__name__} has no field {name!r}")
    if not _is_sklearns(cls) and (missing := sorted(declared - fields.keys())):
        raise ValueError(f"{cls.__name__} lacks its field {missing[0]!r}")


def _declared_fields(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, BaseEstimator | tuple):
        return list(inspect.signature(cls).parameters)
    return []


def _is_sklearns(cls: type) -> bool:
    return cls.__module__.startswith("sklearn.")


def _is_state(cls: type, name: str) -> bool:
    if _is_sklearns(cls):
        # A pipeline's memory is a folder of pickles, which a file must not be able to point to.
        return name == _SET_OUTPUT or not (name.startswith("_") or name == "memory")
    return not (name.startswith("__") or isinstance(getattr(cls, name, None), cached_property))


def _portable(parameter: Any) -> Any:
    """Turn a pandas parameter into its values, which are all that a reducer reads."""
    if isinstance(parameter, dict):
        return {key: _portable(value) for key, value in parameter.items()}
    return np.asarray(parameter) if hasattr(parameter, "iloc") else parameter
