"""A lock that works across hosts, needs no `flock`, and does not outlive its holder."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from mimo_jax.io import console

HEARTBEAT_SECONDS = 1.0
EXPIRY_SECONDS = 20.0  # Of silence, by the observer's own clock.


class Busy(Exception):
    """A live process holds the lease."""


class Lease:
    """A lock file that its holder keeps touching."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lost = False  # True once another process has taken over, as after a long suspension.
        self._lock = filelock.SoftFileLease(
            path,
            lease_duration=EXPIRY_SECONDS,
            heartbeat_interval=HEARTBEAT_SECONDS,
            on_compromise=lambda _: setattr(self, "lost", True),
        )

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Holds the lease, after however long it takes."""
        if not self._acquire():
            console.say(f"Waiting for another process, which holds {self.path}")
            self._lock.acquire()
        with contextlib.ExitStack() as stack:
            stack.callback(self._lock.release)
            yield

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Holds the lease, or raises `Busy` as soon as its holder shows a sign of life."""
        first, start, told = self._heartbeat(), time.monotonic(), False
        while not self._acquire():
            if self._heartbeat() != first:
                raise Busy
            if not told and time.monotonic() - start > 3 * HEARTBEAT_SECONDS:
                console.say(f"Waiting up to {EXPIRY_SECONDS:.0f} s for {self.path} to expire")
                told = True
        try:
            yield
        finally:
            self._lock.release()

    def _acquire(self) -> bool:
        try:
            self._lock.acquire(timeout=0.3)
        except filelock.Timeout:
            return False
        return True

    def _heartbeat(self) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self.path.stat().st_mtime_ns
        return None
