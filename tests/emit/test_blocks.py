from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from npubridge.emit import blocks
from npubridge.ir import DType, folding
from support.ir_graphs import GraphBuilder

STEPS = {
    "factor": lambda g, x, rng: g.mul(x, g.cast(g.weight(*np.where(rng.random(x.rank) < 0.5, x.shape, 1)), x.dtype)),
    "shift": lambda g, x, rng: g.sub(g.cast(g.weight(*x.shape[rng.integers(x.rank + 1) :]), x.dtype), x),
    "permute": lambda g, x, rng: g.permute(x, rng.permutation(x.rank).tolist()),
    "unsqueeze": lambda g, x, rng: g.unsqueeze(x, [int(rng.integers(x.rank + 1))]),
    "flatten": lambda g, x, rng: g.flatten(x, 0, 2),
    "cast": lambda g, x, rng: g.cast(x, DType.FLOAT64),
    "abs": lambda g, x, rng: g.abs(x),
    "twice": lambda g, x, rng: g.concat([x, x], 0),
}


@settings(max_examples=150)
@given(
    shape=st.lists(st.sampled_from([1, 2, 5, 7]), min_size=1, max_size=3),
    steps=st.lists(st.sampled_from(list(STEPS)), max_size=4),
    limit=st.sampled_from([8, 24, 100]),
    seed=st.integers(0, 99),
)
def test_the_blocks_of_a_folded_constant_are_small_and_add_up_to_it(shape, steps, limit, seed):
    with patch.object(blocks, "BLOCK_BYTES", limit), patch.object(folding, "EAGER_BYTES", 0):
        g, rng = GraphBuilder(), np.random.default_rng(seed)
        x = g.weight(*shape)
        for step in steps:
            x = STEPS[step](g, x, rng)
        pieces = list(blocks.blocks(x))
    assert max(map(len, pieces)) <= limit
    assert b"".join(pieces) == x.array.tobytes()
