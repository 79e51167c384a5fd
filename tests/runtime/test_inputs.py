import ctypes
import io
import zipfile

import numpy as np
import pytest

from npubridge.errors import UsageError
from npubridge.runtime import check_inputs, read_arrays, read_inputs, write_arrays
from support.bundles import spec

SPECS = [spec("x", -1, 3)]
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def checked(value):
    return check_inputs({"x": value}, SPECS)["x"]


class Producer:
    """A DLPack tensor whose description can be altered."""

    DTYPE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12  # in a DLTensor: after the data, the device and the rank

    def __init__(self, device=1, code=2, lanes=1):
        self.device, self.code, self.lanes = device, code, lanes

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, stream=None):
        capsule = X.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        dtype = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor") + self.DTYPE_OFFSET
        ctypes.c_uint8.from_address(dtype).value = self.code
        ctypes.c_uint16.from_address(dtype + 2).value = self.lanes
        return capsule


@pytest.mark.parametrize("make", [lambda: X, Producer, X.__dlpack__], ids=["numpy", "dlpack", "capsule"])
def test_contiguous_inputs_are_not_copied(make):
    assert np.shares_memory(checked(make()), X)


@pytest.mark.parametrize(("library", "maker"), [("paddle", "to_tensor"), ("torch", "tensor")])
def test_a_real_dlpack_producer(library, maker):
    tensor = getattr(pytest.importorskip(library), maker)(X)
    array = checked(tensor)
    np.testing.assert_array_equal(array, X)
    assert array.ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize(
    "value",
    [
        np.asfortranarray(X),
        X.astype(">f4"),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        [[0, 1, 2], [3, 4, 5.0]],
    ],
    ids=["strided", "big-endian", "unaligned", "list"],
)
def test_other_layouts_give_the_same_array(value):
    array = checked(value)
    assert array.data.tobytes() == X.tobytes() and array.flags.c_contiguous and array.flags.aligned


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"image": X}, r"no input 'image'; the input 'x' is missing.*'x' float32 \[-1, 3\]"),
        ({"x": X, "extra": X}, "no input 'extra'"),
        ({"x": X.astype(np.float64)}, r"is float64 \[2, 3\], and the model takes float32 \[-1, 3\]"),
        ({"x": X.T}, r"is float32 \[3, 2\], and the model takes float32 \[-1, 3\]"),
        ({"x": X[0]}, r"is float32 \[3\]"),
        ({"x": None}, "takes float32"),
        ({"x": [[1], [2, 3]]}, "not an array"),
        (X, "as a dict"),
        ({"x": Producer(device=2)}, "on CUDA device 0"),
        ({"x": Producer(lanes=4)}, "lanes"),
        ({"x": Producer(code=99)}, "dtype"),
    ],
)
def test_a_misfit_says_what_is_expected(feeds, message):
    with pytest.raises(UsageError, match=message):
        check_inputs(feeds, SPECS)


def test_fractions_are_not_rounded_into_integers():
    with pytest.raises(UsageError, match="takes int64"):
        check_inputs({"n": [1.5]}, [spec("n", 1, dtype="int64")])


def test_files_as_users_save_them(tmp_path):
    np.savez(tmp_path / "named.npz", x=X)
    np.savez_compressed(tmp_path / "unnamed.npz", X)
    np.save(tmp_path / "plain.npy", np.asfortranarray(X))
    for file in tmp_path.iterdir():
        np.testing.assert_array_equal(read_inputs(file, SPECS)["x"], X)
    with pytest.raises(UsageError, match="holds one array"):
        read_inputs(tmp_path / "plain.npy", [*SPECS, spec("y")])
    with pytest.raises(UsageError, match=r"named\.npz: there is no input 'x'"):
        read_inputs(tmp_path / "named.npz", [spec("y")])


def saved(save, *arrays):
    save(stream := io.BytesIO(), *arrays)
    return stream.getvalue()


def other_zip(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("data.pkl", "not an array")


def absurd_header(stream):
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (10**15, 3)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "neither"),
        (b"\x89PNG", "neither"),
        (saved(np.save, np.array({"x": X})), "never loaded"),
        (saved(np.savez, X)[:-30], "cannot read"),
        (saved(np.save, X)[:-4], "cannot read"),
        (saved(other_zip), "cannot read"),
        (saved(absurd_header), "too large"),
    ],
    ids=["missing", "empty", "image", "pickle", "cut npz", "cut npy", "other zip", "absurd"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "in.npz").write_bytes(content)
    with pytest.raises(UsageError, match=message) as error:
        read_inputs(tmp_path / "in.npz", SPECS)
    assert "in.npz" in str(error.value)


def test_outputs_keep_any_name_and_their_order(tmp_path):
    arrays = {"save_infer_model/scale_0.tmp_1": X, "file": X.T, "结果": X[0, 0, ...]}
    write_arrays(tmp_path / "out", arrays)
    with np.load(tmp_path / "out") as loaded:
        assert list(loaded) == list(read_arrays(tmp_path / "out")) == list(arrays)
        np.testing.assert_array_equal(loaded["file"], X.T)
