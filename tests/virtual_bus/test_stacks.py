import gc
import sys
import threading
import weakref

from virtual_bus.system.garbage import collection_paused
from virtual_bus.system.stacks import current_stacks


def test_no_garbage_is_collected_while_stacks_are_read():
    """On Python 3.11, a collection at that moment can crash the interpreter."""
    collected_in = []

    def note(phase, _):
        collected_in.append(sys._getframe(1).f_code.co_name)

    def at_depth(depth):
        return at_depth(depth - 1) if depth else current_stacks()

    thresholds = gc.get_threshold()
    gc.callbacks.append(note)
    gc.set_threshold(5)
    try:
        stack = at_depth(100)[threading.get_ident()]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(note)
    assert sum(frame.f_code.co_name == "at_depth" for frame in stack) == 101
    assert "walk_stack" not in collected_in


def test_reading_the_stacks_keeps_no_data_alive():
    def work():
        data = threading.Event()
        current_stacks()
        return weakref.ref(data)

    with collection_paused():
        assert work()() is None
