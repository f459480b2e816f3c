import resource

import pytest

from liequad.atomic_file import write_text_atomically


def test_a_failed_write_keeps_the_previous_contents_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "vehicle.yaml"
    path.write_text("mass: 1")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_text_atomically(path, "x" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("vehicle.yaml", "mass: 1")]


def test_a_symbolic_link_and_the_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_text_atomically(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)
