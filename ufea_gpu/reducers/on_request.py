"""Fitted attributes that cost too much to compute unless someone asks for them by name."""

from __future__ import annotations


class OnRequestMixin:
    """Leave fitted properties out of ``dir``, as a notebook reads all it lists to show a model."""

    def __dir__(self) -> list[str]:
        # Not scikit-learn's own __dir__, which reads each attribute to see if it is there.
        return [
            name
            for name in object.__dir__(self)
            if not (name.endswith("_") and isinstance(getattr(type(self), name, None), property))
        ]
