"""From a grid of text to a table: its names, its orientation and its numbers."""

from dataclasses import replace

import numpy as np

from .grid import Grid
from .header import has_header
from .identifiers import names_a_column_of_ids
from .numbers import NUMBER, is_missing, matches, parse_numbers, trim
from .table import ReadingOptions, Table, listed


def table_from_grid(grid: Grid, options: ReadingOptions, doubt_points: bool = False) -> Table:
    # Turned on its side, the first row names the samples, and the expected names are not in it.
    expected = frozenset() if options.transpose else options.expected_names
    is_headed = has_header(grid, expected) if options.header is None else options.header
    notes, id_columns = list(grid.notes), []
    if options.transpose:
        # Empty columns would become rows of medians.
        used = np.flatnonzero(
            ~matches(grid.take(grid.index), r"\s*").reshape(grid.index.shape).all(0)
        )
        grid = replace(grid, index=grid.index[:, used])
        first_row = _count_name_columns(grid, is_headed)
        index, is_named = grid.index.T, first_row > 0
        if first_row > 1:
            skipped = trim(grid.take(grid.index[0, 1:first_row])).to_pylist()
            notes.append(f"Skipped the columns that describe the features: {listed(skipped)}.")
    else:
        index, is_named, first_row = grid.index, is_headed, int(is_headed)
    header = trim(grid.take(index[0])).to_pylist() if is_named else [""] * index.shape[1]
    if options.transpose and is_headed:
        id_columns = [0]
        if header[0] not in options.expected_names:
            header[0] = "sample"  # the corner cell names the features, which are now the header
    if not is_named:
        notes.append("There is no header, so the columns are named by position: column_0, ...")
    body = index[first_row:]

    def row_place(row: int) -> str:
        if options.transpose:
            return f"column {used[row + first_row]}"
        return grid.place(row + first_row)

    def cell_place(position: int) -> str:
        row, column = divmod(position, len(header))
        return f"{row_place(row)}, {header[column] or f'column_{column}'!r}"

    numbers, is_word = parse_numbers(grid.take(body), options.decimal, cell_place, doubt_points)
    is_word = is_word.reshape(body.shape)
    if options.transpose and (is_text := is_word[:, len(id_columns) :].mean(axis=1) > 0.5).any():
        raise ValueError(
            f"{row_place(int(is_text.argmax()))} holds text, but stands among the samples. Delete "
            "the columns that describe the features, except the first, which names them."
        )
    numbers, text = numbers.reshape(body.shape), lambda column: grid.take(body[:, column])
    return Table(header, numbers, is_word, text, row_place, id_columns, notes=notes)


def _count_name_columns(grid: Grid, is_headed: bool) -> int:
    """Count the columns at the left that name or describe the rows, as a gene table's do."""
    titles = trim(grid.take(grid.index[0])).to_pylist()
    count = int(is_headed and not titles[0])
    for column in grid.index[int(is_headed) :].T[count:]:
        cells = trim(grid.take(column))
        is_number = matches(cells, NUMBER)
        is_sample = is_number.any() and 2 * (is_number | is_missing(cells)).sum() >= len(cells)
        if is_sample and not (is_headed and names_a_column_of_ids(titles[count])):
            break
        count += 1
    return count
