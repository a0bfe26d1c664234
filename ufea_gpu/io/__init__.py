"""Files: models, tables, and writing either whole."""
