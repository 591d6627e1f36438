"""These tests need LD_LIBRARY_PATH=build/fake_driver; tools/fake_driver/libcuda.cpp says what that is."""

import ctypes
import struct
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_void_p
from dataclasses import dataclass

import pytest

LAUNCH = CFUNCTYPE(None, c_char_p, POINTER(c_uint), c_void_p, c_int, POINTER(c_void_p))
ORDER = CFUNCTYPE(None, c_void_p, c_void_p)
WAIT = CFUNCTYPE(None, c_void_p)


class Observer(ctypes.Structure):
    _fields_ = (("launch", LAUNCH), ("order", ORDER), ("wait", WAIT))


@dataclass
class Launch:
    name: str
    shape: list  # the grid, the block and the shared bytes
    stream: int
    device: int
    parameters: list


class Driver:
    def __init__(self, library):
        self.library = library
        self.layout = ""  # a struct code for each parameter of the launches to come
        self.kernel = lambda *parameters: None  # stands in for their code
        self.events = []  # ("order", first, then), ("wait", stream) and ("launch", stream)
        self.launches = []
        library.fake_global.restype = ctypes.c_uint64
        self.observer = Observer(
            LAUNCH(self.on_launch),
            ORDER(lambda first, then: self.events.append(("order", first or 0, then or 0))),
            WAIT(lambda stream: self.events.append(("wait", stream or 0))),
        )
        library.fake_observe(ctypes.byref(self.observer))

    def on_launch(self, name, shape, stream, device, addresses):
        parameters = [
            struct.unpack(code, ctypes.string_at(addresses[at], struct.calcsize(code)))[0]
            for at, code in enumerate(self.layout)
        ]
        self.launches.append(Launch(name.decode(), shape[:7], stream or 0, device, parameters))
        self.events.append(("launch", stream or 0))
        self.kernel(*parameters)


@pytest.fixture(autouse=True)
def driver():
    try:
        library = ctypes.CDLL("libcuda.so.1")
        observe = library.fake_observe
    except (OSError, AttributeError):
        pytest.skip("needs: the fake driver")
    yield Driver(library)
    observe(ctypes.byref(Observer()))
