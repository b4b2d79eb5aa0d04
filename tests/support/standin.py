"""A strict stand-in for CuPy, on NumPy arrays and host builds of the kernels.

It offers a part of CuPy's names, each checked against the installed CuPy, and refuses to mix host
and device arrays. It is for tests alone, and says nothing about speed.
"""

import inspect
import weakref
from contextlib import contextmanager
from types import ModuleType

import cupy as real_cupy
import cupyx as real_cupyx
import numpy as np

from tests.support import standin_device as device
from tests.support.standin_device import Allocation, gpu

FUNCTIONS = """abs add all allclose any arange argpartition argsort ascontiguousarray bincount
    broadcast_to cbrt clip concatenate cumsum diag divide dot einsum exp expm1 eye flatnonzero full
    interp isfinite ix_ lexsort log log1p matmul max maximum min minimum multiply negative
    nonzero ones outer put_along_axis reciprocal rint roll searchsorted sort sqrt stack subtract
    sum take take_along_axis transpose unique where zeros zeros_like""".split()  # noqa: SIM905
METHODS = """all any astype clip copy item max mean min ravel reshape sum swapaxes take tolist
    transpose view __abs__ __bool__ __float__ __int__ __invert__ __neg__ __getitem__ __setitem__
    __eq__ __ne__ __lt__ __le__ __gt__ __ge__""".split()  # noqa: SIM905
METHODS += [
    f"__{side}{name}__"
    for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "matmul", "and", "or", "xor")
    for side in ("", "r", "i")
]
_pinned = weakref.WeakValueDictionary()
_errors = {"linalg": "ignore"}


class ndarray:
    __array_ufunc__ = None

    def __init__(self, data, allocation=None):
        self._data = data
        self._allocation = allocation or Allocation(data.nbytes)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape}

    def __len__(self):
        return len(self._data)

    @property
    def T(self):
        return ndarray(self._data.T, self._allocation)

    def fill(self, value):
        data = self._data
        gpu.stream._submit(lambda: data.fill(value))

    def get(self, stream=None, order="C", out=None, blocking=True):
        out = np.empty(self.shape, self.dtype, order) if out is None else out
        self._copy(out, self._data, out, stream, blocking)
        gpu.fetched += self.nbytes
        return out

    def set(self, arr, stream=None):
        assert self.flags.c_contiguous, "the device array must be contiguous"
        self._copy(self._data, arr, arr, stream, blocking=False)
        gpu.sent += self.nbytes

    def _copy(self, target, source, host, stream, blocking):
        assert isinstance(host, np.ndarray), "one side of a copy must be on the host"
        assert (host.shape, host.dtype) == (self.shape, self.dtype), "shape or dtype differs"
        assert host.flags.forc, "the host array must be contiguous"
        stream = stream or gpu.stream
        stream._submit(lambda: np.copyto(target, source))
        if blocking or id(_owner(host)) not in _pinned:
            stream.synchronize()


def _owner(data):
    return data.base if isinstance(data.base, np.ndarray) else data


def _unwrap(value, arrays):
    """Return `value` with NumPy arrays in place of device arrays, which join `arrays`."""
    if isinstance(value, np.ndarray):
        raise TypeError("An operation on the device was given a host array.")
    if isinstance(value, ndarray):
        arrays.append(value)
        return value._data
    if type(value) in (tuple, list):
        return type(value)(_unwrap(item, arrays) for item in value)
    return value


def _wrap(value, arrays):
    """The reverse. A view of one of `arrays` shares its allocation."""
    if isinstance(value, tuple):
        return tuple(_wrap(item, arrays) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    data = np.asarray(value)
    viewed = [array._allocation for array in arrays if _owner(array._data) is _owner(data)]
    return ndarray(data, *viewed[:1])


def _on_device(function, real=None):
    """Make a NumPy function take and give device arrays, after the current stream's work.

    It takes only the arguments that CuPy's `real` one does.
    """
    check = None
    if inspect.isfunction(real):
        check = inspect.signature(real).bind

    def call(*args, **kwargs):
        arrays = []
        if check:
            check(*args, **kwargs)
        assert not kwargs.keys() & {"initial", "where"}, "CuPy's reductions do not take that"
        assert kwargs.get("kind") in (None, "stable"), "CuPy has one kind of sort"
        values = _unwrap(args, arrays)
        options = {name: _unwrap(value, arrays) for name, value in kwargs.items()}
        if function.__name__ in ("reshape", "ravel", "view", "__getitem__") and len(arrays) == 1:
            result = function(*values, **options)
            if _owner(np.asarray(result)) is _owner(values[0]):  # A view waits for nothing.
                return _wrap(result, arrays)
        gpu.stream.synchronize()
        return _wrap(function(*values, **options), arrays)

    return call


for _name in METHODS:
    setattr(ndarray, _name, _on_device(getattr(np.ndarray, _name)))
for _name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size"):
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._data, name)))


