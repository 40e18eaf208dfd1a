"""Slurm, and two nodes with a network file system between them, where the environment names such."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

import chunker
from tests.support import COMMAND, Project, snapshot

needs_slurm = pytest.mark.skipif(
    not (os.environ.get("SLURM_CONF") and shutil.which("sbatch")), reason="SLURM_CONF names no Slurm to test on"
)
PROGRAM, FOLDER = os.environ.get("LOCAL_NETFS"), os.environ.get("LOCAL_NETFS_DIR")
needs_nodes = pytest.mark.skipif(not (PROGRAM and FOLDER), reason="LOCAL_NETFS names no nodes to test on")


class Nodes:
    """A project that both nodes see at the same path. `project` is it as node a sees it from outside."""

    def __init__(self):
        name = uuid.uuid4().hex[:8]
        self.project, self.folder = Project(Path(FOLDER, "a", name)), Path(FOLDER, "shared", name)

    def start(self, node, *arguments, program=COMMAND):
        command = [PROGRAM, "on", FOLDER, node, "env", "-C", self.folder, *program, *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    def ask(self, node, *arguments, code=0):
        return result_of(self.start(node, *arguments, "--json"), code)

    def tasks(self, *arguments):
        """Four at once, two on each node."""
        started = [self.start(node, *arguments, f"--task={n}/4", "--json") for n, node in enumerate("abab")]
        return list(map(result_of, started))

    def stored(self, name="out"):
        """The files as the server holds them, whatever a node remembers."""
        return snapshot(Path(FOLDER, "brick", self.folder.name, name))

    def local_run(self, folder):
        chunker.run(self.project.config, overrides={"output.path": str(folder)})
        return snapshot(folder)


def result_of(process, code=0):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == code, out + errors
    return json.loads(out)
