"""Exchanges DLPack tensors with NumPy, PyTorch or CuPy, and checks that nothing is copied.

usage: dlpack_peer.py LIBRARY numpy|torch|cupy
"""
import ctypes
import importlib
import sys

pointer, text = ctypes.c_void_p, ctypes.c_char_p
lua = ctypes.CDLL("liblua5.4.so.0", ctypes.RTLD_GLOBAL)
offload = ctypes.CDLL(sys.argv[1])
peer = importlib.import_module(sys.argv[2])
on_gpu = sys.argv[2] != "numpy"
capsules = ctypes.pythonapi
lua.luaL_newstate.restype = capsules.PyCapsule_GetPointer.restype = pointer
lua.lua_tolstring.restype = offload.offload_error_message.restype = text
capsules.PyCapsule_New.restype = ctypes.py_object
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

    def __dlpack__(self, **_):
        tensor = pointer()
        check(offload.offload_to_dlpack(state, -1, ctypes.byref(tensor)))
        return capsules.PyCapsule_New(tensor, NAME, None)

    def __dlpack_device__(self):
        return (2 if on_gpu else 1, 0)


theirs = peer.arange(6, dtype=peer.float32).reshape(2, 3)
if sys.argv[2] == "torch":
    theirs = theirs.cuda()
assert theirs.tolist() == [[0, 1, 2], [3, 4, 5]]  # also waits for the peer's work
capsule = ctypes.py_object(theirs.__dlpack__())
check(offload.offload_push_dlpack(state, 0, pointer(capsules.PyCapsule_GetPointer(capsule, NAME))))
capsules.PyCapsule_SetName(capsule, USED)
lua.lua_setglobal(state, b"a")
run("""
  dev = a.device
  twice = dev:kernel 'kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }'
  twice(3, a[2])
  dev:sync()
""")
assert theirs.tolist() == [[0, 1, 2], [6, 8, 10]], theirs

run("b = dev:arange(4); return b:slice(2, 4)")
ours = peer.from_dlpack(Lent())
assert ours.tolist() == [1, 2, 3], ours
run("twice(4, b); dev:sync(); b:close()")
lua.lua_close(state)
assert ours.tolist() == [2, 4, 6], ours
del ours
print("shared")
