"""``ufea compare`` and its report."""

import base64
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import ufea_gpu
from tests.comparison.support import repeated_noise
from ufea_gpu.cli import main

QUICK = "--methods pca -k 2"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_terminal_shows_what_the_library_finds(ufea):
    said = ufea("compare wine --standardize --methods pca,isomap -k 2,3 --neighbors 9 -o s.csv")
    choices = {"methods": ["pca", "isomap"], "n_components": [2, 3], "n_neighbors": 9}
    expected = ufea_gpu.compare(
        *load_wine(return_X_y=True), standardize=True, progress=False, random_state=0, **choices
    )
    assert expected.verdict in " ".join(said.split())
    for name in choices["methods"]:
        row = expected.table.loc[name]
        cells = next(line.split() for line in said.splitlines() if line.startswith(f"{name}  "))
        assert cells[1] == f"{row.accuracy:.1%}"
        assert cells[6] == f"{row.neighbor_recall:.0%}"
        assert cells[8] == "numpy"
    assert_allclose(pd.read_csv("s.csv").accuracy, expected.table.accuracy)


def test_genes_in_rows_from_comparison_to_new_patients(ufea):
    rng = np.random.default_rng(0)
    kinds = np.array(["ALL", "AML"] * 18)
    X = rng.normal(size=(36, 300)) + 2 * (kinds == "AML")[:, None]
    genes = pd.DataFrame(X.T, [f"g{j}" for j in range(300)], [f"P{i}" for i in range(36)])
    labels = pd.DataFrame([kinds], ["class"], genes.columns)
    pd.concat([labels, genes]).iloc[:, :30].to_csv("old.csv")
    said = ufea(f"compare old.csv --transpose --label class {QUICK} --save-model m.ufea")
    assert "30 rows, 300 features" in said
    assert "Set aside: 'sample'" in said

    for new in (genes.iloc[::-1, 30:], genes.iloc[:, 35:]):
        new.to_csv("new.csv")
        ufea("transform m.ufea new.csv -o out.csv")
        out = pd.read_csv("out.csv", index_col="sample")
        assert out.predicted_class.to_dict() == labels.loc["class", new.columns].to_dict()
    genes.T[30:].to_csv("new.csv")
    assert "--no-transpose" in ufea("transform m.ufea new.csv -o out.csv", fails=True)
    ufea("transform m.ufea new.csv --no-transpose -o out.csv")
    assert ufea_gpu.load("m.ufea").predict(genes.T[30:]).tolist() == kinds[30:].tolist()


def test_transform_takes_a_winner_saved_from_python(ufea, flowers):
    X = flowers[list("dcba")]
    best = ufea_gpu.compare(X, flowers.kind, methods="pca", n_components=2, progress=False).best_
    ufea_gpu.save(best, "m.ufea")
    ufea("transform m.ufea flowers.csv -o out.csv")
    assert pd.read_csv("out.csv").predicted_label.tolist() == best.predict(X).tolist()


def test_a_pipe_gets_a_line_for_each_method_and_may_be_closed_after_the_first(flowers, tmp_path):
    line = "compare flowers.csv --label kind --methods pca,ica -k 2 --save-model m.ufea"
    command = [sys.executable, "-m", "ufea_gpu", *line.split()]
    environment = os.environ | {"PYTHONPATH": str(Path(ufea_gpu.__file__).parents[1])}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        first = next(said for said in process.stdout if said.startswith("Tried"))
    assert first.startswith("Tried pca (1 of 3): accuracy ")
    assert ufea_gpu.load(tmp_path / "m.ufea").features == list("abcd")


def test_a_closed_pipe_does_not_lose_the_model(ufea, flowers, monkeypatch):
    def close(result):
        raise BrokenPipeError

    monkeypatch.setattr("ufea_gpu.cli.compare._print_result", close)
    assert main(f"compare flowers.csv {QUICK} --save-model m.ufea".split()) == 1
    assert ufea_gpu.load("m.ufea").features == list("abcd")


def test_groups_keep_copies_of_a_patient_out_of_the_test_rows(ufea):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(20, 12))).add_prefix("x")
    people = people.assign(who=rng.permutation(20), ill=["yes", "no"] * 10)
    pd.concat([people.assign(x0=people.x0 + visit / 100) for visit in range(5)]).to_csv(
        "visits.csv", index=False
    )
    line = "compare visits.csv --label ill --methods pca -k 10 -o s.csv"
    ufea(f"{line} --ignore who --no-groups")
    assert pd.read_csv("s.csv").accuracy.min() > 0.9
    assert "'who' (20 groups)" in ufea(f"{line} --groups who")
    assert pd.read_csv("s.csv").accuracy.max() < 0.75


def test_a_label_that_may_be_missing_needs_a_decision(ufea, flowers):
    flowers.replace("setosa", "NA").to_csv("t.csv", index=False)
    line = f"compare t.csv --label kind {QUICK}"
    assert "line 2, 'kind' holds 'NA'" in ufea(line, fails=True)
    assert "33 rows, 4 features" in ufea(f"{line} --missing-labels skip")
    assert "17 of 'NA'" in ufea(f"{line} --missing-labels class")


