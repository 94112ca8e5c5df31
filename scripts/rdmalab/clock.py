# SPDX-License-Identifier: GPL-2.0
"""Puts a guest's times on the host's time.monotonic(). All are in seconds."""

import time
from dataclasses import dataclass

from .channel import Channel

SAMPLES = 8


@dataclass(frozen=True)
class Clock:
    monotonic_offset: float
    realtime_offset: float
    error: float
    """Half of the round trip that measured the offsets."""

    def from_monotonic(self, seconds: float) -> float:
        return seconds + self.monotonic_offset

    def from_realtime(self, seconds: float) -> float:
        return seconds + self.realtime_offset


def measure(channel: Channel) -> Clock:
    def sample() -> Clock:
        sent = time.monotonic()
        monotonic, realtime = channel.call("clocks")
        half = (time.monotonic() - sent) / 2
        return Clock(sent + half - monotonic, sent + half - realtime, half)

    return min((sample() for _ in range(SAMPLES)), key=lambda clock: clock.error)
