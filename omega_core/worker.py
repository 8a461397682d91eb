"""The live scheduler. The network always takes the newest frame, so delay cannot build up, and no pose waits for it
or for the mapper: each has a thread.
"""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator

from omega_core.errors import first_line
from omega_core.network.prediction import Failure, Prediction
from omega_core.reconstructor import Pending, Reconstructor
from omega_core.result import Result
from omega_core.scheduling import AtOnce, Background, give_way
from omega_core.warm_up import warm_up

log = logging.getLogger("omega")

IN_FLIGHT = 2
"""Answers that may await the mapper before the network rests."""
NICENESS = 3


class Worker:
    def __init__(self, reconstructor: Reconstructor, on_ready: Callable[[], None] = lambda: None) -> None:
        """`on_ready` is called, on any thread, whenever `results` has something new."""
        self._reconstructor, self._on_ready = reconstructor, on_ready
        self._answers: queue.SimpleQueue[Prediction | Failure] = queue.SimpleQueue()
        self._pending: deque[Pending] = deque()
        self._wake, self._room = threading.Event(), threading.Semaphore(IN_FLIGHT)
        self._depth, self._stopped = True, False
        reconstructor.mapping = Background("mapping", NICENESS)
        reconstructor.mapping.submit(warm_up)
        self._thread = threading.Thread(target=self._run, name="omega-infer", daemon=True)
        self._thread.start()

    def wake(self, depth: bool = True) -> None:
        """Call after each `track`, and say whether anyone wants depth."""
        self._depth = depth
        self._wake.set()

    def results(self) -> Iterator[Result]:
        """What has been finished. Call it on the thread that tracks. Where the network failed, the estimate says so."""
        while self._has_finished() or not self._answers.empty():
            if not self._has_finished():
                self._hand_over(self._answers.get())
                continue
            self._room.release()
            pending = self._pending.popleft()
            if pending.depth.exception() is None and (result := self._reconstructor.collect(pending)):
                yield result

    def stop(self, patience: float = 1.0) -> None:
        """The mapper finishes what it has been given. The network is waited for only so long."""
        self._stopped = True
        self._wake.set()
        self._room.release()
        mapping, self._reconstructor.mapping = self._reconstructor.mapping, AtOnce()
        mapping.shutdown()
        self._thread.join(patience)

    def _has_finished(self) -> bool:
        """After a recovery, the frames that have waited for it come before any other."""
        return bool(self._pending) and (self._pending[0].depth.done() or any(p.recovered for p in self._pending))

    def _hand_over(self, answer: Prediction | Failure) -> None:
        pending = None
        try:
            pending = self._reconstructor.hand_over(answer)
        finally:
            if pending is None:
                self._room.release()
        if pending is not None:
            self._pending.append(pending)
            pending.depth.add_done_callback(lambda _: self._notify())

    def _run(self) -> None:
        give_way(NICENESS)
        while self._wake.wait() and self._room.acquire() and not self._stopped:
            self._wake.clear()
            if (window := self._reconstructor.window()) is None:
                self._room.release()
                continue
            try:
                self._answers.put(self._reconstructor.infer(window, self._depth))
            except Exception as error:
                self._answers.put(Failure(window, first_line(error)))
            self._notify()
            try:
                self._reconstructor.prepare()
            except Exception as error:  # the next window will meet it too, and say so
                log.debug("working ahead failed: %s", first_line(error))

    def _notify(self) -> None:
        if not self._stopped:
            self._on_ready()
