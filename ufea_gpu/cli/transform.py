"""``ufea transform``: a saved model on new rows."""

from argparse import Namespace

import numpy as np

from ..io.models import load
from ..io.tables.model import TableModel
from ..io.tables.writing import write_table
from .inputs import reading, say_what_was_read
from .outputs import Outputs, component_columns
from .wording import library_errors


def run(options: Namespace) -> int:
    outputs = Outputs(options, options.model, options.file)
    saved = load(options.model)
    model = saved if isinstance(saved, TableModel) else TableModel.around(saved)
    if options.transpose is None:
        options.transpose = model.transpose
    with reading(options, [*model.features, model.label]) as table:
        dataset = model.select(table, options.ignore)
        measured = dataset.measured_rows()
    say_what_was_read(options, measured.describe(are_gaps_filled=model.fills_gaps))

    X = measured.X
    with library_errors():
        results = {f"predicted_{model.label}": model.predict(X)} if model.can_predict else {}
        results |= component_columns(np.asarray(model.transform(X)))
    outputs.write(output=lambda path: write_table(dataset.beside(results), path))
    return 0
