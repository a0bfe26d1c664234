"""Time the reducers beside their peers, and check that the answers agree.

Exits with 1 if one of ours fails, or disagrees with scikit-learn's default.
"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from . import chart, machine
from .agreement import judge
from .contenders import PEERS, peers_for
from .measure import Entry, Measurement, measure
from .workloads import SUITES, Workload

TIME_LIMITS = {"standard": 150, "other": 150, "quick": 8, "gpu": 15}
OUR_TIME_LIMIT = 600


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    report: dict[str, Any] = {"machine": machine.describe(), "workloads": []}
    print(json.dumps(report["machine"]))
    for workload in _chosen_workloads(options):
        report["workloads"].append(_compare(workload, options))
        _print(report["workloads"][-1])
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")
    if options.chart:
        chart.draw(report, options.chart)
    return int(not all(result["is_sound"] for result in report["workloads"]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="names from the suite; all of it by default")
    add("--suite", choices=SUITES, default="standard")
    add("--quick", dest="suite", action="store_const", const="quick", help="about two minutes")
    add("--rows", nargs="+", type=int, help="other sizes")
    add("--components", nargs="+", type=int)
    add("--neighbors", nargs="+", type=int)
    add("--dtypes", nargs="+", choices=("float64", "float32"))
    add("--seed", nargs="+", type=int, help="other rows: a random sample in place of the first")
    add("--backends", nargs="+", choices=("auto", "numpy", "cupy", "torch"), default=["auto"])
    add("--resident", action="store_true", help="also time a GPU without the copies to and from it")
    add("--peers", nargs="*", choices=PEERS, help="by default all that are installed")
    add("--time-limit", type=float, help="seconds for one run of a peer")
    add("--json", type=Path, help="write the results here")
    add("--chart", type=Path, help="draw them here; needs matplotlib")
    return parser


def _chosen_workloads(options: argparse.Namespace) -> list[Workload]:
    suite = {workload.name: workload for workload in SUITES[options.suite]}
    if unknown := set(options.workloads) - set(suite):
        _parser().error(f"no workload {min(unknown)!r} in this suite: {', '.join(suite)}")
    varied = {
        "n_rows": options.rows,
        "k": options.components,
        "neighbors": options.neighbors,
        "dtype": options.dtypes,
        "seed": options.seed,
    }
    varied = {field: values for field, values in varied.items() if values}
    chosen = []
    for name, values in product(options.workloads or suite, product(*varied.values())):
        changed = replace(suite[name], **dict(zip(varied, values, strict=True)))
        chosen.append(
            changed if changed == suite[name] else replace(changed, target=None, matrices=None)
        )
    return chosen


def _compare(workload: Workload, options: argparse.Namespace) -> dict[str, Any]:
    limit = options.time_limit or TIME_LIMITS[options.suite]
    usual = list(PEERS) if options.suite in ("standard", "other") else ["scikit-learn", "cuml"]
    names = peers_for(workload, usual if options.peers is None else options.peers)
    peers = {name: measure(workload, Entry(name), limit) for name in names}
    reference = peers.get("scikit-learn") or peers.get("torch-loop") or Measurement()

    ours = {}
    loss = reference.answer if workload.method == "autoencoder" else None
    for backend in options.backends:
        name = "ufea" if backend == "auto" else f"ufea-{backend}"
        ours[name] = measure(workload, Entry(name, backend, False, loss), OUR_TIME_LIMIT)
        if options.resident and backend in ("cupy", "torch") and machine.gpu_name():
            entry = Entry(f"{name}-no-copies", backend, True, loss)
            ours[entry.name] = measure(workload, entry, OUR_TIME_LIMIT)

    data, first, entries = workload.load(), next(iter(ours.values())), []
    for name, measured in (ours | peers).items():
        pair = (measured, reference) if name in ours else (first, measured)
        is_judged = all(side.seconds for side in pair)
        agreement = (
            judge(workload.method, data, pair[0].answer, pair[1].answer) if is_judged else None
        )
        fields = asdict(replace(measured, answer=None))
        del fields["answer"]
        entries.append({"name": name, **fields, "agreement": agreement and agreement._asdict()})
    return {
        **{field: value for field, value in asdict(workload).items() if field != "source"},
        "data": data.name,
        "shape": data.X.shape,
        "ratio": reference.seconds and first.seconds and reference.seconds / first.seconds,
        "is_sound": all(
            entry["seconds"] and (entry["agreement"] or {}).get("holds", True)
            for entry in entries[: len(ours)]
        ),
        "entries": entries,
    }


def _print(result: dict[str, Any]) -> None:
    (n_rows, n_columns), first = result["shape"], result["entries"][0]
    heading = f"\n{result['name']}: {result['data']}, {n_rows:,} x {n_columns:,}, {result['dtype']}"
    heading += (
        f", k={result['k']}, {result['neighbors']} neighbours"
        if result["neighbors"] != 10
        else f", k={result['k']}"
    )
    if result["target"]:
        heading += f"; target {result['target']:g}x"
    print(heading + (f" and {result['matrices']:g} n x n" if result["matrices"] else ""))
    for entry in result["entries"]:
        line = f"  {entry['name']:<22}"
        if entry["seconds"]:
            ratio = f"{entry['seconds'] / first['seconds']:.1f}x" if first["seconds"] else ""
            line += f"{entry['seconds']:9.4f} s {ratio:>7} {entry['peak_bytes'] / 1e6:6.0f} MB"
            line += f" {entry['peak_bytes'] / 8 / n_rows**2:6.2f} n x n" if n_rows >= 1000 else ""
        if agreement := entry["agreement"]:
            line += f"  {'agrees' if agreement['holds'] else 'DIFFERS'}: {agreement['detail']}"
        print(f"{line}  {entry['note']}".rstrip())
        if entry["stages"]:
            print(
                " " * 6
                + ", ".join(f"{name} {seconds:.4f}" for name, seconds in entry["stages"].items())
            )
    sys.stdout.flush()


if __name__ == "__main__":
    sys.exit(main())
