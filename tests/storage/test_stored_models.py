"""Files that earlier code wrote must go on working."""

import json
from zipfile import ZipFile

import numpy as np
import pytest

from tests.promises.catalogue import assert_close
from ufea_gpu import load, save
from ufea_gpu.storage.classes import STORABLE

from .examples import EXAMPLES, example, output_of
from .rewrite import CURRENT

STORED = sorted(CURRENT.parent.glob("format_*/*.ufea"))


def layout(path):
    """List a file's classes, each with the names of its fields."""
    found = set()

    def note(node):
        match node:
            case {"object": [name, fields]} if STORABLE[name].startswith("ufea_gpu"):
                found.update([name], (f"{name}.{field}" for field in fields))
            case {"object": [name, _]} | {"class": name}:
                found.add(name)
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
        "break. This needs a new format version and a migration: see docs/saving.md."
    )


def test_every_storable_class_is_in_a_stored_model():
    assert not STORABLE.keys() - set().union(*map(layout, CURRENT.glob("*.ufea")))
