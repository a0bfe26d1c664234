"""Times the reducers beside their peers. Run ``python -m bench --help``."""
