"""``python -m ufea_gpu`` is the ``ufea`` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
