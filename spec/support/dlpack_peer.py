"""Exchanges DLPack tensors with NumPy, PyTorch or CuPy, and checks that nothing is copied.

usage: dlpack_peer.py LIBRARY numpy|torch|cupy DEVICE
"""
import ctypes
import importlib
import sys

pointer, text = ctypes.c_void_p, ctypes.c_char_p
lua = ctypes.CDLL("liblua5.4.so.0", ctypes.RTLD_GLOBAL)
offload = ctypes.CDLL(sys.argv[1])
peer = importlib.import_module(sys.argv[2])
device = sys.argv[3]
capsules = ctypes.pythonapi
lua.luaL_newstate.restype = capsules.PyCapsule_GetPointer.restype = pointer
lua.lua_tolstring.restype = offload.offload_error_message.restype = text
capsules.PyCapsule_New.restype = ctypes.py_object
CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
NAME, USED = text(b"dltensor"), text(b"used_dltensor")

state = pointer(lua.luaL_newstate())
lua.luaL_openlibs(state)
lua.luaL_requiref(state, b"offload", offload.luaopen_offload, 1)


def run(source):
    failed = lua.luaL_loadstring(state, source.encode()) or lua.lua_pcallk(state, 0, 1, 0, None, None)
    assert not failed, lua.lua_tolstring(state, -1, None)


def check(status):
    assert status == 0, offload.offload_error_message()


class Lent:
    """The array on top of Lua's stack."""

    def __init__(self):
        self.tensor = pointer()
        check(offload.offload_to_dlpack(state, -1, ctypes.byref(self.tensor)))

    def __dlpack__(self, **_):
        return capsules.PyCapsule_New(self.tensor, NAME, None)

    def __dlpack_device__(self):
        return tuple((ctypes.c_int32 * 2).from_address(self.tensor.value + ctypes.sizeof(pointer)))


def give(theirs):
    """Makes the peer's tensor the Lua global `a`."""
    theirs.tolist()  # waits for the peer's work
    capsule = ctypes.py_object(theirs.__dlpack__())
    check(offload.offload_push_dlpack(state, 0, pointer(capsules.PyCapsule_GetPointer(capsule, NAME))))
    capsules.PyCapsule_SetName(capsule, USED)
    lua.lua_setglobal(state, b"a")


def take(device_type):
    """The peer's view of the array on top of Lua's stack, or None if it cannot reach that memory."""
    lent = Lent()
    assert lent.__dlpack_device__()[0] == device_type, lent.__dlpack_device__()
    if peer.__name__ == "numpy" and device_type == CUDA or peer.__name__ == "cupy" and device_type == CUDA_HOST:
        return None
    if peer.__name__ != "torch" or device_type == CUDA:
        return peer.from_dlpack(lent)
    try:
        return peer.from_dlpack(lent)
    except (RuntimeError, BufferError, ValueError) as error:
        # A PyTorch that does not know these two device types takes them by way of NumPy.
        assert "device" in str(error).lower(), error
        return peer.from_numpy(importlib.import_module("numpy").from_dlpack(Lent()))


run("""
  function twice(a)
    a.device:kernel 'kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }'(a.size, a)
    a.device:sync()
  end
""")

theirs = peer.arange(6, dtype=peer.float32).reshape(2, 3)
if peer.__name__ == "torch":
    theirs = theirs.cuda()
give(theirs)
run("twice(a[2])")
assert theirs.tolist() == [[0, 1, 2], [6, 8, 10]], theirs

give(peer.zeros((0, 3), dtype=peer.float32))
run("assert(a.size == 0 and a.shape[2] == 3)")

KINDS = {"device": CUDA, "host": CUDA_HOST, "shared": CUDA_MANAGED}
taken = []
for kind, device_type in KINDS.items():
    run(f"b = offload.device '{device}':arange(4, {{ kind = '{kind}' }}); return b:slice(2, 4)")
    ours = take(device_type if device.startswith("cuda") else CPU)
    if ours is not None:
        assert ours.tolist() == [1, 2, 3], (kind, ours)
        run("twice(b); b:close()")
        taken.append(ours)
assert len(taken) >= 2, taken

lua.lua_close(state)
for ours in taken:
    assert ours.tolist() == [2, 4, 6], ours
del ours, taken
print("shared")
