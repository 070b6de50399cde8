import os
import stat

import pytest

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError


def write_text(path, text, **options):
    with write_atomically(path, **options) as temporary_path:
        temporary_path.write_text(text)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "report.html").write_text("old")
    return tmp_path / "report.html"


def test_content_changes_when_the_block_ends_and_permissions_are_kept(path):
    path.chmod(0o640)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert (path.read_text(), temporary_path.suffix) == ("old", ".html")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)
    assert list(path.parent.iterdir()) == [path]


def test_an_exception_keeps_the_old_file(path):
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_deleting_the_temporary_file_cancels_the_write(path):
    with write_atomically(path) as temporary_path:
        temporary_path.unlink()
    assert path.read_text() == "old"


def test_the_first_writer_of_a_private_file_wins(tmp_path):
    path = tmp_path / "secrets" / "key"
    with write_atomically(path, create_parents=True, private=True, overwrite=False) as temporary_path:
        temporary_path.write_text("second")
        write_text(path, "first", private=True, overwrite=False)
    assert path.read_text() == "first"
    assert [stat.S_IMODE(entry.stat().st_mode) for entry in (path.parent, *path.parent.iterdir())] == [0o700, 0o600]


def test_a_symbolic_link_is_followed(path):
    link = path.with_name("link.html")
    link.symlink_to(path)
    write_text(link, "new")
    assert link.is_symlink()
    assert path.read_text() == "new"


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir])
def test_a_special_file_is_refused(tmp_path, create):
    create(tmp_path / "special")
    with pytest.raises(CallguardError, match="not a regular file"):
        write_text(tmp_path / "special", "new")


def test_an_error_names_the_path_and_the_cause(tmp_path):
    with pytest.raises(CallguardError, match=r"missing/file cannot be written: No such file"):
        write_text(tmp_path / "missing" / "file", "new")
