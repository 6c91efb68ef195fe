import gc
import os
import signal

import numpy as np

from workers.horse import GROWTH_BYTES, Horse


def test_a_horse_handles_one_message_after_another_and_exits_once_it_has_grown():
    gc.collect()  # Or the horse frees other tests' garbage, and shrinks by more than it grows.
    allocated = []
    horse = Horse(lambda size: allocated.append(np.ones(int(size), np.uint8)))
    for size, lives in ((10, True), (10, True), (2 * GROWTH_BYTES, False)):
        horse.submit(str(size))
        assert (horse.wait(), horse.is_alive) == (0, lives)


def test_a_horse_that_dies_at_work_or_before_it_says_how():
    horse = Horse(lambda _: os.kill(os.getpid(), signal.SIGTERM))
    horse.submit("work")
    assert os.waitstatus_to_exitcode(horse.wait()) == -signal.SIGTERM
    horse = Horse(lambda _: signal.pause())
    horse.kill()
    horse.submit("work")
    assert os.waitstatus_to_exitcode(horse.wait()) == -signal.SIGKILL
