"""Counting lost input against the clock, since a sound server can drop seconds with no flag."""

from collections import deque

WINDOW = 0.5  # seconds, within which a working device delivers some block promptly
TOLERANCE = 0.04  # seconds: more than scheduling and clock drift move the lag between windows


class DropoutCounter:
    """Finds losses as lasting rises in a stream's lag: the time passed less the sound received.

    A late block raises the lag only until the backlog is delivered, so each window is judged by
    its least lag, against that of the window before.
    """

    def __init__(self) -> None:
        self.losses: list[float] = []  # seconds of sound missing at each dropout
        self._window: deque[tuple[float, float]] = deque()  # each block's time and lag
        self._least: float | None = None
        self._judged: float | None = None

    def note(self, now: float, received: float) -> None:
        """Take in that `received` seconds of sound in all had come by the time `now`."""
        self._window.append((now, now - received))
        while self._window[0][0] < now - WINDOW:
            self._window.popleft()
        if self._judged is None:
            self._judged = now
        elif now - self._judged >= WINDOW:
            self.judge()

    def judge(self) -> None:
        """Compare the latest window with the last one judged. Call it when the stream ends."""
        if not self._window:
            return
        least = min(lag for _, lag in self._window)
        rise = 0 if self._least is None else least - self._least
        self._least, self._judged = least, self._window[-1][0]
        while rise < -TOLERANCE and self.losses:  # what seemed lost was only late
            rise += self.losses.pop()
        if rise > TOLERANCE:
            self.losses.append(rise)
