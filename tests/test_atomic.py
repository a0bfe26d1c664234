import os
import stat
import sys

import pytest

from ufea_gpu.io.atomic import write_whole

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    return path


def test_the_file_changes_only_at_the_end(old):
    with write_whole(str(old)) as draft:
        draft.write_text("new")
        assert (draft.parent, draft.suffix) == (old.parent, ".csv")
        assert old.read_text() == "old"
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["out.csv", "other.csv"])
def test_a_failure_leaves_no_trace(old, name, failure):
    def write_half():
        with write_whole(old.with_name(name)) as draft:
            draft.write_text("half")
            raise failure

    with pytest.raises(failure):
        write_half()
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_new_file_has_ordinary_permissions(old):
    with write_whole(new := old.with_name("n" * 100)):
        pass
    assert new.stat().st_mode == old.stat().st_mode


@posix_only
def test_a_private_file_is_never_readable_by_others(old):
    old.chmod(0o600)
    with write_whole(old) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


@posix_only
def test_a_link_is_written_through(old):
    (link := old.with_name("link.tsv")).symlink_to(old)
    with write_whole(link) as draft:
        draft.write_text(draft.suffix)
    assert link.is_symlink()
    assert old.read_text() == ".tsv"


def test_a_write_protected_file_is_kept(old, monkeypatch):
    old.chmod(0o444)
    if os.access(old, os.W_OK):  # the administrator may write to any file
        monkeypatch.setattr(os, "access", lambda path, mode: os.stat(path).st_mode & 0o200)
    with pytest.raises(PermissionError, match=r"out\.csv"), write_whole(old):
        pass


def test_errors_name_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.csv"), write_whole(tmp_path / "no/out.csv"):
        pass
    with pytest.raises(OSError, match="is a folder"), write_whole(tmp_path):
        pass