def test_a_stray_word_does_not_turn_amounts_into_classes(ufea, flowers):
    flowers.assign(dose=["high", *np.arange(49) / 8]).to_csv("t.csv", index=False)
    assert "line 2, 'dose' holds 'high'" in ufea("compare t.csv --label dose", fails=True)


def test_without_torch_the_other_methods_still_run(ufea, flowers, monkeypatch):
    monkeypatch.setitem(sys.modules, "ufea_gpu.backends.torch_backend", None)
    said = " ".join(ufea("compare flowers.csv --methods pca,autoencoder --report r.html").split())
    assert "highest trustworthiness" in said
    for text in (said, Page("r.html").text):
        assert "autoencoder failed" in text
        assert "pip install torch" in text
    assert "torch backend" in ufea("compare iris --backend torch", fails=True)


def test_the_report_is_self_contained_and_keeps_text_as_text(ufea, flowers):
    names = {"setosa": "<script>x</script>", "versicolor": "$\\nope{$", "virginica": "_良性"}
    flowers.replace(names).rename(columns={"kind": "<i>&amp;"}).to_csv("t.csv", index=False)
    said = ufea("compare t.csv --label <i>&amp; --methods pca,ica -k 1,2 --report r.html")
    page = Page("r.html")
    assert not page.tags & {"script", "i"}
    assert "predict <i>&amp; in rows" in page.text
    verdict = " ".join(said.split("\n\n")[1].split())
    assert page.text.index(verdict) < page.text.index("Scores")
    assert all(link.startswith("data:") for link in page.links)
    pictures = [base64.b64decode(link.partition(",")[2]) for link in page.links[1:]]
    texts = [set(ElementTree.fromstring(picture).itertext()) for picture in pictures]
    assert sum({*names.values(), "<i>&amp;"} <= shown for shown in texts) == 1


def test_a_numeric_label_gets_a_regression_report(ufea, flowers):
    assert "R²" in ufea(f"compare flowers.csv --label d {QUICK} --report r.html")
    assert "mean absolute error" in Page("r.html").text


@pytest.mark.parametrize("names", [("no", "yes"), (0, 1), (False, True)])
def test_the_positive_class_and_the_sample_size_can_be_chosen(ufea, flowers, names):
    flowers.assign(kind=[names[kind == "setosa"] for kind in flowers.kind]).to_csv("t.csv")
    line = f"compare t.csv --label kind {QUICK}"
    said = " ".join(ufea(f"{line} --positive {names[0]} --max-rows 30").split())
    assert f"The class {names[0]} counts as positive" in said
    assert "a random 30 of the 50 rows" in said
    assert "--positive must be one of two" in ufea(f"{line} --positive maybe", fails=True)


def test_remarks_name_the_options(ufea):
    said = " ".join(ufea("compare iris --methods isomap --neighbors 5").split())
    assert "Raise --neighbors" in said


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_row_with_no_measurements_gets_no_diagnosis(ufea, flowers, suffix):
    flowers["kind"] = (flowers.kind == "setosa").astype(int)
    flowers.loc[2, list("abcd")] = None
    flowers.to_csv("t.csv", index=False)
    said = ufea(f"compare t.csv --label kind {QUICK} --save-model m.ufea")
    assert "49 rows" in said
    assert "No measurements in line 4" in said
    ufea(f"transform m.ufea t.csv -o out.{suffix}")
    read = {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}[suffix]
    out = read(f"out.{suffix}")
    assert out.loc[2, ["predicted_kind", "component_1"]].isna().all()
    assert out.predicted_kind.drop(2).tolist() == flowers.kind.drop(2).tolist()


@pytest.mark.parametrize(("name", "prefix"), [("patient_id", ""), ("mouse", "M")])
def test_an_id_that_repeats_groups_the_splits(ufea, name, prefix):
    X, y, subjects = repeated_noise(0.01)
    frame = pd.DataFrame(X, columns=list("abcdefghij")).assign(
        sick=y, sex=np.where(subjects % 3, "f", "m")
    )
    frame.assign(**{name: [f"{prefix}{number}" for number in subjects]}).to_csv(
        "v.csv", index=False
    )
    line = "compare v.csv --label sick --methods pca -k 8 -o s.csv"
    assert f"The column '{name}' repeats" in " ".join(ufea(line).split())
    assert pd.read_csv("s.csv").accuracy.max() < 0.68
    assert "repeats" not in ufea(f"{line} --no-groups")
    assert pd.read_csv("s.csv").accuracy.max() > 0.8


def test_rows_unlike_the_training_rows_get_a_reason_and_no_prediction(ufea, flowers):
    ufea(f"compare flowers.csv --label kind {QUICK} --save-model m.ufea")
    flowers.loc[0, ["a", "b", "c"]] = None
    flowers.loc[1, list("abcd")] *= 100
    flowers.to_csv("new.csv", index=False)
    assert "No prediction for 1 row: mostly missing" in ufea("transform m.ufea new.csv -o p.csv")
    found = pd.read_csv("p.csv")
    assert found.why_no_prediction.dropna().tolist() == [
        "mostly missing",
        "far from all training rows",
    ]
    assert found.predicted_kind.isna().tolist() == [True] * 2 + [False] * 48
    flowers[:2].to_csv("new.csv", index=False)
    assert main(["transform", "m.ufea", "new.csv", "-o", "p.csv"]) == 1
