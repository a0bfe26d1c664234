"""Rewrite the stored models of the current format: ``python -m tests.storage.rewrite``.

Never do so for a format that has been released, as users hold files like the ones it replaces.
"""

import shutil
from pathlib import Path

import numpy as np

from ufea_gpu import save
from ufea_gpu.io.models.archive import VERSION

from .examples import EXAMPLES, example, output_of

CURRENT = Path(__file__).with_name(f"format_{VERSION}")


def main():
    fitted = {name: example(name) for name in EXAMPLES}
    shutil.rmtree(CURRENT, ignore_errors=True)
    CURRENT.mkdir()
    for name, (model, _) in fitted.items():
        save(model, CURRENT / f"{name}.ufea")
    np.savez(CURRENT / "outputs.npz", **{name: output_of(*fitted[name]) for name in fitted})


if __name__ == "__main__":
    main()
