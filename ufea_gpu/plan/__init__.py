"""How a job runs. A ``Problem`` and a user's ``Plan`` go in, and a ``Route`` comes out.

``decisions`` is the table of the five choices that make a route. ``tuning`` has the lesser choices
within a stage, and ``budget`` the sizes of tiles. All their constants are in ``costs``.
"""

from .budget import Budget
from .decisions import choose_route
from .limits import DEFAULT_PLAN, Plan
from .problem import Problem, Task
from .route import Choice, Fallback, Route

__all__ = [
    "DEFAULT_PLAN",
    "Budget",
    "Choice",
    "Fallback",
    "Plan",
    "Problem",
    "Route",
    "Task",
    "choose_route",
]
