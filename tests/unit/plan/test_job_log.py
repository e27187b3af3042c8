import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.pod_secrets import PodSecrets
from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.text_hider import REACH, TextHider
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob.log import BYTES_KEPT, LogTail
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob.log_printer import LogPrinter
from ansible_collections.rayops.k8s.plugins.module_utils._ray.dashboard import Answer
from ansible_collections.rayops.k8s.plugins.module_utils._ray.job_log import LogFile, Piece

KNOWN = ["Z\u00e9cret-value", "Zone\nZtwo\nZthree"]
KEY = "-----BEGIN PRIVATE KEY-----\n" + "ZZZZ\n" * 5 + "-----END PRIVATE KEY-----"
SHOWN = [*KNOWN, KEY, "password=Zunknown", "https://me:Zpass@host/"]


def secrets():
    found = PodSecrets(None, [])
    found.add(KNOWN)
    return found


class File:
    def __init__(self, content=b""):
        self.content = content

    def since(self, offset, most, has_ended):
        start = max(offset, len(self.content) - most)
        return Piece(start, self.content[start:], len(self.content))


@pytest.mark.parametrize("secret", SHOWN)
@pytest.mark.parametrize("filler", ["\u2588 a line\n", "." * 2 * REACH], ids=["lines", "one line"])
def test_no_cut_shows_a_secret_or_loses_text(secret, filler):
    text = f"{filler} {secret} and on\n".encode()
    for cut in range(len(text) - len(secret) - 12, len(text), 3):
        hider = TextHider(secrets())
        shown = hider.feed(text[:cut]) + hider.feed(text[cut:]) + hider.feed(b"", is_last=True)
        assert ("Z" in shown, shown.startswith(filler), shown.endswith(" and on\n")) == (False, True, True)


@pytest.mark.parametrize("shift", range(0, 24, 4))
def test_a_secret_across_a_cut_in_an_endless_line_is_hidden(shift):
    text = f"{'.' * 2 * REACH} {KNOWN[0]} {'.' * (REACH - shift)}".encode()
    hider, tail = TextHider(secrets()), LogTail(secrets(), 0)
    assert "cret" not in hider.feed(text) + hider.feed(b"", is_last=True)
    tail.catch_up(File(text + b"." * (BYTES_KEPT - REACH)), has_ended=True)
    assert (set(tail.end.text) <= set(". *"), tail.end.is_cut) == (True, True)


@pytest.mark.parametrize("seed", range(5))
def test_each_line_is_printed_once_however_it_arrives(seed):
    chance, file, tail, printed = random.Random(seed), File(), LogTail(secrets(), 0), []
    lines = [f"\u2588 {number % 3}" for number in range(200)]
    whole, printer = "\n".join(lines).encode(), LogPrinter(printed.append)
    while len(file.content) < len(whole) * 0.8:
        file.content = whole[: len(file.content) + chance.randrange(40)]
        tail.catch_up(file, has_ended=False)
        printer.add(tail.take_unseen())
    printer.finish_from(whole.decode())
    assert printed == lines


@pytest.mark.parametrize("pieces", [[b"a line\n"], [b"a line\n[get_logs] Fetch", b" log error: the node has gone"]])
def test_an_error_that_older_ray_streams_is_not_the_log(pieces):
    class Dashboard:
        def request(self, method, path, read):
            return Answer(200, read(pieces))

    file, is_whole = LogFile(Dashboard(), None, {"driver_node_id": "n", "submission_id": "j"}), len(pieces) == 1
    assert (file.copy(0, b"".join), bool(file.since(0, 100, has_ended=True))) == (is_whole, is_whole)
