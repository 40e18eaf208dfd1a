"""`https://` and `hf://`, on small servers of our own, and what holds for every URL."""

import gzip
import json
import os
import ssl
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from email.utils import formatdate
from functools import partial, reduce
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import chunker
from chunker.files.urls import cache_folder, public_url
from tests.support import SHORT_BERT, jsonl, row, serving, snapshot

pytestmark = pytest.mark.slow

SIGNED = "?signature=s3cr3t%2Fs3cr3t"


@pytest.fixture
def project(project):
    return project.configure(name=SHORT_BERT)


@pytest.fixture
def web(project, tmp_path, monkeypatch):
    """Serves the project's folder over TLS. Gives its address, and the paths that were downloaded.

    Only a new process trusts its certificate, since aiohttp loads the trusted ones when it is imported.
    """
    pytest.importorskip("aiohttp")
    key, downloads = tmp_path / "key.pem", []
    request = f"openssl req -x509 -newkey ed25519 -nodes -keyout {key} -out {key}.crt -subj /CN=127.0.0.1"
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
    error = project.configure(input={"path": f"{address}/data"}).ask("run", project.config, code=2)["error"]
    assert f"{address}/data does not tell its format. If it is a folder, end its URL in a slash" in error


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("data/", ["a.jsonl", "b c.jsonl", "httpd.jsonl"]),
        ("data/b *.jsonl", ["b c.jsonl"]),
        ("data/h*", ["httpd.jsonl"]),
    ],
)
def test_links_as_web_servers_write_them(project, web, path, read):
    for name in ("a.jsonl", "b c.jsonl", "httpd.jsonl"):
        project.write(f"data/{name}", [row("a", id=name)])
    links = ["../", "?C=N;O=D", "./a.jsonl", "b%20c.jsonl", "httpd.jsonl", "/data/httpd.jsonl"]
    project.write("data/index.html", "".join(f'<a href="{link}">a file</a>' for link in links))
    project.configure(input={"path": f"{web[0]}/{path}"}).cli("run", project.config)
    assert [window["example_id"] for window in project.windows()] == read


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
    assert "private.jsonl, line 2" in said[0].stderr
    assert "HTTP 403" in said[1].stderr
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
    assert done.returncode == 2
    assert "pip install s3fs" in done.stderr


@contextmanager
def odd_server(project, reply):
    """`reply` turns a request's path and method, and that file's bytes or None, into a status, headers and a body."""
    pytest.importorskip("aiohttp")

    class Odd(BaseHTTPRequestHandler):
        def do_GET(self):
            file = project.folder / urlsplit(self.path).path[1:]
            status, headers, body = reply(self.path, self.command, file.read_bytes() if file.is_file() else None)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with pytest.MonkeyPatch.context() as patch, serving(Odd) as address:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("CHUNKER_CACHE", str(project.folder / "cache"))
        yield address


OLD_DATE = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def test_urls_that_differ_only_in_their_query_are_two_files(project):
    with odd_server(project, lambda path, *_: (200, OLD_DATE, jsonl([row(path[12])]))) as address:
        first, second = (f"{address}/export?gid={gid}&key=s3cr3t" for gid in (0, 1))
        project.configure(input={"path": [first, second, first], "format": "jsonl"})
        done = project.invoke("run", project.config, "--json")
        assert (json.loads(done.stdout)["rows"], json.loads(done.stdout)["documents"]) == (2, 2)
        assert not any(b"s3cr3t" in data for data in (done.stderr.encode(), *snapshot(project.output).values()) if data)
        before = project.chunk(input={"path": first})
        assert project.chunk(input={"path": second}) != before
        project.configure(input={"path": f"{second}&X-Amz-Signature=new"})
        assert project.invoke_json("status", project.config)["current"]


@pytest.mark.parametrize("key", ["policy", "st", "expires"])
def test_a_key_of_a_signature_names_the_file_in_a_url_that_is_not_signed(project, key):
    with odd_server(project, lambda path, *_: (200, OLD_DATE, jsonl([row(path.partition("&")[0][-1])]))) as address:
        urls = [f"{address}/a.jsonl?{key}={value}" for value in (1, 2)]
        assert project.run(input={"path": urls})["rows"] == 2
        assert project.run(input={"path": [f"{url}&sig=s3cr3t" for url in urls]})["rows"] == 1


