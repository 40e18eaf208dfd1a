"""Child processes: shell scripts, runs that meet a fault, and commands without root's rights."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

import chunker
from tests.support import COMMAND

STEPS = {"os.rename", "os.remove", "os.rmdir", "os.utime", "os.truncate"}


def run_until(config, step, fault, once=lambda: True):
    """Run in a child that meets `fault` just before its nth change to the disk, counted `once` that holds.

    Returns whether it got that far.
    """

    def child():
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in STEPS and once() and next(steps) == step and fault())
        with suppress(OSError):
            chunker.run(config)
        os._exit(next(steps) > step)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode != 0


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def shell(script, folder, env):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def without_privileges(project, *arguments):
    """Root may enter any folder, unless it gives up that right."""
    dropping = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return subprocess.run([*dropping, *COMMAND, *arguments], cwd=project.folder, capture_output=True, text=True)
