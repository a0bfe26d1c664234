import io
import json
import pickle
import re
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

from tests.promises.catalogue import rng
from ufea_gpu import load, save
from ufea_gpu.backends import HOST
from ufea_gpu.io.models import archive
from ufea_gpu.io.models.encoding import Encoder

from .examples import NEW, example


@pytest.fixture
def sound(path):
    save(example("isomap")[0], path)
    return path.read_bytes()


def assert_refused(path, message):
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))} .*{message}"):
        load(path)


def rezip(path, changes, **options):
    """Replace members, or with None remove them, as a zip tool would."""
    with ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()} | changes
    with ZipFile(path, "w", **options) as new:
        for name in members:
            if members[name] is not None:
                new.writestr(name, members[name])


def document_of(path):
    with ZipFile(path) as opened:
        return json.loads(opened.read("model.json"))


def taken_apart(name):
    """Encode an example, so that a test can write a faulty file with a valid checksum."""
    encoder = Encoder()
    tree = encoder.encode(example(name)[0], name)
    return tree, [array.copy() for array in encoder.arrays]


def fields_at(node, *names):
    for name in names:
        node = node["object"]["fields"][name]
    return node["object"]["fields"]


def an_object(kind, version=1, **fields):
    return {"object": {"kind": kind, "version": version, "parameters": {}, "fields": fields}}


def test_a_missing_file_is_the_usual_error(path):
    with pytest.raises(FileNotFoundError):
        load(path)


def test_truncation_anywhere(path, sound):
    for length in [2, *range(3, len(sound), 97), len(sound) - 1]:
        path.write_bytes(sound[:length])
        assert_refused(path, "is damaged")


def test_a_flipped_bit_is_refused_or_changes_nothing(path, sound):
    expected, complaints = example("isomap")[0].transform(NEW), []
    for bit in rng().integers(8 * len(sound), size=500):
        flipped = bytearray(sound)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            model = load(path)
        except ValueError as error:
            complaints.append(str(error))
        else:
            assert_array_equal(model.transform(NEW), expected)
    assert len(complaints) > 400  # the rest are in dates and the like
    assert all(complaint.startswith(str(path)) for complaint in complaints)


@pytest.mark.usefixtures("sound")
@pytest.mark.parametrize("change", ["remove", "swap", "edit"])
def test_changes_made_with_a_zip_tool(change, path):
    rezip(path, {})
    load(path)
    document = document_of(path)
    del fields_at(document["model"], "record", "neighborhood")["reach"]
    with ZipFile(path) as opened:
        swapped = {"0.npy": opened.read("1.npy"), "1.npy": opened.read("0.npy")}
    edited = {"model.json": json.dumps(document)}
    rezip(path, {"remove": {"2.npy": None}, "swap": swapped, "edit": edited}[change])
    assert_refused(path, "missing or was changed")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"\x93NUMPY"])
def test_other_files(content, path):
    path.write_bytes(content)
    assert_refused(path, "not a saved ufea_gpu model")


@pytest.mark.usefixtures("sound")
@pytest.mark.parametrize("document", [None, "[]", '{"format": "keras"}'])
def test_other_archives(document, path):
    rezip(path, {"model.json": document})
    assert_refused(path, "not a saved ufea_gpu model")


def test_a_pickle(path):
    path.write_bytes(pickle.dumps(example("pca")[0]))
    assert_refused(path, "looks like a pickle")


@pytest.mark.usefixtures("sound")
@pytest.mark.parametrize(
    ("version", "message"),
    [(archive.VERSION + 1, "newer.*Upgrade"), (0, "damaged"), ("1", "damaged")],
)
def test_other_versions(version, message, path):
    rezip(path, {"model.json": json.dumps({"format": archive.FORMAT, "version": version})})
    assert_refused(path, message)


@pytest.mark.usefixtures("sound")
def test_compression_which_could_hide_any_size(path):
    rezip(path, {}, compression=ZIP_DEFLATED)
    assert_refused(path, "compressed")


def test_a_member_that_claims_more_than_the_file(path, sound):
    size_field = sound.index(b"PK\x01\x02") + 24
    path.write_bytes(sound[:size_field] + (2**31).to_bytes(4, "little") + sound[size_field + 4 :])
    assert_refused(path, "claim more bytes")


