"""Measure the text steps. ``python -m bench.text accuracy BBC_FOLDER``, or ``... speed``."""

from __future__ import annotations

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from ufea_gpu.text import ChiSquareSelector, SentenceSelector, TermSynthesizer

SIZES = (100, 1000)
BASELINE, DEFAULT = "scikit-learn `chi2`", "`ChiSquareSelector`"
SELECTORS: dict[str, Callable[..., Any]] = {
    BASELINE: partial(SelectKBest, chi2),
    DEFAULT: ChiSquareSelector,
    "`class_shares=None`": partial(ChiSquareSelector, class_shares=None),
    "`weight_by_frequency=True`": partial(ChiSquareSelector, weight_by_frequency=True),
    "`max_correlation=0.5`": partial(ChiSquareSelector, max_correlation=0.5),
}
WHOLE = "whole documents"
TEXT_STEPS = {
    WHOLE: [],
    "`SentenceSelector()`": [SentenceSelector()],
    "`SentenceSelector(first=1, last=1)`": [SentenceSelector(first=1, last=1)],
    "`TermSynthesizer()`": [TermSynthesizer()],
    "`TermSynthesizer(stop_words=None)`": [TermSynthesizer(stop_words=None)],
    "`SentenceSelector()`, `TermSynthesizer()`": [SentenceSelector(), TermSynthesizer()],
}


def read_corpus(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a folder of text files for each class, keeping one copy of each document."""
    paths = sorted(folder.glob("*/*.txt"))
    labels = {path.read_text(encoding="utf-8"): path.parent.name for path in paths}
    if not labels:
        raise SystemExit(f"{folder} has no CLASS/*.txt files.")
    return np.array(list(labels), dtype=object), np.array(list(labels.values()))


def fold_results(
    documents: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Iterator[tuple[tuple[str, str], list[float]]]:
    """Give each row's vocabulary, and its accuracy at each size. Nothing is fitted on ``test``."""
    for text, steps in TEXT_STEPS.items():
        counter = make_pipeline(*steps, CountVectorizer())
        known, new = counter.fit_transform(documents[train]), counter.transform(documents[test])

        def accuracy(selector: Any, known: Any = known, new: Any = new) -> float:
            model = make_pipeline(selector, TfidfTransformer(), LinearSVC(random_state=0))
            return 100 * model.fit(known, labels[train]).score(new, labels[test])

        unselected = accuracy("passthrough")
        for name in SELECTORS if text == WHOLE else [DEFAULT]:
            scores = [accuracy(SELECTORS[name](k=k)) for k in SIZES]
            yield (text, name), [known.shape[1], *scores, unselected]


def report_accuracy(folder: Path, n_repeats: int) -> None:
    documents, labels = read_corpus(folder)
    splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=0)
    folds = [dict(fold_results(documents, labels, *rows)) for rows in splits.split(labels, labels)]
    print(f"{len(documents):,} documents; accuracy in %, mean ± sd over {len(folds)} folds\n")
    print("| Text | Selector | Vocabulary | 100 terms | 1,000 terms | All terms |")
    print("|---" * 6 + "|")
    for row in folds[0]:
        vocabulary, *scores = np.transpose([fold[row] for fold in folds])
        cells = [f"{score.mean():.1f} ± {score.std(ddof=1):.1f}" for score in scores]
        print("|", " | ".join([*row, f"{vocabulary.mean():,.0f}", *cells]), "|")


def random_counts(n_documents: int, n_terms: int, length: int = 150) -> sparse.csr_array:
    """Draw documents whose words follow Zipf's law."""
    generator = np.random.default_rng(0)
    ranks = (n_terms ** generator.random(n_documents * length)).astype(np.int32)
    words = generator.permutation(n_terms).astype(np.int32)[ranks]
    starts = np.arange(0, len(words) + 1, length, dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(words), int), words, starts), (n_documents, n_terms))
    counts.sum_duplicates()
    return counts


def cost(job: Callable[[], Any]) -> tuple[float, float]:
    """Return the least CPU seconds of three runs, and the peak megabytes beyond the input."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        job()
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e6


def report_speed(n_documents: int, n_terms: int) -> None:
    counts = random_counts(n_documents, n_terms)
    print(f"{n_documents:,} x {n_terms:,} with {counts.nnz:,} entries; CPU time and peak memory\n")
    print(f"| Counts | Classes | {BASELINE} | {DEFAULT} | Ratio of times | Ratio of memory |")
    print("|---" * 6 + "|")
    for dtype, n_classes in product(["int64", "float64"], [2, 20]):
        X, y = counts.astype(dtype), np.random.default_rng(1).integers(n_classes, size=n_documents)
        theirs, ours = cost(partial(chi2, X, y)), cost(partial(ChiSquareSelector().fit, X, y))
        cells = [f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (theirs, ours)]
        ratios = [f"{ratio:.2f}" for ratio in np.divide(ours, theirs)]
        print("|", " | ".join([dtype, str(n_classes), *cells, *ratios]), "|")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.text", description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    accuracy = modes.add_parser("accuracy", help="each step alone and together, in 5 folds")
    accuracy.add_argument("folder", type=Path, help="holds CLASS/*.txt, as the BBC corpus does")
    accuracy.add_argument("--repeats", type=int, default=3)
    speed = modes.add_parser("speed", help="the selector against scikit-learn's chi2")
    speed.add_argument("--documents", type=int, default=100_000)
    speed.add_argument("--terms", type=int, default=1_000_000)
    options = parser.parse_args(arguments)
    if options.mode == "accuracy":
        report_accuracy(options.folder, options.repeats)
    else:
        report_speed(options.documents, options.terms)


if __name__ == "__main__":
    main()
