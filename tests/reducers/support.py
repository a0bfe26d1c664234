"""Sample tables, and the comparisons that the tests of single methods share."""

import csv

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist, pdist, squareform

# Up to about 250 rows the eigensolver is dense; beyond that it iterates.
both_solvers = pytest.mark.parametrize("n_rows", [90, 320], ids=["dense", "iterative"])


def on(backend):
    """Give the parameters that put a reducer on the fixture's backend."""
    return {"backend": backend.name, "device": backend.label, "plan": backend.plan}


def cloud(n_rows, n_columns=5, seed=0):
    """Draw Gaussian rows about a point off the origin, with another variance in each column."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_columns)) * np.geomspace(3, 0.5, n_columns) + 1


def bent_sheet(n_rows, seed=0, noise=0.0):
    """Return points on part of a cylinder, and their coordinates on the flat sheet."""
    rng = np.random.default_rng(seed)
    flat = rng.uniform(size=(n_rows, 2)) * [3, 1.3]
    bent = np.c_[np.cos(flat[:, 0]), np.sin(flat[:, 0]), flat[:, 1]]
    return bent + noise * rng.normal(size=bent.shape), flat


def nearest(queries, rows, k, metric="euclidean"):
    """Find the k nearest rows by sorting all distances. No row is its own neighbour."""
    distances = cdist(queries, rows, metric)
    if queries is rows:
        np.fill_diagonal(distances, np.inf)
    neighbors = np.argsort(distances, axis=1)[:, :k]
    return neighbors, np.take_along_axis(distances, neighbors, axis=1)


def largest_angle(axes, others):
    return subspace_angles(axes, others).max()


def signs_towards(axes, others):
    """Find the signs that make each of the other axes point the same way as ours."""
    return np.sign(np.sum(axes * others, axis=0))


def assert_close(found, expected, tolerance):
    """Compare to a share of the largest expected entry."""
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_axes(found, expected, tolerance):
    assert_close(found, expected * signs_towards(found, expected), tolerance)


def affine_misfit(coordinates, truth):
    """Measure the worst share of a true axis's deviation that no affine map can recover."""
    design = np.c_[coordinates, np.ones(len(truth))]
    missed = truth - design @ np.linalg.lstsq(design, truth)[0]
    return (missed.std(axis=0) / truth.std(axis=0)).max()


def r_table(data_dir, name):
    """Read a table that R wrote, without its header and row names."""
    with open(data_dir / "mds" / f"{name}.csv", newline="") as file:
        return np.array([row[1:] for row in csv.reader(file)][1:], dtype=float)


def r_distances(data_dir, name):
    if name == "dune_bray":
        return squareform(pdist(r_table(data_dir, "dune"), "braycurtis"))
    return r_table(data_dir, name)


def r_results(data_dir, name, call):
    """Read what one call gave in R, by the name of each quantity."""
    with open(data_dir / "mds" / "R_results.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if (row["data"], row["call"]) == (name, call)]
    return {row["quantity"]: float(row["value"]) for row in rows}
