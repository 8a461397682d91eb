"""Which frames the network sees together: the newest, and earlier ones as its context."""

import statistics
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from omega_core.frame import View
from omega_core.settings import Settings
from omega_core.stamps import SECOND


@dataclass(frozen=True)
class Window:
    views: tuple[View, ...]
    """The context, oldest first, then the newest frame."""
    complete: bool = True
    """False if another run over the same footage might have had other frames here."""
    needs_depth: bool = True
    """Whether later output depends on the newest frame's depth."""

    @classmethod
    def of(cls, images: Iterable[np.ndarray], ids: Iterable[int] | None = None) -> "Window":
        """Images at the network's size, with no stamps."""
        return cls(tuple(View(number, 0, image) for image, number in zip(images, ids or count(), strict=False)))

    @property
    def newest(self) -> View:
        return self.views[-1]


class SlidingWindow:
    """Frames are pushed as they come, and the network takes the newest whenever it is free. Thread-safe."""

    def __init__(self, length: int, causal: bool) -> None:
        self.length, self.causal = length, causal
        self._lock = threading.Lock()
        self._offered: Window | None = None
        self._due, self._needs_depth = False, True

    def push(self, view: View, needs_depth: bool = True) -> None:
        """Offer a frame at once, with a guess at `needs_depth`, so that the network need not wait for its pose."""
        with self._lock:
            self._offered = self._advance(view)
            self._needs_depth = needs_depth

    def judge(self, changed: bool, needs_depth: bool = True) -> bool:
        """Once it is tracked, say whether the view has moved on enough to stay. True if depth is needed."""
        with self._lock:
            self._due |= changed
            self._needs_depth = needs_depth or changed
            return self._needs_depth or self._stays()

    def upcoming(self) -> tuple[View, ...]:
        """The context that the next window will probably begin with."""
        with self._lock:
            return self._offered.views[:-1] if self._offered else ()

    def take(self) -> Window | None:
        """The window that ends in the newest frame, or None if that has been taken."""
        with self._lock:
            window, self._offered = self._offered, None
            if window is not None:
                window = replace(window, needs_depth=self._needs_depth or self._stays())
                self._taken(window)
            return window

    def _advance(self, view: View) -> Window:
        raise NotImplementedError

    def _stays(self) -> bool:
        """Whether the newest frame will stay in later windows if it is taken now."""
        raise NotImplementedError

    def _taken(self, window: Window) -> None:
        pass


class MotionWindow(SlidingWindow):
    """Once the view has changed, the next frame that the network takes stays as context: it costs nothing more."""

    def __init__(self, length: int, causal: bool) -> None:
        super().__init__(length, causal)
        self._context: tuple[View, ...] = ()

    def upcoming(self) -> tuple[View, ...]:
        return self._context

    def _stays(self) -> bool:
        return self._due

    def _advance(self, view: View) -> Window:
        views = (*self._context, view)
        return Window(views, complete=len(views) >= (min(3, self.length) if self.causal else self.length))

    def _taken(self, window: Window) -> None:
        if self._due:
            # Every causal key depends on the first frame, so a causal window hops instead of sliding.
            kept = min(2, self.length - 1) if self.causal else self.length - 1
            self._context = window.views if len(window.views) < self.length else window.views[-kept:]
            self._due = False


class StampWindow(SlidingWindow):
    """The first frame of each period of absolute stamp time stays, so windows depend only on the footage."""

    def __init__(self, length: int, causal: bool, period: int) -> None:
        super().__init__(length, causal)
        self.period = period
        self._context: deque[tuple[View, bool]] = deque(maxlen=length)  # each with whether it was surely the first
        self._gaps: deque[int] = deque(maxlen=31)
        self._last: int | None = None

    def _stays(self) -> bool:
        return self._context[-1][0].stamp == self._last

    def _advance(self, view: View) -> Window:
        index = view.stamp // self.period
        opens = self._last is None or index > self._last // self.period
        periods = self._periods(index - opens)
        kept = [(earlier, sure) for earlier, sure in self._context if earlier.stamp // self.period in periods]
        complete = sum(sure for _, sure in kept) == len(periods)
        if opens:
            sure = self._nothing_missed(view.stamp)
            self._context.append((view, sure))
            complete &= sure
        if self._last is not None:
            self._gaps.append(view.stamp - self._last)
        self._last = view.stamp
        return Window((*(earlier for earlier, _ in kept), view), complete)

    def _periods(self, last: int) -> range:
        """The periods whose first frames come before a frame. Causal hops fall on multiples, wherever the run began."""
        room = self.length - 1
        return range((last - 1) // (room - 1) * (room - 1) if self.causal and room > 1 else last - room + 1, last + 1)

    def _nothing_missed(self, stamp: int) -> bool:
        """Whether no frame can have been lost between the start of this frame's period and this frame."""
        if self._last is None or not self._gaps:
            return stamp % self.period == 0
        usual = statistics.median(self._gaps)
        return stamp - self._last < 1.5 * usual or stamp % self.period < 0.5 * usual


def new_window(settings: Settings, causal: bool) -> SlidingWindow:
    if settings.window_rule == "stamps":
        return StampWindow(settings.window, causal, round(settings.window_period * SECOND))
    return MotionWindow(settings.window, causal)
