"""Landmarks, samples of a Dask array and approximate neighbours.

The rule that accepts or rejects each of them is in ``accuracy``. The functions here take values and
callbacks, never the estimator.
"""
