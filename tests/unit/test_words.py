"""Shortening text, and making it safe to print."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.terminal import printable
from ansible_collections.rayops.k8s.plugins.module_utils._common.words import end_of, start_of


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("short", "short", "short"),
        ("one two three four", "one two ...", "... three four"),
        ("a b\nc d e f g\nh i", "a b ...", "h i"),
        ("abcdefghijklmnop", "abcdefghij ...", "... ghijklmnop"),
    ],
)
def test_text_is_cut_at_a_line_or_else_at_a_word(text, start, end):
    assert (start_of(text, 10), end_of(text, 10)) == (start, end)


def test_control_characters_are_spelt_out_and_colours_dropped():
    assert printable("\x1b[1;31ma\x1b[0m\t\x1b]0;b\x07\x9b2J\x08é\n") == "a\t\\x1b]0;b\\x07\\x9b2J\\x08é\n"
