"""A damaged model either loads or raises a `BridgeError`. Set FUZZ_EXAMPLES for a longer run."""

import json
import os
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from npubridge.errors import BridgeError
from npubridge.frontend import BlockRef, load
from support.pir_model import document
from support.tiny_models import PIR_OPS, SAVERS

fuzzing = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")), deadline=None, database=None)

EXTREMES = [b"", b"\0", b"\1", b"\xff", b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", bytes(8)]
edits = st.tuples(st.sampled_from(EXTREMES) | st.binary(max_size=4), st.sampled_from([None, None, None, 0, 1, 99]))
json_values = st.recursive(
    st.sampled_from([None, True, 0, -1, 3, 2**70, 1e308, "", "p", "NULL", "0.split", "1.if", "2.yield", "0.t_vec"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["#", "D", "%", "TT", "VD"]), inner),
    max_leaves=4,
)


def read_everything(path):
    with suppress(BridgeError):
        model = load(path)
        blocks = model.program.blocks
        for value in (value for block in blocks for op in block.ops for value in op.attrs.values()):
            assert not isinstance(value, BlockRef) or 0 < value.index < len(blocks)
        for array in model.scope.variables.values():
            assert len(array.tobytes()) < 10_000


def save_tar(folder, mode):
    source = SAVERS["pdmodel"](folder / "source")
    with tarfile.open(folder / "model.tar", mode) as archive:
        archive.add(source, "模型")
    return folder / "model.tar"


@pytest.mark.parametrize("kind", [*SAVERS, "w", "w:gz"])
def test_damaged_bytes(tmp_path, kind):
    path = SAVERS[kind](tmp_path) if kind in SAVERS else save_tar(tmp_path, kind)
    originals = {file: file.read_bytes() for file in load(path).files}

    @seed(0)
    @fuzzing
    @given(st.randoms(use_true_random=True), st.lists(edits, min_size=1, max_size=3))
    def check(random, changes):
        file = random.choice(list(originals))
        data = bytearray(originals[file])
        for new, replaced in changes:
            start = random.randint(0, len(data.rstrip(b"\0")))
            data[start : start + (len(new) if replaced is None else replaced)] = new
        file.write_bytes(data)
        try:
            read_everything(path)
        finally:
            file.write_bytes(originals[file])

    check()


def slots(node):
    """Every (container, key) in a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


def test_damaged_json_structure(tmp_path):
    path = SAVERS["pir"](tmp_path) / "inference.json"

    @seed(0)
    @settings(fuzzing, max_examples=3 * fuzzing.max_examples)
    @given(st.randoms(use_true_random=True), json_values, st.booleans())
    def check(random, value, delete):
        tree = json.loads(json.dumps(document(PIR_OPS)))
        container, key = random.choice(list(slots(tree)))
        if delete:
            del container[key]
        else:
            container[key] = value
        path.write_text(json.dumps(tree))
        read_everything(path)

    check()
