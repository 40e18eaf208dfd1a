"""Commands that do not wait for PyTorch and transformers to be imported again, which takes a process six seconds."""

import multiprocessing
import os
import runpy
import shlex
import sys


def invoke_script(project, script):
    """Run a script of plain chunker commands in this process, and return what they print."""
    printed = ""
    for line in script.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "chunker"
        printed += project.invoke(*arguments).stdout
    return printed


def run_until_signal(project, arguments, ending, is_due):
    """Run a command in a forked child that gets the signal `ending` once `is_due()`, and return its exit code.

    The child itself asks after each write to a file, so a busy machine cannot make the signal late.
    """

    def look(_frame, event, function):
        if event == "c_return" and function.__name__ == "write" and is_due():
            sys.setprofile(None)
            os.kill(os.getpid(), ending)

    def child():
        os.chdir(project.folder)
        sys.argv = ["chunker", *arguments]
        os.register_at_fork(after_in_child=lambda: sys.setprofile(None))  # for the command's workers
        sys.setprofile(look)
        try:
            runpy.run_module("chunker", run_name="__main__")
        except SystemExit as ended:
            code = ended.code
        # As the interpreter does, drop the traceback first. That closes the generators which hold workers.
        sys.exit(code)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(timeout=120)
    process.kill()  # if it hangs
    return process.exitcode
