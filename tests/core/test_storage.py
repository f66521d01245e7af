import contextlib
import itertools
import uuid
from pathlib import Path

import pytest
import tensorflow as tf

from tf_cardio.core import files, own_files, storage
from tf_cardio.core.errors import CardioError


class Preempted(BaseException):
    pass


@contextlib.contextmanager
def preempted_at(moment):
    """The worst storage: writes stop half-way, and a rename is a removal, a copy and a removal."""
    gfile, clock = tf.io.gfile, itertools.count()
    write, remove = gfile.GFile.write, gfile.remove

    def tick():
        if next(clock) >= moment:
            raise Preempted

    def slow_write(file, content):
        write(file, content[: len(content) // 2])
        tick()
        write(file, content[len(content) // 2 :])

    def slow_remove(path):
        tick()
        remove(path)

    def slow_rename(source, target, overwrite):
        if gfile.exists(target):
            slow_remove(target)
        tick()
        with gfile.GFile(source, "rb") as old, gfile.GFile(target, "wb") as new:
            new.write(old.read())
        slow_remove(source)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Preempted):
        patch.setattr(gfile.GFile, "write", slow_write)
        patch.setattr(gfile, "remove", slow_remove)
        patch.setattr(gfile, "rename", slow_rename)
        yield


def new_url():
    return storage.place(f"ram://{uuid.uuid4().hex}/run/")


def publish(folder, text):
    with own_files.writing(folder) as draft:
        for name in "ab":
            files.write_text(draft.path / name, text)


def stored(url):
    """As another program sees it."""
    with tf.io.gfile.GFile(str(url)) as file:
        return file.read()


def test_preemption_at_any_moment_leaves_all_old_files_or_all_new():
    seen = []
    for moment in itertools.count():
        folder, is_done = new_url(), False
        publish(folder, "old old")
        with preempted_at(moment):
            publish(folder, "new new")
            is_done = True
        (text,) = {(folder / name).read_bytes() for name in "ab"}
        seen.append(text)
        own_files.require_free(folder, "ab")
        publish(folder, "third")
        assert sorted(tf.io.gfile.listdir(str(folder))) == [own_files.LEDGER, "a", "b"]
        assert stored(folder / "a") == stored(folder / "b") == "third"
        if is_done:
            break
    assert [text for text, _ in itertools.groupby(seen)] == [b"old old", b"new new"]
    assert len(seen) > 20


def test_users_file_at_a_url_is_kept():
    publish(folder := new_url(), "ours")
    files.write_text(folder / "a", "mine")
    publish(folder, "again")
    assert [stored(folder / name) for name in ("a", "a.new", "b")] == ["mine", "again", "again"]


def test_folder_is_not_confused_with_one_of_a_longer_name():
    folder = new_url()
    publish(storage.place(f"{folder}2"), "other")
    assert storage.children(folder) == []


def test_failing_storage_is_an_os_error_and_disowns_nothing(monkeypatch):
    def fail(*_):
        raise tf.errors.UnavailableError(None, None, "try later")

    publish(folder := new_url(), "ours")
    monkeypatch.setattr(tf.io.gfile.GFile, "read", fail)
    with pytest.raises(OSError, match=r"try later.*written\.json"):
        publish(folder, "again")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("nowhere://a/b", "can't reach nowhere://a/b.*ram://"),
        ("ram://", "names nothing"),
        (Path("ram://a/b"), "lost a slash"),
    ],
)
def test_unusable_url_makes_no_local_folder(given, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CardioError, match=message):
        storage.place(given).exists()
    for write in (publish, files.write_text):
        with pytest.raises(CardioError, match="is a URL"):
            write(Path("ram://a/b"), "text")
    assert not list(tmp_path.iterdir())


def test_local_folder_named_like_a_url_still_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ram:/a").mkdir(parents=True)
    assert storage.place("./ram:/a").resolve() == tmp_path / "ram:/a"
