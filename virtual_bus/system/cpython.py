"""Replaces CPython's built-in functions and methods in place, and puts them back.

Setting `time.sleep` to another function misses every reference that was taken earlier: an imported name, a
default argument, a class attribute. Setting `datetime.datetime` to a subclass breaks `isinstance`. So these
functions change the objects themselves, and every reference follows at once, in both directions.
"""

import ctypes
import gc
import sys
import sysconfig
from collections.abc import Callable
from operator import attrgetter
from types import BuiltinFunctionType, ModuleType
from typing import Any

from virtual_bus.errors import BenchError

_METH_VARARGS_AND_KEYWORDS = 0x3
_TAKES_A_TYPE = ctypes.PYFUNCTYPE(None, ctypes.py_object)


class _MethodDef(ctypes.Structure):
    """PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_void_p),
    )


class _Function(ctypes.Structure):
    """PyCFunctionObject, after the head that every object has."""

    _fields_ = (
        ("definition", ctypes.c_void_p),
        ("receiver", ctypes.c_void_p),
        ("module", ctypes.c_void_p),
        ("weak_references", ctypes.c_void_p),
        ("vectorcall", ctypes.c_void_p),
    )


class _CallableModule(ModuleType):
    """A module that forwards calls to its attribute `function`. It is the receiver of a stand-in function.

    A receiver is the `__self__` of a built-in function. Only if that is a module is the function shown and
    pickled by its plain name.
    """

    __call__ = property(attrgetter("function"))


def require_cpython(what: str) -> None:
    size = object.__basicsize__ + ctypes.sizeof(_Function)
    is_usual = sys.implementation.name == "cpython" and BuiltinFunctionType.__basicsize__ == size
    if not is_usual or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BenchError(f"{what} needs the usual build of CPython; use the real clock, with a speed")


def _fields_of(function: object) -> _Function:
    return _Function.from_address(id(function) + object.__basicsize__)


def _new_function(definition: int, receiver: object, module: str | None) -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))(definition, receiver, module)


class FunctionSwap:
    """Exchanges the insides of a built-in function with those of a stand-in. A second `swap` undoes it.

    The stand-in is a built-in function too. Its C code is `PyObject_Call`, and its receiver is the
    replacement, so calling it calls the replacement. The swap must never be freed while it is in effect.
    """

    def __init__(self, function: Any, replace: Callable[[Any], Callable[..., Any]]) -> None:
        """Prepare the swap, but do not make it yet.

        `replace` returns the replacement. It is given a copy of `function` that keeps the original behaviour,
        so that the replacement can call the original.
        """
        self._function = function
        original = _fields_of(function).definition
        receiver = _CallableModule(function.__module__ or "builtins")
        vars(receiver)["function"] = replace(_new_function(original, function.__self__, function.__module__))
        self._definition = _MethodDef.from_buffer_copy(_MethodDef.from_address(original))
        self._definition.function = ctypes.cast(ctypes.pythonapi.PyObject_Call, ctypes.c_void_p)
        self._definition.flags = _METH_VARARGS_AND_KEYWORDS
        self._stand_in = _new_function(ctypes.addressof(self._definition), receiver, function.__module__)

    def swap(self) -> None:
        one, other = _fields_of(self._function), _fields_of(self._stand_in)
        # These lines make no call, so no other thread can run while a function is half changed.
        one.definition, other.definition = other.definition, one.definition
        one.receiver, other.receiver = other.receiver, one.receiver
        one.vectorcall, other.vectorcall = other.vectorcall, one.vectorcall


def set_method(kind: type, name: str, method: object) -> None:
    """Set an existing method of a class, even of a built-in class, which refuses `setattr`."""
    [members] = gc.get_referents(vars(kind))
    members[name] = method
    _TAKES_A_TYPE(("PyType_Modified", ctypes.pythonapi))(kind)