def empty(shape, dtype=float, order="C"):
    """Fresh memory is all ones, which is NaN or -1."""
    array = ndarray(np.empty(shape, dtype, order))
    array._data.ravel("K").view(np.uint8).fill(0xFF)
    return array


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        return _on_device(np.asarray)(a, dtype, order)
    data = np.array(a, dtype, order=order or "K")
    assert data.dtype.kind in "biuf", f"a device array cannot hold {data.dtype}"
    gpu.sent += data.nbytes
    return ndarray(data)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def empty_pinned(shape, dtype=float):
    array = np.empty(shape, dtype)
    _pinned[id(array)] = array
    return array


@contextmanager
def errstate(*, linalg):
    before, _errors["linalg"] = _errors["linalg"], linalg
    try:
        yield
    finally:
        _errors["linalg"] = before


def _checked(function):
    def call(matrix):
        assert _errors["linalg"] == "raise", "CuPy's linalg fails silently outside errstate"
        return _on_device(function)(matrix)

    return call


def _lexsort(keys):
    assert isinstance(keys, np.ndarray), "CuPy takes the keys as one array"
    return np.lexsort(keys)


def _searchsorted(a, v, side="left"):
    assert isinstance(v, np.ndarray), "CuPy looks for arrays alone"
    return np.searchsorted(a, v, side)


def _maximum_at(a, indices, b):
    assert a.dtype != np.float64, "CuPy's atomic maximum rounds float64 to float32"
    assert a.dtype.name in ("int32", "uint32", "uint64", "float32"), "no such atomic"
    np.maximum.at(a, indices, b)


def _module(real, **members):
    """Return a module of `members`, all of which, with their own members, CuPy must have."""
    module = ModuleType(real.__name__)
    module.__spec__ = real.__spec__
    for name, member in members.items():
        original = getattr(real, name)
        if isinstance(member, type):
            extra = {n for n in vars(member) if n[0] != "_"} - set(dir(original))
            assert not extra, f"CuPy's {name} has no {extra}"
        setattr(module, name, member)
    return module


cupy = _module(
    real_cupy,
    **{name: _on_device(getattr(np, name), getattr(real_cupy, name)) for name in FUNCTIONS},
    **{name: getattr(np, name) for name in ("bool_", "float32", "float64", "int32", "int64")},
    __version__=real_cupy.__version__,
    ndarray=ndarray,
    empty=empty,
    empty_like=lambda a: empty(a.shape, a.dtype),
    asarray=asarray,
    asnumpy=asnumpy,
    RawModule=device.RawModule,
    RawKernel=device.RawKernel,
    get_default_memory_pool=lambda: device.MemoryPool(),
    linalg=_module(
        real_cupy.linalg, eigh=_checked(np.linalg.eigh), cholesky=_checked(np.linalg.cholesky)
    ),
    cuda=_module(
        real_cupy.cuda,
        Device=device.Device,
        Event=device.Event,
        MemoryPool=device.MemoryPool,
        Stream=device.Stream,
        get_current_stream=lambda: gpu.stream,
        memory=_module(real_cupy.cuda.memory, OutOfMemoryError=device.OutOfMemoryError),
        nvrtc=_module(real_cupy.cuda.nvrtc, getVersion=lambda: (13, 0)),
        runtime=_module(
            real_cupy.cuda.runtime,
            deviceSynchronize=gpu.synchronize,
            getDeviceProperties=device.device_properties,
            runtimeGetVersion=lambda: 13_000,
            memGetInfo=lambda: device.Device().mem_info,
        ),
    ),
)
cupy.lexsort = _on_device(_lexsort)
cupy.searchsorted = _on_device(_searchsorted)
cupy.add.at = _on_device(np.add.at)
cupy.maximum.at = _on_device(_maximum_at)
cupyx = _module(real_cupyx, empty_pinned=empty_pinned, errstate=errstate)
