"""A followed file, through every way of rotating it."""

import pytest

from nadscan.errors import InputError, Stopped
from nadscan.inputs.live.growing import GrowingFile
from tests.helpers import saved


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path, "header\none\n")


@pytest.fixture
def followed(path):
    file = GrowingFile(str(path))
    assert news(file) == b"header\none\n"
    yield file
    file.close()


def news(file):
    return b"".join(file._receive(1000, 0) for _ in range(5))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_the_renamed_file_is_read_until_its_successor_has_content(path, followed):
    old = path.rename(path.with_name("old"))
    assert news(followed) == b""
    path.touch()
    append(old, "two\n")
    assert news(followed) == b"two\n"
    append(old, "three\n"), append(path, "header\nfour\n")
    assert news(followed) == b"three\nheader\nfour\n"


@pytest.mark.parametrize("content", ["two\n", "two, which is longer than all before\n"])
def test_a_truncated_file_is_read_from_its_start(path, followed, content):
    path.write_text(content)
    assert news(followed) == content.encode()


def test_a_writer_that_keeps_its_place_leaves_no_zeros(path, followed):
    with path.open("wb") as file:
        file.seek(3000)
        file.write(b"two\n")
    assert news(followed) == b"two\n"


def test_a_longer_copy_in_the_files_place_repeats_nothing(path, followed):
    saved(path.parent, "header\none\ntwo\n", "copy").rename(path)
    assert news(followed) == b"two\n"


def test_a_cut_line_does_not_run_into_the_next_file(path, followed):
    append(path, "tw")
    path.rename(path.with_name("old"))
    path.write_text("header\nthree\n")
    assert news(followed) == b"tw\nheader\nthree\n"


def test_stopping_delivers_what_has_arrived(path, followed):
    append(path, "two\n")
    followed.stop()
    assert followed.readinto1(bytearray(100)) == 4
    with pytest.raises(Stopped):
        followed.readinto1(bytearray(100))


def test_a_compressed_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be followed"):
        GrowingFile(str(saved(tmp_path, b"\x1f\x8b\x08")))
