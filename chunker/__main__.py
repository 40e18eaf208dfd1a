"""The `chunker` command: how the process is set up, before anything slow is imported."""

import os
import signal
import sys


def _stop(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    defaults = {
        "OPENBLAS_NUM_THREADS": "1",  # there is no linear algebra to start a thread a core for
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_VERBOSITY": "error",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)

    from chunker.cli.app import app

    app(prog_name="chunker")


if __name__ == "__main__":
    main()
