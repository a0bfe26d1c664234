"""Files that earlier code wrote must go on working."""

import json
from zipfile import ZipFile

import numpy as np
import pytest

from tests.promises.catalogue import assert_close
from ufea_gpu import load, save
from ufea_gpu.data import Record
from ufea_gpu.io.models.kinds import KINDS

from .examples import EXAMPLES, example, output_of
from .rewrite import CURRENT

STORED = sorted(CURRENT.parent.glob("format_*/*.ufea"))


def layout(path):
    """List a file's kinds, each with the names of its fields."""
    found = set()

    def note(node):
        match node:
            case {"kind": kind, "version": version, "fields": fields}:
                found.add(kind)
                if not KINDS.get(kind, "").startswith("sklearn"):
                    found.update(f"{kind} {version}: {field}" for field in fields)
        return node

    with ZipFile(path) as archive:
        json.loads(archive.read("model.json"), object_hook=note)
    return found


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_stored_output(stored):
    with np.load(stored.with_name("outputs.npz")) as outputs:
        assert_close(output_of(load(stored), example(stored.stem)[1]), outputs[stored.stem], 1e-7)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_fields_are_those_of_the_stored_models(name, path):
    save(example(name)[0], path)
    changed = layout(path) ^ layout(CURRENT / f"{name}.ufea")
    assert not changed, (
        f"The stored fields have changed ({', '.join(sorted(changed))}), so users' files would "
        "break. This needs a new version of that kind and a migration: see docs/saving.md."
    )


def test_every_storable_class_is_in_a_stored_model():
    assert not (KINDS | Record.kinds).keys() - set().union(*map(layout, CURRENT.glob("*.ufea")))
