"""``ufea reduce``: one method on one table."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..io.models import save
from ..io.tables.dataset import Dataset, choose_columns
from ..io.tables.distances import choose_distances
from ..io.tables.table import counted
from ..io.tables.writing import write_table
from ..preparation import Preparation
from ..reducers import REDUCERS
from .inputs import model_to_save, reading, say_what_was_read
from .outputs import Outputs, component_columns
from .wording import OPTION_OF, library_errors


def run(options: Namespace) -> int:
    outputs = Outputs(options, options.file)
    if not outputs.paths:
        raise ValueError("Say what to write, with -o, --plot or --save-model.")
    reducer = _build_reducer(options)
    is_pairwise = get_tags(reducer).input_tags.pairwise
    if is_pairwise and options.standardize:
        raise ValueError("--standardize does not apply to a precomputed table.")
    with reading(options, [options.label, *options.use]) as table:
        if is_pairwise:
            dataset = choose_distances(table, options.label, options.ignore)
        else:
            dataset = choose_columns(table, options.label, options.ignore, options.use)
        measured = dataset.measured_rows()
    is_scaled = is_pairwise or options.standardize or getattr(reducer, "standardize", False)
    say_what_was_read(
        options, measured.describe(not is_pairwise) + measured.warn_of_scales(is_scaled)
    )

    preparation = None if is_pairwise else Preparation(standardize=options.standardize)
    X = measured.X if preparation is None else preparation.fit_transform(measured.X)
    started = time.perf_counter()
    try:
        with library_errors():
            coordinates = reducer.fit_transform(X)
    except TypeError as error:  # a parameter of the wrong kind
        raise ValueError(str(error)) from error
    seconds = time.perf_counter() - started
    outputs.write(
        output=lambda path: write_table(dataset.beside(component_columns(coordinates)), path),
        plot=lambda path: _draw(coordinates, measured, options.method, path),
        save_model=lambda path: save(model_to_save(options, dataset, reducer, preparation), path),
    )
    print(
        f"{options.method} made {counted(coordinates.shape[1], 'component')} in {seconds:.2f} s, "
        f"with {reducer.backend_} on {reducer.device_}."
    )
    return 0


def _build_reducer(options: Namespace) -> Any:
    reducer_class: Any = REDUCERS[options.method]
    reducer = reducer_class(options.k, backend=options.backend, random_state=options.seed)
    named = {"n_neighbors": options.neighbors, "metric": options.metric}
    settings = {name: value for name, value in named.items() if value} | dict(options.set)
    known = reducer.get_params()
    for name, value in settings.items():
        if name not in known:
            raise ValueError(
                f"{options.method} has no {OPTION_OF.get(name, repr(name))}. "
                f"Its parameters, for --set, are {', '.join(known)}."
            )
        if isinstance(known[name], tuple) and isinstance(value, int):
            settings[name] = (value,)  # a list of one has no comma
    return reducer.set_params(**settings)


def _draw(coordinates: np.ndarray, dataset: Dataset, title: str, path: Path) -> None:
    from .figures import save_embedding  # matplotlib is slow to import

    save_embedding(coordinates, dataset, title, path)
