"""Input and output on a real S3 server. These tests run only where AWS_ENDPOINT_URL names one on 127.0.0.1."""

import http.client
import itertools
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import datasets
import pytest

import chunker
from tests.cluster import needs_slurm
from tests.support import (
    FERRY,
    NUMBERS,
    SHORT_BERT,
    SMALL_TOKENIZER,
    Project,
    code_blocks,
    decode_labels,
    jsonl,
    random_rows,
    row,
    serving,
    snapshot,
)

ENDPOINT = os.environ.get("AWS_ENDPOINT_URL", "")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:x and y share"),
    pytest.mark.skipif(not ENDPOINT.startswith("http://127.0.0.1:"), reason="AWS_ENDPOINT_URL names no local S3"),
]
SPLITS = {"x": {}, "y": {"labels": {"seed": 1}}}
OLD, NEW = {"stride": 4}, {"stride": 2}


@pytest.fixture
def project(project):
    return project.configure(name=SHORT_BERT)


@pytest.fixture(scope="module")
def store():
    files = pytest.importorskip("s3fs").S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    bucket = f"chunker-test-{uuid.uuid4().hex[:8]}"
    files.mkdir(bucket)
    yield files, bucket
    files.rm(bucket, recursive=True)


@pytest.fixture
def s3(store, tmp_path, monkeypatch):
    """A prefix of its own, behind a relay that notes each request. `meddle` may answer one in the server's place."""
    files, prefix = store[0], f"{store[1]}/{uuid.uuid4().hex[:8]}"
    state = SimpleNamespace(url=f"s3://{prefix}", requests=[], meddle=lambda method, path: None)
    state.put = lambda name, data: files.pipe_file(f"{prefix}/{name}", data if isinstance(data, bytes) else jsonl(data))
    state.objects = lambda name: {
        key.removeprefix(f"{prefix}/{name}/"): files.cat_file(key) for key in files.find(f"{prefix}/{name}")
    }

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            state.requests.append((self.command, self.path))
            if (answer := state.meddle(self.command, self.path)) == "drop":
                self.close_connection = True
                return
            if answer:
                status, data = 403, f"<Error><Code>{answer}</Code><Message>Access Denied</Message></Error>".encode()
                headers = [("Content-Length", len(data))]
            else:
                server = http.client.HTTPConnection(ENDPOINT.removeprefix("http://"))
                server.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
                reply = server.getresponse()
                status, data = reply.status, reply.read()
                headers = [
                    each for each in reply.getheaders() if each[0] not in ("Transfer-Encoding", "Content-Length")
                ]
                headers.append(("Content-Length", reply.getheader("Content-Length", len(data))))
                server.close()
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with serving(Relay) as address:
        settings = {"AWS_ENDPOINT_URL": address, "CHUNKER_CACHE": tmp_path / "cache", "AWS_MAX_ATTEMPTS": 1}
        for name, value in (settings | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, str(value))
        yield state
    type(files).clear_instance_cache()  # whose clients know this relay


def visible_files(folder):
    return {name: data for name, data in snapshot(folder).items() if data is not False and ".chunker" not in name}


def local_run(project):
    chunker.run(project.config, overrides={"output.path": str(project.output)})
    return visible_files(project.output)


def touched(s3, method, part):
    found = [path for each, path in s3.requests if each == method and part in path.partition("?")[0]]
    return len(found)


@pytest.mark.filterwarnings("ignore:passed over 1 file")
def test_input_as_a_file_a_folder_or_a_glob(project, s3):
    expected = project.chunk([row(NUMBERS, ("10", 18), id="a")])
    for name in ("in/a.jsonl", "in/.hidden.jsonl", "in/_tmp/a.jsonl", "in2/a.jsonl"):
        s3.put(name, (project.folder / "in.jsonl").read_bytes())
    for path in ("in/a.jsonl", "in", "in/", "i?/*.jsonl", "**/in/a.jsonl"):
        assert project.chunk(input={"path": f"{s3.url}/{path}"}) == expected
    with pytest.raises(chunker.ConfigError, match="nothing matches s3://"):
        project.run(input={"path": f"{s3.url}/i"})


