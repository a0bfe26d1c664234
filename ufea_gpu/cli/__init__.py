"""The ``ufea`` command."""

from __future__ import annotations

import argparse
import sys

from .. import __version__
from ..backends import BACKEND_NAMES, BackendUnavailableError
from .demo import EXAMPLES, run_demo
from .info import print_info


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("ufea", description="Unsupervised reducers on CPU and CUDA.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="list the backends, and check the GPU's kernels")
    demo = commands.add_parser("demo", help="run every reducer on a data set from scikit-learn")
    demo.add_argument("example", nargs="?", choices=EXAMPLES, default="digits")
    demo.add_argument("-k", type=int, default=2, help="the number of components (default 2)")
    demo.add_argument("--backend", choices=("auto", *BACKEND_NAMES), default="auto")
    options = parser.parse_args(argv)
    try:
        if options.command == "info":
            return print_info()
        return run_demo(options.example, options.k, options.backend)
    except BackendUnavailableError as error:
        print(f"ufea: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
