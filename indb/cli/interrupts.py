"""Ctrl-C in the `indb` program: when it stops a command, and when it is too late to.

This module is imported before anything else, so it imports little itself.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

MIN_SECONDS_BETWEEN = 1.0
"""A second Ctrl-C within this time is ignored: it would only interrupt the cleaning up after the first."""

_IS_IGNORED_BY_CALLER = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
"""A shell starts a background job with Ctrl-C ignored, and it must then stay ignored."""

_pressed_at: list[float] = []
_is_swallowed = threading.Event()


def exit_at_once(code: int) -> None:
    """From now on, Ctrl-C ends the process. This is for the imports, which have nothing to undo."""

    def stop(*_: object) -> None:
        os.write(sys.stderr.fileno(), b"Interrupted.\n")
        os._exit(code)

    _handle_with(stop)


def heed() -> None:
    """From now on, Ctrl-C raises KeyboardInterrupt."""
    sys.unraisablehook = _on_unraisable
    _handle_with(_on_press)


def ignore() -> None:
    """From now on, Ctrl-C does nothing."""
    _handle_with(signal.SIG_IGN)


def leave_to_database() -> None:
    """From now on, Ctrl-C stops the command only if the database cancels the running statement."""
    _handle_with(lambda *_: None)


def was_pressed() -> bool:
    """Whether Ctrl-C raised KeyboardInterrupt, which a library may have turned into any other error."""
    return bool(_pressed_at)


def before_commit() -> None:
    """Raise for an earlier Ctrl-C and ignore any later one, so that exit code 130 always means nothing was changed."""
    ignore()
    if was_pressed():
        raise KeyboardInterrupt


def raise_if_swallowed() -> None:
    """Raise for a Ctrl-C that came during a finalizer or a callback, from which Python cannot raise."""
    if _is_swallowed.is_set():
        _is_swallowed.clear()
        raise KeyboardInterrupt


def _handle_with(handler: Callable[..., object] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread() and not _IS_IGNORED_BY_CALLER:
        signal.signal(signal.SIGINT, handler)


def _on_press(*_: object) -> None:
    now = time.monotonic()
    if not _pressed_at or now - _pressed_at[-1] >= MIN_SECONDS_BETWEEN:
        _pressed_at.append(now)
        raise KeyboardInterrupt


def _on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        _is_swallowed.set()
    elif not was_pressed():  # after a press, objects that were left half made may fail to clean up
        sys.__unraisablehook__(unraisable)


@contextmanager
def cancelling(cancel: Callable[[], None]) -> Iterator[None]:
    """Call `cancel` from another thread on Ctrl-C. Python itself would wait until the running statement returns."""
    import socket

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    def watch() -> None:
        with listener:
            while heard := listener.recv(1):
                if heard[0] == signal.SIGINT and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                    with suppress(Exception):  # the main thread may have closed the connection already
                        cancel()

    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(bell.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        bell.close()