def read_from(project, s3, path):
    """The ids in their order and the number of warnings, from the project's folder and from a copy of it on S3."""
    for name, data in snapshot(project.folder / "data").items():
        if data is not False:
            s3.put(f"data/{name}", data)
    results = []
    for place in (path, f"{s3.url}/{path}"):
        summary = project.configure(input={"path": place}).invoke_json("run", project.config)
        results.append(([window["example_id"] for window in project.windows()], len(summary["warnings"])))
    return results


@pytest.mark.parametrize(
    ("names", "path", "read", "warnings"),
    [
        (["a[1].jsonl", "a1.jsonl"], "data/a[1].jsonl", ["a[1].jsonl"], 0),
        (["a1.jsonl", "a2.jsonl"], "data/a[1].jsonl", ["a1.jsonl"], 0),
        (["a-b.jsonl", "a/b.jsonl"], "data", ["a/b.jsonl", "a-b.jsonl"], 0),
        (["README.md", "a/b.jsonl", "c.jsonl"], "data/**", ["a/b.jsonl", "c.jsonl"], 1),
        (["_a.jsonl", ".b/c.jsonl", "d/e.jsonl"], "data/**/*.jsonl", ["_a.jsonl", "d/e.jsonl"], 0),
    ],
)
def test_the_same_files_are_read_as_from_disk(project, s3, names, path, read, warnings):
    for name in names:
        project.write(f"data/{name}", [row("a", id=name)])
    assert read_from(project, s3, path) == [(read, warnings)] * 2


def test_documents_come_in_the_same_order_as_from_disk(project, s3):
    project.write("in.jsonl", [{"question": "Which?"}])
    for name in ("a-b.txt", "a/b.txt"):
        s3.put(f"data/{name}", project.write(f"data/{name}", name).read_bytes())
    for path in ("data", f"{s3.url}/data"):
        windows = project.chunk(input={"documents": {"path": path, "pairing": "all"}})
        assert [window["document_id"] for window in windows] == ["a/b", "a-b"]


def test_a_data_set_that_was_saved_again_with_fewer_shards(project, s3):
    for ids, shards in ((["old", "older", "oldest"], 3), (["new"], 1)):
        rows = datasets.Dataset.from_list([row("a", id=id) for id in ids])
        rows.save_to_disk(project.folder / "data", num_shards=shards)
    assert len(list(project.folder.glob("data/*.arrow"))) == 4
    assert read_from(project, s3, "data") == [(["new"], 0)] * 2


def test_every_format_and_documents(project, s3):
    import pandas as pd

    frame = pd.DataFrame([{"question": "Who?", "document_id": "b/c"}])
    frame.to_parquet(project.folder / "q.parquet")
    frame.to_feather(project.folder / "q.arrow")
    frame.to_csv(project.folder / "q.csv.gz", index=False)
    frame.to_json(project.folder / "q.json", orient="records")
    for path in project.folder.glob("q.*"):
        s3.put(f"asked/{path.name}", path.read_bytes())
    s3.put("corpus/b/c.txt", FERRY.encode())
    project.config.unlink()
    project.invoke("init", f"{s3.url}/asked", "--documents", f"{s3.url}/corpus")
    assert chunker.run(project.config)["samples"] == 4


def test_input_is_downloaded_only_if_it_changed_and_must_then_hold_still(project, s3):
    s3.put("in/a.jsonl", [row("a")])
    project.run(input={"path": f"{s3.url}/in"})
    s3.requests.clear()
    assert (project.run()["built_units"], touched(s3, "GET", "a.jsonl")) == (0, 0)
    s3.put("in/a.jsonl", [row("b")])
    assert project.run()["built_units"] == 1

    s3.put("in/a.jsonl", [row("c")])
    s3.meddle = lambda method, path: s3.put("in/a.jsonl", [row("d")]) and None if path.endswith("a.jsonl") else None
    with pytest.raises(chunker.DataError, match=r"a\.jsonl changed during the run"):
        project.run()


