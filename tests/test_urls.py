"""`https://` and `hf://`, on small servers of our own, and what holds for every URL."""

import json
import os
import ssl
import subprocess
import sys
from functools import partial
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest

import chunker
from tests.support import jsonl, row, serving, snapshot

SIGNED = "?signature=s3cr3t%2Fs3cr3t"


@pytest.fixture
def web(project, tmp_path, monkeypatch):
    """Serves the project's folder over TLS. Gives its address, and the paths that were downloaded."""
    pytest.importorskip("aiohttp")
    key, downloads = tmp_path / "key.pem", []
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {key}.crt -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{key}.crt", key)

    class Files(SimpleHTTPRequestHandler):
        def __init__(self, connection, *others):
            with tls.wrap_socket(connection, server_side=True) as secure:
                super().__init__(secure, *others, directory=project.folder)

        def send_head(self):
            if self.path.startswith("/moved/"):
                self.send_response(302)
                self.send_header("Location", self.path.removeprefix("/moved"))
                self.send_header("Content-Length", 0)
                return self.end_headers()
            # A signed URL is good for GET alone.
            if "private" in self.path and (self.command != "GET" or not self.path.endswith(SIGNED)):
                return self.send_error(403)
            downloads.extend([self.path] * (self.command == "GET"))
            return super().send_head()

        def log_message(self, *_):
            pass

    for name, value in {"SSL_CERT_FILE": f"{key}.crt", "no_proxy": "127.0.0.1", "CHUNKER_CACHE": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    with serving(Files) as address:
        yield address.replace("http", "https"), downloads


def test_files_folders_and_redirects_on_the_web(project, web):
    address, downloads = web
    project.write("data/a b.jsonl", [row("a")])
    project.write("data/deep/b.jsonl", [row("b")])
    for path, rows in (("data/", 2), ("data/*.jsonl", 1), ("moved/data/deep/b.jsonl", 1)):
        assert project.configure(input={"path": f"{address}/{path}"}).ask("run", project.config)["rows"] == rows
    downloads.clear()
    assert (project.ask("run", project.config)["built_units"], downloads) == (0, [])
    error = project.configure(input={"path": f"{address}/none.jsonl"}).ask("run", project.config, code=1)["error"]
    assert "HTTP 404" in error


def test_an_output_on_the_web_can_be_read_but_not_written(project, web):
    project.run([row()])
    assert project.ask("stats", f"{web[0]}/out")["windows"] == 10
    assert "can only be read" in project.cli("run", project.config, "--set", f"output.path={web[0]}/o", code=2).stderr


def test_a_signed_query_stays_secret(project, web):
    project.write("private.jsonl", [row(), row(" ")])
    url = f"{web[0].replace('://', '://me:s3cr3t@')}/private.jsonl{SIGNED}"
    project.configure(input={"path": url}, slurm={"tasks": 1})
    said = [
        project.cli("run", project.config, code=1),
        project.cli("run", project.config, "--set", f"input.path={url}x", code=1),
        project.configure(input={"on_bad_row": "skip"}).cli("submit", project.config, "--dry-run"),
    ]
    assert ("private.jsonl, line 2" in said[0].stderr, "HTTP 403" in said[1].stderr) == (True, True)
    env = os.environ | {"SLURM_ARRAY_TASK_ID": "0", "CHUNKER_URL_0": url}
    said.append(subprocess.run(["sh"], input=said[2].stdout, env=env, check=True, capture_output=True, text=True))
    assert "s3cr3t" not in "".join(done.stdout + done.stderr for done in said)
    assert not any(b"s3cr3t" in data for data in snapshot(project.output).values() if data)
    assert len(project.windows()) == 10


class DatasetHub(BaseHTTPRequestHandler):
    """What `HfFileSystem` asks of the Hub: a tree comes one entry a page, and a download is redirected."""

    def __init__(self, files, downloads, *others):
        self.files, self.downloads = files, downloads
        super().__init__(*others)

    def entry(self, path):
        data = self.files.get(path)
        kind = "directory" if data is None else "file"
        return {"type": kind, "path": path, "size": len(data or ""), "oid": sha1(data or b"").hexdigest()}

    def reply(self, status, body=b"", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    def do_GET(self):
        url, here = urlsplit(self.path), f"http://{self.headers['Host']}"
        path, query = unquote(url.path), parse_qs(url.query)
        if path.startswith("/blobs/"):
            self.downloads.append(path)
            return self.reply(200, self.files[path.removeprefix("/blobs/")])
        if "/team/qa" not in path:
            return self.reply(401, X_Error_Code="RepoNotFound")
        if "/resolve/main/" in path:
            return self.reply(302, Location=f"{here}/blobs/{path.partition('/resolve/main/')[2]}")
        if "/tree/" not in path:
            return self.reply(
                200, {"id": "team/qa", "sha": "c" * 40, "tags": [], "private": False, "downloads": 0, "likes": 0}
            )
        folder = path.partition("/tree/main")[2].strip("/")
        paths = sorted({*self.files, *(name.rpartition("/")[0] for name in self.files)} - {""})
        deep = query.get("recursive", [""])[0].lower() == "true"
        inside = [
            p for p in paths if (p.startswith(f"{folder}/") or not folder if deep else p.rpartition("/")[0] == folder)
        ]
        if not inside:
            return self.reply(404, X_Error_Code="EntryNotFound")
        page = int(query.get("page", [0])[0])
        more = (
            {"Link": f'<{here}{url.path}?recursive={deep}&page={page + 1}>; rel="next"'} if inside[page + 1 :] else {}
        )
        return self.reply(200, [self.entry(inside[page])], **more)

    def do_POST(self):
        asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.reply(200, [self.entry(name) for name in self.files if name in asked])

    def log_message(self, *_):
        pass


def test_a_data_set_on_the_hub(project):
    files, downloads = {f"data/train-{n}.jsonl": jsonl([row(n)]) for n in "abc"} | {"README.md": b"#"}, []
    with serving(partial(DatasetHub, files, downloads)) as address:
        env = {"HF_ENDPOINT": address, "HF_HOME": str(project.folder / "home"), "no_proxy": "127.0.0.1"}

        def run(path, code=0):
            project.configure(input={"path": f"hf://datasets/{path}"})
            return json.loads(project.cli("run", project.config, "--json", env=env, code=code).stdout)

        assert [run(path)["rows"] for path in ("team/qa", "team/qa/data/*.jsonl", "team/qa/data/train-b.jsonl")] == [
            3,
            3,
            1,
        ]
        downloads.clear()
        assert (run("team/qa/data/train-b.jsonl")["built_units"], downloads) == (0, [])
        files["data/train-b.jsonl"] = jsonl([row("z")])
        assert run("team/qa/data/train-b.jsonl")["built_units"] == 1
        assert "repository not found" in run("team/other", code=1)["error"]


def test_a_url_is_never_taken_for_a_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CHUNKER_CACHE", str(tmp_path / "cache"))
    project.configure([row()], input={"path": (project.folder / "in.jsonl").as_uri()})
    assert len(chunker.load(project.run(output={"path": "memory://bucket/out"})["output"])) == 10
    fsspec.filesystem("memory").rm("/bucket", recursive=True)
    assert list(chunker.run(project.config, overrides={"splits.a": {}})["splits"]) == ["a"]
    assert len(chunker.load(f"file://{project.run(output={'path': project.output.as_uri()})['output']}")) == 10
    with pytest.raises(chunker.ConfigError, match="no URL that fsspec knows"):
        project.run(output={"path": "nothing://bucket/out"})
    assert sorted(os.listdir(project.folder)) == ["chunker.yaml", "in.jsonl", "out"]


def test_a_missing_client_is_named(project):
    code = "import sys; sys.modules['s3fs'] = None; from chunker.__main__ import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "stats", "s3://a/b"], capture_output=True, text=True, env={"HOME": project.folder}
    )
    assert (done.returncode, "pip install s3fs" in done.stderr) == (2, True)
