import os
import signal
import subprocess
import sys

from workers.horse import Horse

# In a new process, as a worker is. A fork of this one could reuse or free other tests' memory, and not grow.
GROWING_HORSE = """
from workers.horse import GROWTH_BYTES, Horse

allocated = []
horse = Horse(lambda size: allocated.append(b"x" * int(size)))
for size in (10, 10, 2 * GROWTH_BYTES):
    horse.submit(str(size))
    print(horse.wait(), horse.is_alive)
"""


def test_a_horse_handles_one_message_after_another_and_exits_once_it_has_grown():
    output = subprocess.check_output([sys.executable, "-c", GROWING_HORSE], text=True, timeout=60)
    assert output.splitlines() == ["0 True", "0 True", "0 False"]


def test_a_horse_that_dies_at_work_or_before_it_says_how():
    horse = Horse(lambda _: os.kill(os.getpid(), signal.SIGTERM))
    horse.submit("work")
    assert os.waitstatus_to_exitcode(horse.wait()) == -signal.SIGTERM
    horse = Horse(lambda _: signal.pause())
    horse.kill()
    horse.submit("work")
    assert os.waitstatus_to_exitcode(horse.wait()) == -signal.SIGKILL
