"""Following a file through every kind of log rotation."""

import gzip
import os
import shutil
import time
from itertools import pairwise

import pytest

from nadscan.core.errors import InputError, Stopped
from nadscan.inputs.live import follow
from nadscan.inputs.live.follow import FollowedFile
from nadscan.inputs.live.rotation import Checkpoint
from tests.helpers import saved


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path, "header\none\n")


@pytest.fixture
def followed(path):
    file = FollowedFile(str(path))
    assert read_new(file) == b"header\none\n"
    yield file
    file.close()


def read_new(file):
    return b"".join(file._receive(1000, 0) for _ in range(20))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_the_renamed_file_is_read_until_its_successor_has_content(path, followed):
    old = path.rename(path.with_name("old"))
    assert read_new(followed) == b""
    path.touch()
    append(old, "two\n")
    assert read_new(followed) == b"two\n"
    append(old, "three\n"), append(path, "header\nfour\n")
    assert read_new(followed) == b"three\nheader\nfour\n"


@pytest.mark.parametrize("content", ["two\n", "two, which is longer than all before\n"])
def test_a_truncated_file_is_read_from_its_start(path, followed, content):
    path.write_text(content)
    assert read_new(followed) == content.encode()


def test_the_hole_left_by_a_writer_that_keeps_its_offset_is_skipped(path, followed):
    with path.open("wb") as file:
        file.seek(3000)
        file.write(b"two\n")
    assert read_new(followed) == b"two\n"


def test_replacing_the_file_with_a_longer_copy_repeats_nothing(path, followed):
    saved(path.parent, "header\none\ntwo\n", "copy").rename(path)
    assert read_new(followed) == b"two\n"


def test_a_cut_line_does_not_run_into_the_next_file(path, followed):
    append(path, "tw")
    path.rename(path.with_name("old"))
    path.write_text("header\nthree\n")
    assert read_new(followed) == b"tw\nheader\nthree\n"


def test_stopping_delivers_what_has_arrived(path, followed):
    append(path, "two\n")
    followed.stop()
    assert followed.readinto1(bytearray(100)) == 4
    with pytest.raises(Stopped):
        followed.readinto1(bytearray(100))


def test_a_compressed_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be followed"):
        FollowedFile(str(saved(tmp_path, b"\x1f\x8b\x08")))


def rotate(path, text, method="rename", names=("{}.1", "{}.2", "{}.3")):
    """Rotate the file as logrotate does, and write the text to the new file."""
    older = [path.with_name(name.format(path.name)) for name in names]
    for newer, next_name in reversed(list(pairwise(older))):
        if newer.exists():
            newer.rename(next_name)
    changed_ns = path.stat().st_mtime_ns
    if method == "compress":
        older[0].write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    else:
        (shutil.copy if method == "copytruncate" else os.rename)(path, older[0])
    os.utime(older[0], ns=(changed_ns, changed_ns))
    path.write_text(text)
    os.utime(path, ns=(changed_ns + 10**9,) * 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "copytruncate"},
        {"method": "compress", "names": ("{}.1.gz", "{}.2.gz", "{}.3.gz")},
        {"names": ("{}-20270103", "{}-20270102", "{}-20270101")},
    ],
    ids=["renamed", "copied", "compressed", "dated"],
)
def test_every_generation_is_read_once_and_in_order(path, options):
    rotate(path, "header\nfirst\n", **options)
    followed = FollowedFile(str(path))
    saved(path.parent, "header\nof another log\n", f"{path.name}-10.0.0.2")
    assert read_new(followed) == b"header\nfirst\n"
    append(path, "late\n")
    for row in ("second", "third", "fourth"):
        rotate(path, f"header\n{row}\n", **options)
    assert read_new(followed) == b"late\nheader\nsecond\nheader\nthird\nheader\nfourth\n"
    rotate(path, "header\nfifth\n", **options)
    assert (read_new(followed), followed.problems) == (b"header\nfifth\n", set())
    followed.close()


def test_the_middle_file_does_not_wait_for_the_newest_to_have_content(path, followed):
    rotate(path, "two\n"), rotate(path, "")
    assert read_new(followed) == b"two\n"
    append(path, "three\n")
    assert read_new(followed) == b"three\n"


def test_a_queued_file_is_still_read_after_it_is_deleted(path, followed):
    append(path, "backlog\n" * 500)
    rotate(path, "two\n")
    first = followed._receive(1000, 0)
    path.unlink(), path.write_text("three\n")
    assert first + read_new(followed) == b"backlog\n" * 500 + b"two\nthree\n"


def test_rows_read_between_the_copy_and_the_truncation_are_not_repeated(path, followed):
    shutil.copy(path, f"{path}.1")
    append(path, "two\n")
    assert read_new(followed) == b"two\n"
    path.write_text("three\n")
    assert (read_new(followed), followed.problems) == (b"three\n", set())


def test_a_backlog_that_is_truncated_away_is_a_problem(path, followed):
    append(path, "backlog\n" * 500)
    followed._receive(1000, 0)
    path.write_text("two\n")
    assert read_new(followed) == b"two\n"
    assert followed.problems == {"it was truncated with at least 3.0 kB unread"}


