import json
import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.exec import ExecFailed
from ansible_collections.rayops.k8s.plugins.module_utils._ray.artifacts import MOST_BYTES, Receiver


def entry(name, content=b"x", size=None):
    return json.dumps({"name": name, "size": len(content) if size is None else size}).encode() + b"\n" + content


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("piece", [1, 7, 10_000])
def test_files_arrive_whole_however_the_stream_is_cut(tmp_path, piece):
    files = {"empty": b"", "a b/\u00e9\n.bin": random.Random(1).randbytes(999), "last": b'{"name": "x"}\n'}
    stream, receiver = b"".join(entry(*item) for item in files.items()) + b'{"unmatched": []}\n', Receiver(tmp_path)
    for start in range(0, len(stream), piece):
        receiver.feed(stream[start : start + piece])
    assert (files_in(tmp_path), receiver.unmatched) == (files, [])


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{outside}/out", "link/out", "link/new/out", ".", "a\0b"])
def test_no_name_writes_outside_the_destination(tmp_path, name):
    (tmp_path / "dest").mkdir()
    (tmp_path / "dest/link").symlink_to(tmp_path)
    receiver = Receiver(tmp_path / "dest")
    with pytest.raises(ExecFailed):
        receiver.feed(entry(name.format(outside=tmp_path)))
    receiver.close()
    assert [path.name for path in (*tmp_path.iterdir(), *(tmp_path / "dest").iterdir())] == ["dest", "link"]


def test_a_link_with_a_files_name_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "dest").mkdir()
    (tmp_path / "precious").write_text("mine")
    (tmp_path / "dest/model").symlink_to(tmp_path / "precious")
    Receiver(tmp_path / "dest").feed(entry("model"))
    assert files_in(tmp_path) == {"precious": b"mine", "dest/model": b"x"}


def test_half_a_file_leaves_nothing_and_too_much_is_refused(tmp_path):
    receiver = Receiver(tmp_path)
    receiver.feed(entry("model", size=2))
    receiver.close()
    with pytest.raises(ExecFailed, match="more than was asked for"):
        Receiver(tmp_path).feed(entry("model", size=MOST_BYTES + 1))
    assert files_in(tmp_path) == {}
