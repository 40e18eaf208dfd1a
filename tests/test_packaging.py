"""Installed from a wheel or from git, chunker runs outside its checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, row

pytestmark = pytest.mark.slow


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    return next(folder.glob("qa_chunker-*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs(project, tmp_path, source):
    target = tmp_path / "installed"
    pip("install", source(tmp_path), "--target", target)
    project.configure([row()])
    outside = {"cwd": project.folder, "env": os.environ | {"PYTHONPATH": str(target)}}
    found = subprocess.check_output([sys.executable, "-c", "import chunker; print(chunker.__file__)"], **outside)
    assert found.decode().startswith(str(target))
    subprocess.run([target / "bin" / "chunker", "run", "chunker.yaml"], check=True, **outside)
    assert len(project.windows()) == 10
    review = ["review", "out", project.write("a.json", '{"0": "7"}'), "--to", "page.html"]
    subprocess.run([target / "bin" / "chunker", *review], check=True, **outside)  # its template is no Python file
    assert (target / "chunker" / "py.typed").exists()
