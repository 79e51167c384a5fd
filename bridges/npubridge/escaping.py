"""Names come from a model's author, and must neither steer the terminal nor forge a line of our output."""

import re

# Control characters, Unicode's line separators, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    """`text` with those characters spelled as Python's escapes."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
