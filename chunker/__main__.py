"""The entry of the `chunker` command, which sets up the process before anything slow is imported."""

import gc
import os
import signal
import sys

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # it would start a thread for each core, and chunker does no linear algebra
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own pool would keep a second store of freed memory
    "PYDANTIC_DISABLE_PLUGINS": "true",  # it would look for them in every installed package
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
}


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores one on purpose
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:  # it was closed, so the next file to be opened would take its place
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w"))
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Rows hold no cycles, so frequent collections would only cost time and unshare forked workers' memory.
    gc.set_threshold(200_000)
    # Once it has freed a block this large, glibc keeps freed memory instead of faulting it in anew for every batch.
    bytes(31 << 20)

    from chunker.cli.app import app

    try:
        app(prog_name="chunker")
    finally:
        gc.freeze()  # spares the collections at exit


if __name__ == "__main__":
    main()
