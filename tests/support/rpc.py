"""llama.cpp's RPC back end on loopback: a device with its own memory, as a GPU is.

As a pytest plugin, it gives the process that device. As a program, it serves the CPU on a port.
"""

import ctypes
import os
import sys

from edge_heron.runtime.llama.native import ggml, native_call


def rpc(library):
    ctypes.CDLL(ggml()._name, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(library))


def connect(library, port):
    add_server = rpc(library).ggml_backend_rpc_add_server
    add_server.restype = ctypes.c_void_p
    with native_call():
        ggml("ggml").ggml_backend_register(ctypes.c_void_p(add_server(f"127.0.0.1:{port}".encode())))


def pytest_configure():
    connect(os.environ["RPC_LIBRARY"], os.environ["RPC_PORT"])


if __name__ == "__main__":
    devices = (ctypes.c_void_p * 1)(ggml("ggml").ggml_backend_dev_get(0))
    one = ctypes.c_size_t(1)
    rpc(sys.argv[1]).ggml_backend_rpc_start_server(
        f"127.0.0.1:{sys.argv[2]}".encode(), None, one, one, devices
    )
