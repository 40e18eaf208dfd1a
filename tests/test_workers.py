"""A program ends, whenever a signal cuts into the care of its workers."""

import subprocess
import sys

import pytest

SETUP = """
import multiprocessing, os, signal, sys
from chunker import workers

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

def signal_after(owner, name):
    original = getattr(owner, name)

    def once(*arguments):
        setattr(owner, name, original)
        original(*arguments)
        signal.getsignal(signal.SIGTERM)()  # as Python does, whichever thread received the signal

    setattr(owner, name, once)

def work():
    workers.map_all(abs, [1, 2], 2)
"""
PROGRAMS = {
    "between two kills": "signal_after(multiprocessing.process.BaseProcess, 'kill'); work()",
    "just after a fork": "signal_after(multiprocessing.process.BaseProcess, 'start'); work()",
    "with results to come": "results = workers.map_in_order(abs, [1, 2], 2); next(results); os.kill(os.getpid(), 15)",
    "in a process of the caller": (
        "signal_after(multiprocessing.process.BaseProcess, 'kill')\n"
        "process = multiprocessing.get_context('fork').Process(target=work)\n"
        "process.start(); process.join(); sys.exit(process.exitcode)"
    ),
}


@pytest.mark.parametrize("moment", PROGRAMS)
def test_no_worker_holds_up_the_exit(moment):
    done = subprocess.run([sys.executable, "-c", SETUP + PROGRAMS[moment]], capture_output=True, text=True, timeout=20)
    assert (done.returncode, done.stderr) == (143, "")
