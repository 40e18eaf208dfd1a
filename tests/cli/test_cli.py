"""What cron, Make and people see of the command."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

import chunker
from chunker.cli.terminal import progress_line
from tests.support import COMMAND, NUMBERS, SAMPLE_DATA, row

STEPS = {
    "Cut documents into windows": ["init", "check", "run", "submit", "status", "learn"],
    "Look at the windows": ["stats", "show", "verify"],
    "Get answers from a model": ["ask", "predict", "export", "merge"],
    "Check the answers": ["review", "score"],
}
COMMANDS = [name for names in STEPS.values() for name in names]
HOSTILE = "[bold red]x[/] \x1b[31my\x1b]0;z\x07 :smile: \u202e"


def on_a_terminal(project, *arguments, **env):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    with subprocess.Popen([*COMMAND, *arguments], cwd=project.folder, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(ours, 1 << 16):
                seen += chunk
    os.close(ours)
    return seen.decode()


def test_the_summary_goes_to_stdout_and_messages_to_stderr(project):
    rows = [row(NUMBERS, ("10", 19)), row(NUMBERS, ("6 7 8 9 10 11", 10)), row(" ")]
    done = project.configure(rows, input={"on_bad_row": "skip"}).cli("run", project.config)
    for part in (
        "3 read, 2 chunked, 1 rejected",
        "windows    20",
        "1 repaired",
        "1 answer in no window",
        "kB in 1 shard",
    ):
        assert part in done.stdout
    assert "piece by piece" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_quiet_prints_only_warnings_and_failures(project):
    project.configure([row(id="a"), row(id="a")])
    for arguments in (["run", project.config], ["status", project.config], ["verify", "out"]):
        done = project.invoke(*arguments, "--quiet")
        printed = [line[:21] for line in (done.stdout + done.stderr).splitlines()]
        assert printed == ["warning: repeated ids"] * (arguments[0] == "run")
    assert "is blank" in project.configure([row(" ")]).invoke("run", project.config, "--quiet", code=1).stderr


def test_json_is_one_object_also_on_failure(project):
    result = project.configure([row(id="a"), row(id="a")]).invoke_json("run", project.config)
    assert (result["windows"], len(result["warnings"])) == (20, 1)
    assert project.invoke_json("run", "nowhere.yaml", code=2)["exit_code"] == 2


@pytest.mark.parametrize(
    "options", [["--task", "2/2"], ["--task", "x"], ["--workers", "0"], ["--set", "x"], ["--nope"]]
)
def test_bad_usage_exits_2(project, options):
    assert options[0] in project.configure([row()]).invoke("run", project.config, *options, code=2).stderr


def test_a_terminal_gets_a_progress_bar_and_colour_unless_it_declines(project):
    project.configure([row(NUMBERS, ("10", 18))])
    plain = re.sub(r"\x1b\[[\d;?]*\w", "", on_a_terminal(project, "run", project.config))
    assert re.search(r"chunking ━+ .*(\d|-):(\d\d|--):(\d\d|--)", plain)
    colour = re.compile(r"\x1b\[(\d+;)*[34]\d(;\d+)*m")
    assert colour.search(on_a_terminal(project, "show", "out"))
    assert not colour.search(on_a_terminal(project, "show", "out", NO_COLOR="1"))


def test_an_error_on_a_terminal_breaks_between_words(project):
    project.run([row()])
    lines = on_a_terminal(project, "show", "out", "no such sample", COLUMNS="40").splitlines()
    assert max(map(len, lines)) <= 40
    assert "--index" in lines[-1]


def test_a_closed_pipe_is_no_error_message(project):
    project.run([row("word " * 20_000)])
    process = project.start("show", "out", "--all")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(project, command):
    text = project.invoke(command, "--help").stdout
    assert f"Example: chunker {command}" in text
    assert "bool" not in text


def test_help_lists_the_commands_by_step_with_a_whole_line_each(project):
    sections = dict(re.findall(r"^(\w.*):\n((?:  \S.*\n)+)", project.invoke("--help").stdout, re.MULTILINE))
    assert {step: [line.split()[0] for line in sections[step].splitlines()] for step in STEPS} == STEPS
    assert not any("..." in sections[step] for step in STEPS)


def test_version_and_completion(project):
    assert project.cli("--version").stdout == f"chunker {chunker.__version__}\n"
    env = {"_CHUNKER_COMPLETE": "complete_bash", "COMP_WORDS": "chunker st", "COMP_CWORD": "1"}
    assert project.cli(env=env).stdout.split() == ["status", "stats"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import chunker; [getattr(chunker, name) for name in chunker.__all__]"],
        ["-m", "chunker", "--help"],
        ["-m", "chunker", "run", "chunker.yaml", "--workers=1"],
    ],
)
def test_heavy_libraries_stay_unloaded(project, arguments):
    project.configure(
        input={"path": [str(SAMPLE_DATA / "train.jsonl"), str(SAMPLE_DATA / "*.parquet")], "keep": ["title"]},
        windows={"max_length": 128},
    )
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], cwd=project.folder, capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "chunker.errors" in loaded
    assert not loaded & {"datasets", "pandas", "transformers", "torch", "fsspec"}


def test_a_config_on_standard_input(project):
    project.configure([row()])
    assert json.loads(project.cli("run", "-", "--json", input=project.config.read_text()).stdout)["windows"] == 10


def test_data_in_place_of_a_config_points_to_init(project):
    assert "`chunker init in.jsonl`" in project.configure([row()]).invoke("run", "in.jsonl", code=2).stderr


def test_closed_or_full_streams(project):
    run = shlex.join([*COMMAND, "run", str(project.configure([row()]).config)])
    assert subprocess.run(f"{run} 2>&- >&-", shell=True).returncode == 0
    done = subprocess.run(f"{run} --json -q >/dev/full", shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: the result cannot be written: No space left on device.\n")


def test_a_rate_below_one_a_second():
    assert progress_line(3, 12, "window", 12.0) == "3 windows at 0.25 windows/s, 25% done, 36 s left"
    assert progress_line(1, 101, "window", 3.0).endswith(", 5 min left")
    assert progress_line(1, 2501, "window", 3.0).endswith(", 2 h 5 min left")


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["check", "chunker.yaml"], 0),
        (["show", HOSTILE], 0),
        (["show", HOSTILE, "--tokens"], 0),
        (["stats", HOSTILE], 0),
        (["verify", HOSTILE], 0),
        (["run", "chunker.yaml"], 0),
        (["run", "chunker.yaml", "--set", "input.on_bad_row=fail"], 1),
    ],
)
def test_users_text_is_shown_and_not_obeyed(project, arguments, code):
    project.write(f"{HOSTILE}.jsonl", [row(HOSTILE, ("x", 9), question=HOSTILE, id=HOSTILE), row(" ", id=HOSTILE)])
    settings = {"input": {"path": f"{HOSTILE}.jsonl", "on_bad_row": "skip"}, "output": {"path": HOSTILE}}
    project.run(windows={"max_length": 128}, **settings)
    done = project.invoke(*arguments, code=code, columns=300)
    text = done.stdout + done.stderr
    assert r"\x1b[31my\x1b]0;z\x07 :smile: \u202e" in text
    assert not set(text) & set("\x1b\x07\u202e")
    assert arguments[0] == "check" or "[bold red]" in text


def test_quiet_hides_no_data_that_was_left_out(project):
    project.write("questions.txt", "Who?")
    project.write("docs/a.txt", "Oslo")
    documents = {"path": "docs", "pairing": "all"}
    project.configure(input={"path": "questions.txt", "documents": documents, "on_bad_row": "skip"})
    assert project.invoke("run", project.config, "--quiet").stderr == ""
    project.write("docs/b.txt", "")
    project.write("docs/c.odt", "x")
    for _ in range(2):  # also when nothing is built
        done = project.invoke("run", project.config, "--quiet")
        assert done.stdout == ""
        assert "warning: left out 1 bad row" in done.stderr
        assert "warning: passed over 1 file of unknown format" in done.stderr
    project.write("r.jsonl", "")
    errors = project.invoke("merge", "out", "r.jsonl", "--partial", "--to", "a.csv", "--quiet").stderr
    assert "no reply to 1 window" in errors
    assert "1 document that could not be read: b" in errors
