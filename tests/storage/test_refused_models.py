from zipfile import ZipFile

import pytest
from sklearn import decomposition
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

from tests.promises.catalogue import make
from ufea_gpu import PCA, load, save

from .examples import TRAINING, example, winner


class Subclass(PCA):
    pass


def holding_itself():
    model = PCA()
    model.notes = [model]
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make("isomap", metric=lambda a, b: abs(a - b).sum()), r"Isomap\.metric.*'precomputed'"),
        (make_pipeline(PowerTransformer(), PCA()), r"steps\[0\]\[1\].*PowerTransformer.*by itself"),
        (Subclass(), "cannot store a Subclass"),
        (holding_itself(), "holds itself"),
    ],
)
def test_code_is_refused_before_anything_is_written(model, message, path):
    path.write_text("old")
    with pytest.raises(TypeError, match=message):
        save(model.fit(TRAINING), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_unfitted_model_and_swapped_arguments_are_refused(path):
    with pytest.raises(NotFittedError):
        save(PCA(), path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        save(path, example("pca")[0])


def test_a_full_disk_keeps_the_old_model(path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    save(example("pca")[0], path)
    monkeypatch.setattr(ZipFile, "writestr", fail)
    with pytest.raises(OSError, match="No space"):
        save(example("isomap")[0], path)
    assert isinstance(load(path), PCA)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictor": KNeighborsClassifier(1)}, r"predictor.*KNeighborsClassifier.*the default"),
        ({"methods": {"own": decomposition.PCA()}}, r"BestModel\.reducer.*PCA.*pickle"),
    ],
)
def test_a_winner_with_foreign_parts_is_refused(options, message, path):
    with pytest.raises(TypeError, match=message):
        save(winner(**options)[0], path)
