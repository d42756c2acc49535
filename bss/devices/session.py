"""What live separation, recording and playing share: an audio thread that a display watches."""

import signal
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import numpy as np

REFRESH = 0.08  # seconds between looks at a session
HISTORY = 5.0  # seconds of waveform that are kept for display
COLUMN = 0.01  # seconds of waveform that are summed up by their extremes
_FADE = 0.02  # seconds
SOURCE_KEYS = {"m": 0} | {str(k): k for k in range(10)}  # source 0 is the mixture


class Session(ABC):
    """Sound that runs on its own thread. Other threads read its attributes and press keys."""

    def __init__(self, meters: int, rate: int) -> None:
        self.meters, self.rate = meters, rate
        self.samples = 0
        self.stopping = False
        self.listening: int | None = None  # the meter whose sound is played
        columns = round(HISTORY / COLUMN)
        self._extremes = deque(np.zeros((columns, 2, meters)), columns)
        self._rest = np.zeros((0, meters), np.float32)
        self._weights = np.zeros(meters, np.float32)

    @abstractmethod
    def run(self) -> None:
        """Move sound until it ends or `stopping` is set."""

    def press(self, key: str) -> None:
        """Act on a key: a character, "left" or "right"."""
        if key == "q":
            self.stop()

    def stop(self) -> None:
        """Have `run` return soon."""
        self.stopping = True

    def waveforms(self) -> np.ndarray:
        """Return the lowest and highest samples of late: (columns, 2, meters), newest last."""
        return np.array(self._extremes.copy())

    def _measure(self, block: np.ndarray) -> None:
        size, joined = round(COLUMN * self.rate) or 1, np.concatenate([self._rest, block])
        whole = len(joined) // size * size
        columns, self._rest = joined[:whole].reshape(-1, size, joined.shape[1]), joined[whole:]
        self._extremes.extend(np.stack([columns.min(1), columns.max(1)], 1))

    def _chosen(self, block: np.ndarray) -> np.ndarray:
        """Pick from (samples, ears, meters) the meter listened to, fading from any other."""
        target = np.arange(self.meters) == self.listening
        reach = np.arange(1, len(block) + 1)[:, None] / (_FADE * self.rate)
        weights = self._weights + np.clip(target - self._weights, -reach, reach)
        self._weights = weights[-1]
        return (block * weights[:, None]).sum(2).astype(np.float32)


@contextmanager
def stopped_by_signals(session: Session) -> Iterator[None]:
    """Have whatever would raise KeyboardInterrupt end the session in good order instead."""

    def stop(*_: object) -> None:
        session.stop()

    with ExitStack() as stack:
        may = threading.current_thread() is threading.main_thread()
        for number in signal.valid_signals():
            if may and signal.getsignal(number) is signal.default_int_handler:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


def conduct(session: Session, look: Callable[[], object]) -> None:
    """Run a session to its end, calling `look` on this thread several times a second."""
    with ThreadPoolExecutor(1, "audio") as thread:
        running = thread.submit(session.run)
        try:
            while wait([running], REFRESH).not_done:
                look()
        finally:
            session.stop()
    running.result()