def test_an_output_has_the_files_of_a_local_run_and_only_new_shards_are_uploaded(either, s3, monkeypatch):
    either.write("data/a.jsonl", [row(NUMBERS, ("10", 18))])
    url = f"{s3.url}/out"
    assert either.run(input={"path": "data"}, output={"path": url})["output"] == url
    assert s3.objects("out") == local_run(either)

    monkeypatch.setenv("CHUNKER_CACHE", str(either.folder / "another machine"))
    s3.requests.clear()
    assert (either.run()["built_units"], either.invoke_json("status", either.config)["current"]) == (0, True)
    assert (touched(s3, "PUT", ""), touched(s3, "GET", ".arrow")) == (0, 0)
    either.write("data/b.jsonl", [row("a")])
    either.run()
    assert touched(s3, "PUT", ".arrow") == 2
    either.run(labels={"misaligned": "reject"})
    assert s3.objects("out") == local_run(either)


def test_reading_through_the_cache(project, s3):
    output = {"path": f"{s3.url}/out", "layout": "compact"}
    url = project.run([row(NUMBERS, ("10", 18))], output=output, splits=SPLITS)["output"]
    code = f"import chunker; print(len(chunker.open({url!r}, split='y')))"
    s3.requests.clear()
    ranks = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)]
    assert [rank.communicate()[0] for rank in ranks] == [b"10\n"] * 3
    assert touched(s3, "GET", "/x/samples") == 0
    assert touched(s3, "GET", "/y/samples") == 1

    for cached in (project.folder.parent / "cache/outputs").rglob("*.arrow"):
        cached.write_bytes(bytes(cached.stat().st_size))
    assert decode_labels(pickle.loads(pickle.dumps(chunker.open(url, split="y"))))[0].text == "10"
    assert list(chunker.load(url)) == ["x", "y"]
    assert project.invoke_json("stats", f"{url}/x")["output"] == f"{url}/x"
    assert "⟦10⟧" in project.invoke("show", url).stdout

    assert project.invoke_json("verify", url)["ok"]
    name, data = next(each for each in s3.objects("out").items() if each[0].endswith(".arrow"))
    s3.put(f"out/{name}", bytes(len(data)))
    assert "wrong checksum" in project.invoke_json("verify", url, code=1)["error"]
    chunker.run(project.config, force=True)
    assert project.invoke_json("verify", url)["ok"]


def lengths(url):
    loaded = chunker.load(url)
    return {len(each) for each in loaded.values()} if isinstance(loaded, dict) else {len(loaded)}


def refusing_writes(pattern, after):
    """A `meddle` that lets so many of the writes whose path matches through, and refuses the rest of them."""
    writes = itertools.count()

    def meddle(method, path):
        if method in ("PUT", "DELETE") and re.search(pattern, path) and next(writes) >= after:
            return "AccessDenied"
        return None

    return meddle


@pytest.mark.parametrize(
    ("splits", "pattern"),
    [({}, ".*"), ({"splits": SPLITS}, "state.json|dataset_dict.json|out/manifest.json")],
    ids=["any write", "between splits"],
)
@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_after_a_failed_write_readers_get_the_old_output_or_the_new(project, s3, splits, pattern):
    """Two strides take turns, so that each step's new output is the next one's old."""
    project.configure([row(), row(" ")], input={"on_bad_row": "skip"}, output={"path": f"{s3.url}/out"}, **splits)
    project.configure(tokenizer={"name": SMALL_TOKENIZER})
    lengths_by_stride = {2: {8}, 4: {10}}
    clean = {stride: local_run(project.configure(windows={"stride": stride})) for stride in (2, 4)}
    url = project.run()["output"]
    seen = []
    for step, (old, new) in enumerate(itertools.cycle([(4, 2), (2, 4)])):
        s3.meddle = refusing_writes(pattern, after=step)
        try:
            project.run(windows={"stride": new})
            break
        except chunker.ChunkerError:
            s3.meddle = lambda *_: None
        seen.append([lengths_by_stride[old], lengths_by_stride[new]].index(lengths(url)))
        project.run()
        assert s3.objects("out") == clean[new], step
    assert seen == sorted(seen)
    assert set(seen) == {0, 1}


@pytest.mark.parametrize("part", ["data-", "out/state.json"])
def test_a_kill_during_the_upload(project, s3, part):
    url = project.run([row()], output={"path": f"{s3.url}/out"})["output"]
    process = project.configure(windows=NEW).start("run", project.config)
    s3.meddle = lambda method, path: method == "PUT" and part in path and (process.kill() or "drop")
    process.communicate()
    s3.meddle = lambda *_: None
    assert (process.returncode, lengths(url)) == (-signal.SIGKILL, {10})
    project.run()
    assert s3.objects("out") == local_run(project)


