"""Take an object apart into named fields, and put it together again."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..primitives.distances import Metric
from ..reducers import Reducer
from .consistency import check_consistent

_SET_OUTPUT = "_sklearn_output_config"


def fields_of(instance: Any) -> dict[str, Any]:
    """List what must be stored. ``rebuilt`` is the inverse."""
    cls = type(instance)
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        return {name: getattr(instance, name) for name in _declared_fields(cls)}
    fields = dict(vars(instance))
    if _is_sklearns(cls):
        return {name: value for name, value in fields.items() if _is_public_state(name)}
    if isinstance(instance, Reducer):
        check_consistent(instance)  # so that no file is written that load would refuse
        fields |= {name: _portable(fields[name]) for name in _declared_fields(cls)}
        if not isinstance(instance.device, int | None):
            fields["device"] = str(instance.device)
    elif isinstance(instance, Metric):
        fields["parameters"] = _portable(instance.parameters)
    return fields


def rebuilt(cls: Any, fields: dict[str, Any]) -> Any:
    """Make an instance of a storable class, refusing fields that it cannot have."""
    declared, is_record = _declared_fields(cls), dataclasses.is_dataclass(cls)
    for name in fields.keys() - declared:
        # A field must not stand in for a method, or for anything else of the class.
        is_foreign = _is_sklearns(cls) and not _is_public_state(name)
        if is_record or is_foreign or hasattr(cls, name) or name.startswith("__"):
            raise ValueError(f"{cls.__name__} has no field {name!r}")
    if issubclass(cls, tuple):
        return cls(**fields)
    if _is_sklearns(cls):
        # Another version may have more parameters, which then take their defaults.
        instance = cls(**{name: fields[name] for name in declared if name in fields})
    elif missing := [name for name in declared if name not in fields]:
        raise ValueError(f"{cls.__name__} lacks its field {missing[0]!r}")
    else:
        instance = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    if isinstance(instance, Reducer):
        check_consistent(instance)
    return instance


def _declared_fields(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, BaseEstimator | tuple):
        return list(inspect.signature(cls).parameters)
    return []


def _is_sklearns(cls: type) -> bool:
    return cls.__module__.startswith("sklearn.")


def _is_public_state(name: str) -> bool:
    # A pipeline's memory is a folder of pickles, which a file must not be able to point to.
    return name == _SET_OUTPUT or not (name.startswith("_") or name == "memory")


def _portable(parameter: Any) -> Any:
    """Turn a pandas parameter into its values, which are all that a reducer reads."""
    if isinstance(parameter, dict):
        return {key: _portable(value) for key, value in parameter.items()}
    return np.asarray(parameter) if hasattr(parameter, "iloc") else parameter
