"""Threads that sleep until they are called.

An executor would rotate the jobs among all its threads, and its futures hold the GIL just when
every thread wants it. Here a small job always goes to the same few, whose caches are warm.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeAlias

Job: TypeAlias = Callable[[], None]


class Helpers:
    """Each starts when it is first called."""

    def __init__(self) -> None:
        self._inboxes: list[SimpleQueue[Job | None]] = []
        self._threads: list[threading.Thread] = []
        self._lock, self._is_closed = threading.Lock(), False

    def call(self, job: Job, count: int) -> None:
        """Have so many run a job, which must raise nothing. None does after `close`."""
        with self._lock:
            for inbox in self._inboxes[:count]:
                inbox.put(job)
            while len(self._inboxes) < count and not self._is_closed:
                self._start(job)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for inbox in self._inboxes:
                inbox.put(None)
            self._inboxes.clear()
        for thread in self._threads:
            thread.join()

    def _start(self, job: Job) -> None:
        inbox: SimpleQueue[Job | None] = SimpleQueue()
        self._inboxes.append(inbox)
        inbox.put(job)
        # As a daemon it cannot keep the program alive, should Ctrl-C prevent `close`.
        thread = threading.Thread(target=_serve, name="sklearn_gpulock", args=[inbox], daemon=True)
        thread.start()
        self._threads.append(thread)


def _serve(inbox: SimpleQueue[Job | None]) -> None:
    while job := inbox.get():
        job()
        del job  # it may hold large arrays