def test_a_container_before_the_host_is_no_secret_but_part_of_the_name():
    raw, gold = (f"abfs://{container}@account/qa/a.jsonl" for container in ("raw", "gold"))
    assert [public_url(f"{url}?sig=s3cr3t") for url in (raw, gold)] == [raw, gold]
    assert public_url("abfs://me:s3cr3t@account/a?.jsonl") == "abfs://account/a?.jsonl"
    for urls in ((raw, gold), ("sftp://ann@host/qa", "sftp://bo@host/qa")):
        assert len({cache_folder("outputs", url) for url in urls}) == 2


def test_two_containers_of_one_account_are_two_files(project):
    class Account(MemoryFileSystem):
        protocol = "oci"

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + path.removeprefix("oci://").strip("/")

    fsspec.register_implementation("oci", Account, clobber=True)
    urls = [f"oci://{container}@account/a.jsonl" for container in ("raw", "gold")]
    for url in urls:
        Account().pipe_file(url, jsonl([row(url)]))
    assert project.run(input={"path": urls})["documents"] == 2


@pytest.mark.parametrize("busy", [["HEAD", "GET"], ["GET"]])
def test_a_server_that_is_busy_once(project, busy):
    left = list(busy)

    def reply(_, method, data):
        return (left.remove(method) or 503, {}, b"") if method in left else (200, OLD_DATE, data)

    with odd_server(project, reply) as address:
        assert project.run([row()], input={"path": f"{address}/in.jsonl"})["rows"] == 1
    assert not left


def test_a_server_whose_files_were_always_modified_just_now(project):
    def reply(_, method, data):
        time.sleep(1.1 * (method == "GET"))
        return 200, {"Last-Modified": formatdate(usegmt=True)}, data

    with odd_server(project, reply) as address:
        project.run([row("a")], input={"path": f"{address}/in.jsonl"})
        first = snapshot(project.output)
        assert project.run()["built_units"] == 0
        assert snapshot(project.output) == first
        assert project.run([row("b")])["built_units"] == 1


@pytest.mark.parametrize(("name", "packings"), [("a.jsonl", 1), ("a.jsonl.gz", 1), ("a.jsonl.gz", 2)])
@pytest.mark.parametrize("methods", [("GET", "HEAD"), ("GET",)])
def test_a_server_that_sends_gzip_as_an_encoding(project, name, packings, methods):
    body = reduce(lambda data, _: gzip.compress(data), range(packings), jsonl([row()]))

    def reply(_, method, data):
        return 200, OLD_DATE | ({"Content-Encoding": "gzip"} if method in methods else {}), body

    with odd_server(project, reply) as address:
        assert project.run(input={"path": f"{address}/{name}"})["windows"] == 10
        assert "HEAD" not in methods or project.invoke_json("status", project.config)["current"]


@pytest.mark.parametrize("splits", [{}, {"splits": {"x": {}}}])
def test_an_output_behind_a_server_that_refuses_missing_files(project, splits):
    project.run([row()], **splits)
    with odd_server(project, lambda _, method, data: (200, {}, data) if data else (403, {}, b"")) as address:
        assert len(chunker.open(f"{address}/out")) == 10
        with pytest.raises(chunker.ChunkerError, match=r"HTTP 403\. Check the credentials"):
            chunker.open(f"{address}/none")


@pytest.mark.parametrize("name", ["*.arrow", "samples/*.arrow", "tokenizer/tokenizer.json"])
def test_a_damaged_file_in_the_work_folder_is_built_again(either, name):
    url, store = f"memory://{uuid.uuid4().hex}/out", fsspec.filesystem("memory")
    either.run([row()], output={"path": url}, run={"work_dir": "work"})
    sound = store.cat(url, recursive=True, on_error="omit")
    (path,) = either.folder.glob(f"work/*/{name}")
    path.write_bytes(path.read_bytes()[::-1])
    store.rm(url, recursive=True)
    assert either.run()["built_units"] == name.endswith("arrow")
    assert store.cat(url, recursive=True, on_error="omit") == sound