@pytest.mark.parametrize(("patience_s", "problems"), [(60, 0), (0, 1)])
def test_a_new_file_that_is_unreadable_at_first_is_read_later(
    path, followed, monkeypatch, patience_s, problems
):
    monkeypatch.setattr(follow, "RETRY_FOR_S", patience_s)
    path.rename(path.with_name("old"))
    path.symlink_to(path)  # Unlike a lack of permission, this stops root too.
    assert read_new(followed) == b""
    path.unlink(), path.write_text("two\n")
    assert (read_new(followed), len(followed.problems)) == (b"two\n", problems)


def test_a_damaged_middle_file_is_waited_for_and_then_reported(path, followed, monkeypatch):
    saved(path.parent, gzip.compress(b"two\n")[:-9], f"{path.name}.1.gz")
    path.unlink(), path.write_text("three\n")
    assert read_new(followed) == b""
    monkeypatch.setattr(follow, "RETRY_FOR_S", 0)
    assert read_new(followed) == b"three\n"
    assert followed.problems == {
        "input.1.gz was unreadable after a rotation: the compressed data is cut off"
    }


@pytest.mark.parametrize("start", ["", "header\n"])
def test_a_truncation_is_noticed_when_no_row_has_been_read(path, followed, start):
    rotate(path, start, "copytruncate")
    seen = read_new(followed)
    path.write_text("header\ntwo\n")
    rotate(path, "header\nthree\n", "copytruncate")
    seen += read_new(followed)
    rotate(path, "header\nfour\n", "copytruncate")
    assert (seen + read_new(followed)).replace(b"header\n", b"") == b"two\nthree\nfour\n"


@pytest.mark.parametrize("rows", [1, 20_000])
def test_rows_added_to_a_rotated_file_are_read_once(path, followed, rows):
    append(path, "row\n" * rows)
    rotate(path, "two\n")
    assert b"".join(read_new(followed) for _ in range(5)) == b"row\n" * rows + b"two\n"
    append(path.with_name(f"{path.name}.1"), "late\n")
    rotate(path, "three\n")
    assert sorted(read_new(followed).split()) == [b"late", b"three"]


def test_a_file_that_cannot_be_unpacked_does_not_hold_up_the_next(path, followed, monkeypatch):
    monkeypatch.setattr(follow, "RETRY_FOR_S", 0)
    monkeypatch.setattr("tempfile.tempdir", str(path.parent / "missing"))
    saved(path.parent, gzip.compress(b"two\n"), f"{path.name}.1.gz")
    path.write_text("three\n")
    assert read_new(followed) == b"three\n"
    assert next(iter(followed.problems)).startswith("input.1.gz was unreadable")


def test_a_compressed_copy_of_the_file_being_read_repeats_nothing(path, followed):
    with path.open("a") as writer:
        rotate(path, "", "compress", ("{}.1.gz",))
        writer.write("late\n")
    assert read_new(followed) == b"late\n"
    append(path, "header\ntwo\n")
    assert read_new(followed) == b"header\ntwo\n"


def rows(*numbers):
    return "".join(f"192.0.2.{number} 192.0.2.99\n" for number in numbers)


def rotate_into(folder, path, text, method):
    folder.mkdir(parents=True, exist_ok=True)
    rotate(path, text, method)
    for number in (2, 1):
        if (older := folder / f"{path.name}.{number}").exists():
            older.rename(folder / f"{path.name}.{number + 1}")
    path.with_name(f"{path.name}.1").rename(folder / f"{path.name}.1")


@pytest.fixture
def log(tmp_path):
    (folder := tmp_path / "var/log").mkdir(parents=True)
    (folder / "another-host").mkdir()
    saved(folder / "another-host", rows(77), "input.1")
    return saved(folder, rows(1))


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("method", ["rename", "copytruncate"])
@pytest.mark.parametrize("folder", ["var/log/old", "var/archive"])
def test_generations_in_another_folder_are_read(tmp_path, log, folder, method, is_restarted):
    followed = FollowedFile(str(log))
    seen, checkpoint = read_new(followed), Checkpoint(time.time_ns() - 10**9, followed.generation)
    append(log, rows(2))
    for number in (3, 4):
        rotate_into(tmp_path / folder, log, rows(number), method)
    if is_restarted:
        followed.close()
        seen, followed = b"", FollowedFile(str(log), checkpoint)
    assert (seen + read_new(followed), followed.problems) == (rows(1, 2, 3, 4).encode(), set())
    followed.close()


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_copy_that_cannot_be_found_is_a_problem(tmp_path, log, is_restarted):
    followed = FollowedFile(str(log))
    read_new(followed)
    rotate_into(tmp_path / "far/away", log, rows(2), "copytruncate")
    if is_restarted:
        followed.close()
        followed = FollowedFile(str(log), Checkpoint(0, followed.generation))
    assert read_new(followed) == rows(2).encode()
    assert ["rows may have been missed" in problem for problem in followed.problems] == [True]
    followed.close()