def test_the_server_goes_away_and_comes_back(project, s3):
    url = project.run([row()], output={"path": f"{s3.url}/out"})["output"]
    s3.requests.clear()
    s3.meddle = lambda *_: touched(s3, "PUT", "") > 1 and "drop"
    error = project.configure(windows=NEW).invoke_json("run", project.config, code=1)["error"]
    assert error.startswith(f"cannot write {url}")
    assert "the same command then resumes" in error
    s3.meddle = lambda *_: None
    assert lengths(url) == {10}
    assert (project.run()["built_units"], lengths(url)) == (0, {8})


@pytest.fixture
def machines(s3, tmp_path):
    """Two that publish different outputs to one URL."""
    settings = {"output": {"path": f"{s3.url}/out"}, "run": {"work_dir": "work"}, "splits": SPLITS}
    return [
        Project(tmp_path / name).configure([row()], SMALL_TOKENIZER, windows=windows, **settings)
        for name, windows in (("first", OLD), ("second", NEW))
    ]


@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_a_second_machine_exits_3_while_the_first_is_publishing(machines, s3):
    first, second = machines
    reached = threading.Event()
    released = threading.Event()

    def hold(method, path):
        if method == "PUT" and path.endswith("y/manifest.json"):
            reached.set()
            released.wait(60)

    s3.meddle = hold
    process = first.start("run", first.config)
    try:
        assert reached.wait(60)
        assert "another machine is publishing" in second.invoke("run", second.config, code=3).stderr
    finally:
        released.set()
        printed = process.communicate()
    assert process.returncode == 0, printed
    assert s3.objects("out") == local_run(first)


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_machine_that_gives_no_sign_is_taken_over_from_and_then_writes_no_more(machines, s3, stop):
    first, second = machines
    process, stopped = first.start("run", first.config, env=os.environ | {"CHUNKER_PATIENCE": "4"}), threading.Event()

    def meddle(method, path):
        if method == "PUT" and path.endswith("x/manifest.json") and not stopped.is_set():
            process.send_signal(stop)
            stopped.set()

    s3.meddle = meddle
    try:
        assert stopped.wait(60)
        second.run()
    finally:
        process.send_signal(signal.SIGCONT)
        process.communicate()
    assert process.returncode != 0
    assert s3.objects("out") == local_run(second)


@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_two_publishers_at_once_always_leave_one_whole_output(machines, s3, request):
    """Both are let go at the same moment, just before their first write."""
    for number in range(request.config.getoption("--rounds")):
        together = threading.Barrier(2)
        arrivals = itertools.count()

        def meddle(method, _, together=together, arrivals=arrivals):
            if method == "PUT" and next(arrivals) < 2:
                together.wait(60)

        s3.meddle = meddle
        for at, each in enumerate(machines):
            each.configure([row(f"{NUMBERS} {number} {at}")])
        processes = [each.start("run", each.config) for each in machines]
        printed = [process.communicate() for process in processes]
        codes = [process.returncode for process in processes]
        assert sorted(codes) in ([0, 0], [0, 3]), printed
        assert s3.objects("out") in [local_run(each) for each, code in zip(machines, codes, strict=True) if not code]


def test_others_objects_are_refused_and_a_dropped_split_is_deleted(project, s3):
    project.run([row()], output={"path": f"{s3.url}/out"}, splits=SPLITS)
    del project.settings["splits"]["y"]
    project.run()
    assert s3.objects("out") == local_run(project)
    for name in ("notes.txt", "state.json"):
        s3.put(f"{name}-beside/{name}", b"{}")
        with pytest.raises(chunker.ConfigError, match=f"not part of this output: {name}"):
            project.run(output={"path": f"{s3.url}/{name}-beside"})


@pytest.mark.parametrize(
    ("bucket", "env", "message"),
    [(None, {"AWS_SECRET_ACCESS_KEY": "s3cr3t"}, "Check the credentials"), ("s3://no-such-bucket", {}, "bucket")],
)
def test_a_wrong_key_or_bucket(project, s3, bucket, env, message):
    project.configure([row()], output={"path": f"{bucket or s3.url}/out"})
    errors = project.cli("run", project.config, env=env, code=1).stderr
    assert message in errors
    assert "s3cr3t" not in errors
    assert "tokenizing" not in errors


