"""Warnings that may recur on every frame."""

import logging
import re
import time

log = logging.getLogger("omega")
INTERVAL = 10.0


class Complaints:
    """Logs each kind of message, whatever its numbers, at most once in `INTERVAL` seconds."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def __call__(self, message: str, once: bool = False) -> None:
        kind, now = re.sub(r"[\d.]+|'.*'", "", message), time.monotonic()
        if now >= self._quiet_until.get(kind, 0):
            self._quiet_until[kind] = float("inf") if once else now + INTERVAL
            log.warning(message)
