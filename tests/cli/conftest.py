import pandas as pd
import pytest
from sklearn.datasets import load_iris

from ufea_gpu.cli import main


@pytest.fixture
def ufea(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder and return what it prints, or its one-line error."""
    monkeypatch.chdir(tmp_path)

    def ufea(line, fails=False):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        output, errors = capsys.readouterr()
        assert bool(status) == fails, errors
        if fails:
            assert errors.startswith("ufea: ")
            assert errors.count("\n") == 1
        return errors if fails else output

    return ufea


@pytest.fixture
def flowers(tmp_path):
    """Write flowers.csv: IDs, four measurements with one gap, and a label."""
    iris = load_iris()
    frame = pd.DataFrame(iris.data, columns=list("abcd"))
    frame = frame.assign(kind=iris.target_names[iris.target])[::3].reset_index(drop=True)
    frame.insert(0, "tag", [f"{7 * i % 50:03d}" for i in frame.index])
    frame.loc[4, "b"] = None
    frame.to_csv(tmp_path / "flowers.csv", index=False)
    return frame