def test_a_full_cache(project, s3):
    import resource

    url = project.run(random_rows(20, 2000), output={"path": f"{s3.url}/out"})["output"]
    done = project.cli(
        "stats", url, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
    )
    assert "has no room for a download" in done.stderr
    assert project.invoke_json("stats", url)["samples"] == 20


def test_tasks_need_a_shared_folder(project, s3):
    for name in "ab":
        s3.put(f"in/{name}.jsonl", [row(name)])
    project.configure(input={"path": f"{s3.url}/in"}, output={"path": f"{s3.url}/out"})
    for arguments in (["run", "--task=0/2"], ["submit"]):
        assert "run.work_dir" in project.invoke(*arguments, project.config, code=2).stderr
    project.configure(run={"work_dir": "work"})
    assert [project.invoke_json("run", project.config, f"--task={n}/2")["complete"] for n in (0, 1)] == [False, True]
    assert s3.objects("out") == local_run(project)


@needs_slurm
def test_slurm_from_and_to_the_store(project, s3):
    s3.put("in/a.jsonl", [row()])
    project.configure(input={"path": f"{s3.url}/in"}, output={"path": f"{s3.url}/out"}, run={"work_dir": "work"})
    assert project.invoke_json("submit", project.config, "--wait")["complete"]
    assert s3.objects("out") == local_run(project)


def test_the_manuals_config(project, s3):
    s3.put("qa/train-1.jsonl", [row()])
    project.write("chunker.yaml", code_blocks("docs/urls.md", "yaml")[0].replace("s3://my-bucket", s3.url))
    assert project.invoke_json("run", project.config)["windows"] == 1


@pytest.fixture
def stalled(project, s3):
    """A run whose server stops answering at the first upload."""
    reached, released = threading.Event(), threading.Event()
    s3.meddle = lambda method, _: method == "PUT" and (reached.set() or released.wait(120)) and "drop"
    project.configure([row()], output={"path": f"{s3.url}/out"})

    def start(**env):
        process = project.start("run", project.config, env=os.environ | env)
        assert reached.wait(60)
        return process

    yield start
    released.set()


def test_a_server_that_stops_answering_is_given_up_on(stalled):
    process = stalled(CHUNKER_PATIENCE="5", AWS_MAX_ATTEMPTS="5")
    assert "no answer for 5 s" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_does_not_wait_for_such_a_server(stalled, number):
    process = stalled(CHUNKER_PATIENCE="600", AWS_MAX_ATTEMPTS="5")
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == 128 + number


def test_large_inputs_are_not_held_in_memory(project, s3):
    """Blank lines make the file large, and leave nothing else to do."""
    s3.put("in/a.jsonl", jsonl([row()]) + (b" " * (1 << 20) + b"\n") * 350)
    process = project.configure(input={"path": f"{s3.url}/in"}).start(
        "run", project.config, env=os.environ | {"AWS_ENDPOINT_URL": ENDPOINT}
    )
    peak = 0
    while process.poll() is None:
        with suppress(OSError, TypeError):  # it has just ended
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        time.sleep(0.05)
    assert process.returncode == 0, process.communicate()
    assert 0 < peak < 400_000


def test_those_who_may_not_list_read_outputs_and_single_objects(project, s3):
    s3.put("in/a.jsonl", [row()])
    url = project.run([row()], output={"path": f"{s3.url}/out"})["output"]
    s3.meddle = lambda _, path: ("list-type" in path or ".chunker.work" in path) and "AccessDenied"
    assert len(chunker.open(url)) == 10
    assert project.run(input={"path": f"{s3.url}/in/a.jsonl"}, output={"path": "out"})["rows"] == 1
    with pytest.raises(chunker.ChunkerError, match=r"cannot list .*Check the credentials"):
        project.run(input={"path": f"{s3.url}/in"})


def test_anonymous_access_as_the_manual_has_it(project, s3):
    """The server here wants a key, so its refusal shows that none was sent."""
    s3.put("in/a.jsonl", [row()])
    project.configure(input={"path": f"{s3.url}/in"})
    assert "PermissionError" in project.cli("run", project.config, env={"FSSPEC_S3_ANON": "true"}, code=1).stderr
