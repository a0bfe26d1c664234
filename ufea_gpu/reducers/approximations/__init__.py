"""Landmarks, samples of a Dask array and approximate neighbours, and the one rule that keeps them.

The rule is in ``accuracy``. Everything here is given values, and never the estimator.
"""
