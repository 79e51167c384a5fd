import numpy as np
import pytest

from npubridge.errors import ShapeError
from npubridge.ir import ActivationMode, Descriptor, DType, Format, nchw_shape, pack

TENSOR = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_packing_gives_a_descriptor_and_row_major_bytes():
    descriptor, data = pack(TENSOR.T)
    assert (descriptor, descriptor.format) == (Descriptor((3, 2), DType.FLOAT32), Format.ND)
    assert np.frombuffer(data, "<f4").tolist() == [0, 3, 1, 4, 2, 5]


def test_packing_takes_a_new_shape_and_pads_it_to_nchw():
    descriptor, data = pack(TENSOR.astype(">f4"), [6], nchw=True)
    assert (descriptor.shape, descriptor.format) == ((1, 1, 1, 6), Format.NCHW)
    assert data == TENSOR.tobytes()


@pytest.mark.parametrize("shape", [[5], [-2, -3], []])
def test_the_element_count_must_match(shape):
    with pytest.raises(ShapeError, match="6 elements"):
        pack(TENSOR, shape)


def test_a_higher_rank_packs_only_by_dropping_ones():
    assert nchw_shape((3, 1, 8, 1, 5)) == (3, 8, 1, 5)
    with pytest.raises(ShapeError, match="too many dimensions"):
        nchw_shape((2, 2, 2, 2, 2))


def test_activation_modes_have_hiais_numbers():
    names = "sigmoid relu tanh relu_clipped relu6 elu leaky_relu abs softsign softplus hard_sigmoid thresholded_relu"
    assert [ActivationMode.of_paddle(name) for name in names.split()] == [0, 1, 2, 3, 3, 4, 5, 6, 8, 9, 10, 11]
