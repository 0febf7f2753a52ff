"""A file is written whole or not at all."""

import os

import pytest

from gpu_unsup.persistence import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")


def test_the_file_changes_only_when_the_block_ends(path):
    path.write_text("old")
    with replacing(str(path)) as draft:
        draft.write_text("new")
        assert (draft.name, path.read_text()) == (path.name, "old")
    assert [file.read_text() for file in path.parent.iterdir()] == ["new"]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_nothing_else(error, path):
    def write_half():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise error

    path.write_text("old")
    with pytest.raises(error):
        write_half()
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@posix_only
def test_links_and_permissions_are_kept(path):
    path.write_text("old")
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@posix_only
def test_a_link_to_itself_is_replaced(path):
    path.symlink_to(path)
    with replacing(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "new"


@pytest.mark.parametrize(("name", "message"), [("no/file", "no folder"), ("", "not a file")])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(name, message, tmp_path):
    with pytest.raises(OSError, match=message), replacing(tmp_path / name):
        pytest.fail("The block ran.")
