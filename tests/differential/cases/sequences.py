"""Recurrent layers, Viterbi decoding and beam search."""

import numpy as np

from differential.harness import F, case, paddle


def _recurrent(d, layer_type, state_count=1, **options):
    batch, steps, features, hidden, layers = d.int(1, 3), d.int(1, 4), d.int(1, 3), d.int(1, 3), d.int(1, 2)
    directions, time_major = d.int(1, 2), d.flag()
    direction = "bidirect" if directions == 2 else "forward"
    layer = layer_type(features, hidden, layers, direction, time_major, d.choice(0.0, 0.5), **options)
    layer.eval()
    x = d.input([steps, batch, features] if time_major else [batch, steps, features], dynamic=[0, 1])
    states = lengths = None
    if d.flag():
        states = [d.input([layers * directions, batch, hidden], dynamic=[1]) for _ in range(state_count)]
        states = states if state_count == 2 else states[0]
    if d.flag():
        lengths = d.input(np.array(d.ints(batch, 0, steps), d.choice("int32", "int64")))
    return layer(x, states, lengths)


@case
def lstm(d):
    return _recurrent(d, paddle.nn.LSTM, 2)


@case
def gru(d):
    return _recurrent(d, paddle.nn.GRU)


@case
def simple_rnn(d):
    return _recurrent(d, paddle.nn.SimpleRNN, activation=d.choice("tanh", "relu"))


@case(keep=1)
def cell_in_a_loop(d):
    """`paddle.nn.RNN` runs any cell in a `while`, with tensor arrays."""
    batch, steps = d.int(1, 3), d.int(1, 4)
    cell = d.choice(paddle.nn.GRUCell, paddle.nn.LSTMCell, paddle.nn.SimpleRNNCell)(2, 3)
    lengths = d.input(np.array(d.ints(batch, 1, steps))) if d.flag() else None
    return paddle.nn.RNN(cell, is_reverse=d.flag())(d.input([batch, steps, 2], dynamic=[0, 1]), None, lengths)


@case
def viterbi_decode(d):
    batch, steps, tags, dtype = d.int(1, 3), d.int(1, 5), d.int(3, 5), d.choice("float32", "float64")
    lengths = np.array(d.ints(batch, 0, steps))
    d.assume(lengths.any())
    x, transition = d.input([batch, steps, tags], dtype), d.operand([tags, tags], dtype)
    return paddle.text.viterbi_decode(x, transition, d.input(lengths), d.flag())


@case(keep=1)
def both_ways_in_loops(d):
    cells = (d.choice(paddle.nn.GRUCell, paddle.nn.SimpleRNNCell)(2, 2) for _ in range(2))
    time_major, shape = d.flag(), d.ints(2, 1, 3)
    lengths = d.input(np.array(d.ints(shape[time_major], 1, shape[not time_major]))) if d.flag() else None
    return paddle.nn.BiRNN(*cells, time_major)(d.input([*shape, 2], dynamic=[0, 1]), None, lengths)


@case(version=3, keep=1)
def lstm_with_projection(d):
    return paddle.nn.LSTM(2, 3, d.int(1, 2), proj_size=2)(d.input([*d.ints(2, 1, 3), 2], dynamic=[0, 1]))


@case
def gather_tree(d):
    shape, dtype = d.ints(3, 1, 4), d.choice("int32", "int64")
    return F.gather_tree(d.input(shape, dtype, 0, 30), d.input(shape, dtype, 0, shape[2] - 1))


@case(version=2, keep=1)
def beam_search(d):
    """Paddle 3 cannot export this."""
    cell, embedding, output = paddle.nn.GRUCell(3, 3), paddle.nn.Embedding(6, 3), paddle.nn.Linear(3, 6)
    decoder = paddle.nn.BeamSearchDecoder(cell, 0, 1, d.int(1, 3), embedding, output)
    ids, _, lengths = paddle.nn.dynamic_decode(decoder, d.input([d.int(1, 2), 3], dynamic=[0]), 3, return_length=True)
    return ids, lengths
