"""Ending on SIGTERM or SIGHUP by way of an exception, so that temporary files are removed."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn the signals that end a POSIX process into `SystemExit`."""
    endings = (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()
    numbers = [n for n in endings if signal.getsignal(n) == signal.SIG_DFL]  # Not so under nohup.
    for number in numbers:
        signal.signal(number, _exit)
    if numbers:
        received, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        threading.Thread(target=_repeat, args=(received, numbers), daemon=True).start()
    try:
        yield
    finally:
        for number in numbers:  # Only the clean-up is left, and it must not be cut short.
            signal.signal(number, signal.SIG_IGN)


def discard_output() -> None:
    """Send what is left of standard output nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit(number: int, _: object) -> None:
    discard_output()  # Flushing it would wait for a reader that may have stalled.
    if not isinstance(sys.exception(), SystemExit):
        sys.exit(128 + number)


def _repeat(received: int, numbers: Sequence[int]) -> None:
    """Send a signal again until it takes effect.

    Python runs a handler only between bytecodes or when a system call is interrupted. A signal
    that arrives between two reads of a pipe would otherwise wait for as long as the second does.
    """
    while True:
        if (number := os.read(received, 1)[0]) in numbers:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident or 0, number)