def test_a_model_beyond_free_memory(path, monkeypatch):
    tree, arrays = taken_apart("pca")
    archive.write_archive(path, tree, [*arrays, np.zeros(2**22)])
    monkeypatch.setattr(HOST, "_free_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="more memory"):
        load(path)


@pytest.mark.parametrize(
    ("dtype", "shape", "message"),
    [
        ("<f8", (10**8, 10**8), "does not hold the shape"),
        ("<U0", (10**15,), "forbidden type"),
        ("|O", (1,), "forbidden type"),
    ],
)
def test_array_headers_that_lie(dtype, shape, message, path, monkeypatch):
    monkeypatch.setattr(archive, "_checksum", lambda *_: "")
    save(example("pca")[0], path)
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    rezip(path, {"0.npy": header.getvalue() + bytes(8)})
    assert_refused(path, message)


@pytest.mark.usefixtures("sound")
def test_a_document_nested_beyond_the_stack(path):
    rezip(path, {"model.json": "[" * 10**6})
    assert_refused(path, "damaged")


@pytest.mark.parametrize(
    ("field", "node", "message"),
    [
        ("notes", json.loads("[" * 40 + "]" * 40), "nested too deeply"),
        ("notes", an_object("fractions:Fraction"), "does not know"),
        ("notes", an_object("kernel", version=2), "version 2, which this one does not know"),
        ("notes", {"object": ["pca", {}]}, "unknown kind 'object'"),
        ("notes", {"class": "builtins.print"}, "unknown kind 'class'"),
        ("notes", {"number-type": "object"}, "no type of number"),
        ("notes", {"code": "1"}, "unknown kind 'code'"),
        ("notes", {"array": 99}, "99.npy"),
        ("notes", an_object("kernel"), "Kernel.* missing 4"),
        ("notes", an_object("kernel", power=1), "unexpected keyword argument 'power'"),
        ("notes", an_object("pipeline", steps=[], _hook=1), "no field '_hook'"),
        ("notes", an_object("pipeline", steps=[], memory="/tmp"), "no field 'memory'"),
        ("transform", an_object("pca"), "no field 'transform'"),
        ("__class__", an_object("pca"), "no field '__class__'"),
        ("record.neighborhood.n_neighbors", 21, "21 neighbours"),
        ("n_features_in_", 4, "rows does not fit"),
        ("record.graph", [[0.0]], "graph does not fit"),
    ],
)
def test_wrong_fields(field, node, message, path):
    tree, arrays = taken_apart("isomap")
    *owners, field = field.split(".")
    fields_at(tree, *owners)[field] = node
    archive.write_archive(path, tree, arrays)
    assert_refused(path, message)


def test_a_file_of_plain_values(path):
    archive.write_archive(path, {"tuple": []}, [])
    assert_refused(path, "holds no model")


@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        (2, 0, -1.0, "no length"),
        (2, 0, np.nan, "no length"),
        (3, 0, 20, "points outside"),
        (3, 0, -1, "points outside"),
        (4, 1, 10**6, "points outside"),
        (4, -1, 0, "points outside"),
    ],
)
def test_a_graph_that_would_lead_a_kernel_astray(part, place, value, message, path):
    tree, arrays = taken_apart("isomap")
    arrays[fields_at(tree, "record")["graph"]["graph"]["csr"][part]["array"]][place] = value
    archive.write_archive(path, tree, arrays)
    assert_refused(path, message)


@pytest.mark.parametrize("field", ["index", "inverse"])
def test_indices_out_of_range(field, path):
    tree, arrays = taken_apart("lle")
    arrays[fields_at(tree, "record", "neighborhood")[field]["array"]][0] = 20
    archive.write_archive(path, tree, arrays)
    assert_refused(path, "points outside")


@pytest.mark.parametrize(
    ("name", "owners", "field"),
    [
        ("lle", [], "coordinates"),
        ("mds", [], "points"),
        ("kernel-pca", ["reference"], "rows"),
        ("isomap", ["neighborhood", "reference"], "rows"),
        ("isomap", ["scaling"], "projection"),
        ("landmark-isomap", ["scaling"], "projection"),
        ("pca", ["axes"], "components"),
        ("autoencoder", ["encoder"], "linear"),
    ],
)
def test_arrays_that_do_not_fit_together(name, owners, field, path):
    tree, arrays = taken_apart(name)
    node = fields_at(tree, "record", *owners)[field]
    number = node.get("rows", node)["array"]
    arrays[number] = arrays[number][:-1, :-1]
    archive.write_archive(path, tree, arrays)
    assert_refused(path, f"{field} does not fit")


def test_precomputed_affinities_need_a_vertex_for_each_column(path):
    tree, arrays = taken_apart("precomputed-laplacian")
    fields_at(tree)["n_features_in_"] += 1
    archive.write_archive(path, tree, arrays)
    assert_refused(path, "does not fit")


def test_a_generator_beyond_its_buffer(path):
    tree, arrays = taken_apart("pca")
    state = {"bit_generator": "MT19937", "state": {"key": [1] * 624, "pos": 10**6}}
    fields_at(tree)["random_state"] = {"generator": Encoder().encode(state, "state")}
    archive.write_archive(path, tree, arrays)
    assert_refused(path, "generator points outside")


def test_the_other_byte_order_is_converted(path):
    tree, arrays = taken_apart("isomap")
    archive.write_archive(path, tree, [a.astype(a.dtype.newbyteorder()) for a in arrays])
    assert load(path).embedding_.dtype.isnative
    assert_array_equal(load(path).transform(NEW), example("isomap")[0].transform(NEW))
