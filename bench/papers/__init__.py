"""Scripts that repeat the experiments of the papers. See docs/papers.md."""
