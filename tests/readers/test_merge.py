"""`chunker merge` and `chunker.merge`."""

import gzip
import json
import math
import random
from codecs import BOM_UTF8

import pandas as pd
import pytest

import chunker
from tests.chat import CHATML, SHORT_CHAT
from tests.readers.replies import FAILURES, perfect, plain, result
from tests.support import FERRY, LAYOUTS, SHORT_T5, Project, code_blocks, jsonl, random_rows, read_jsonl, row

COUNTS = ("missing", "failed", "cut_off", "unplaced", "ambiguous", "repeated", "conflicting", "unknown", "unreadable")
ROWS = [row(FERRY, ("at night", 54), id="late"), row("To Oslo, to Oslo.", ("Oslo", 3), id="short")]


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("chunked")).configure(ROWS, **SHORT_CHAT)
    project.run()
    return project


@pytest.fixture
def ids(chunked):
    """Those of FERRY's two sentences, and of the other row's one."""
    for path in chunked.folder.glob("*answers*"):
        path.unlink()
    return [each.window_id for each in chunker.open(chunked.output).passages()]


def merge(project, *files, options=(), code=0):
    """The result, its counts that are not 0, and the answers."""
    paths = [project.write(f"replies{number}.jsonl", lines) for number, lines in enumerate(files)]
    done = project.invoke_json("merge", "out", *paths, "--to", "answers.jsonl", *options, code=code)
    answers = read_jsonl(project.folder / "answers.jsonl") if code == 0 else None
    return done, {name: done[name] for name in COUNTS if done.get(name)}, answers


def places(answers):
    return [(each["text"], each["start"], each["end"]) for each in answers]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "settings", [{}, SHORT_CHAT, {"name": SHORT_T5, "labels": {"target": "text"}}], ids=["span", "chat", "SHORT_T5"]
)
def test_perfect_replies_in_any_order_and_in_several_files_give_the_gold_answers(project, layout, settings):
    project.configure(random_rows(30, 30), **settings).run(output={"layout": layout})
    windows = chunker.open(project.output)
    replies = perfect(windows.passages())
    if settings.get("name") == SHORT_T5:
        replies = {id: text.replace("NO ANSWER", "") for id, text in replies.items()}
    lines = [(result if number % 2 else plain)(*each) for number, each in enumerate(replies.items())]
    random.Random(0).shuffle(lines)
    done, _, answers = merge(project, lines[:20], lines[20:])
    assert (done["complete"], done["samples"], done["warnings"]) == (True, 30, [])
    assert project.invoke_json("score", "out", "answers.jsonl", "--spans")["exact_match"] == 100
    assert [(each.text, each.start, each.end) for each in chunker.merge(windows, replies)] == places(answers)


def test_workers_change_nothing(project):
    project.run(random_rows(60, 200), output={"layout": "compact"})
    passages = list(chunker.open(project.output).passages())
    lines = [
        plain(each.window_id, each.text[: number % 9] + "?" * (number % 2)) for number, each in enumerate(passages)
    ]
    one, two = (merge(project, lines, options=["--workers", workers])[1:] for workers in (1, 2))
    assert len(passages) > 2048  # several parts
    assert one == two


def test_each_doubt_is_counted(chunked, ids):
    lines = [result(ids[0], "At dawn"), result(ids[1], "at nig", "length"), result(ids[2], "Oslo")]
    _, counts, answers = merge(chunked, [*lines, lines[0], result("0" * 32, "Gone"), plain("request-7", "Other")])
    assert counts == {"cut_off": 1, "unplaced": 1, "ambiguous": 1, "repeated": 1, "unknown": 2}
    assert places(answers) == [("at night", 54, 62), ("Oslo", 3, 7)]


def test_equal_windows_need_one_reply_and_count_once(project):
    project.run([row("One day", id="a"), row("One day", id="b")])
    (id,) = {each.window_id for each in chunker.open(project.output).passages()}
    done, counts, answers = merge(project, [plain(id, "Two")])
    assert (done["windows"], counts, [each["text"] for each in answers]) == (1, {"unplaced": 1}, ["Two", "Two"])
    assert merge(project, [], code=1)[1] == {"missing": 1}


@pytest.mark.parametrize("kind", FAILURES)
def test_a_failure_is_named_and_any_reply_makes_it_good(chunked, ids, kind):
    fields, cause = FAILURES[kind]
    failure, others = fields | {"custom_id": ids[1]}, [plain(ids[0], ""), plain(ids[2], "")]
    done, counts, _ = merge(chunked, [*others, failure], code=1)
    assert counts == {"failed": 1}
    assert "replies0.jsonl, line 3: " in done["first_failure"]
    assert cause in done["first_failure"]
    for files in ([[failure], [result(ids[1], "night")]], [[result(ids[1], "night")], [failure]]):
        done, counts, answers = merge(chunked, others, *files)
        assert (counts, done["first_failure"], answers[0]["text"]) == ({}, None, "night")


def test_lacking_replies_leave_the_file_as_it_was_unless_partial(chunked, ids):
    before = chunked.write("answers.jsonl", [{"example_id": "late", "text": "earlier"}]).read_bytes()
    lines = [plain(ids[0], "at noon"), plain(ids[1], None)]
    assert merge(chunked, lines, code=1)[1] == {"missing": 1, "failed": 1}
    assert [path.read_bytes() for path in chunked.folder.glob("*answers*")] == [before]
    assert "--missing" in chunked.invoke("merge", "out", "replies0.jsonl", "--to", "answers.json", "-q", code=1).stdout
    done, _, answers = merge(chunked, lines, options=["--partial"])
    assert (done["complete"], done["unread_samples"], places(answers)[0]) == (False, 1, ("at noon", 22, 29))


def test_a_cut_line_is_counted_and_its_window_is_missing(chunked, ids):
    data = jsonl(result(id, "Tromsø") for id in ids)
    done, counts, _ = merge(chunked, data[: data.rindex("ø".encode()) + 1], code=1)
    assert counts == {"missing": 1, "unreadable": 1, "unplaced": 2}
    assert "1 line cut or damaged, and so not used. The first is line 3" in done["warnings"][0]


def test_a_whole_reply_beats_a_cut_one_and_of_two_whole_ones_the_later_counts(chunked, ids):
    first = [result(ids[0], "noon"), result(ids[1], "at night"), result(ids[2], "To")]
    done, counts, answers = merge(chunked, first, [result(ids[1], "at", "length"), result(ids[2], "to Oslo")])
    assert [each["text"] for each in (*answers[0]["spans"], answers[1])] == ["noon", "at night", "to Oslo"]
    assert counts == {"repeated": 1, "conflicting": 1}
    assert "The later counts" in done["warnings"][0]


def test_a_reply_that_was_cut_among_its_thoughts_has_failed(chunked, ids):
    lines = [result(ids[0], "<think>Is it noon", "length"), result(ids[1], None, "length"), plain(ids[2], "")]
    done, counts, _ = merge(chunked, lines, code=1)
    assert counts == {"cut_off": 2, "failed": 2}
    assert "before any answer" in done["first_failure"]
    assert "max_completion_tokens" in done["warnings"][0]


def message(**fields):
    return {"message": {"role": "assistant", **fields}}


@pytest.mark.parametrize(
    ("text", "choice", "cause"),
    [
        ("", message(content="", reasoning="Noon?"), "thoughts, but no answer"),
        ("", message(content="\n", reasoning_content="Noon?"), "thoughts, but no answer"),
        ("", message(content=[{"type": "thinking", "thinking": "Noon?"}]), "thoughts, but no answer"),
        ("", message(content="", refusal="I cannot."), "I cannot."),
        ("<think>Is it at night", {}, "thoughts, but no answer"),
        ("[THINK]At night[/THINK]", {}, "thoughts, but no answer"),
        ("<|channel|>analysis<|message|>At night", {"finish_reason": "length"}, "before any answer"),
    ],
)
def test_thoughts_or_a_refusal_alone_are_a_failure(chunked, ids, text, choice, cause):
    done, counts, _ = merge(chunked, [plain(ids[0], ""), result(ids[1], text, **choice), plain(ids[2], "")], code=1)
    assert counts["failed"] == 1
    assert cause in done["first_failure"]


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("<think>Bergen?</think>\n\nat night", {}),
        ("The prompt opened this.\nBergen</think>at night", {}),
        ("[THINK]\nBergen\n[/THINK]at night", {}),
        ("<|channel>thought\nBergen\n<channel|>at night", {}),
        (
            "<|channel|>analysis<|message|>It<|end|><|start|>assistant<|channel|>final<|message|>at night<|return|>",
            {},
        ),
        ("analysisWe see Bergen.assistantfinalat night", {}),
        ("at night", {"finish_reason": None}),
        ("", message(content="at night", reasoning="Bergen")),
        (
            "",
            message(content=[{"type": "thinking"}, {"type": "text", "text": "at "}, {"type": "text", "text": "night"}]),
        ),
    ],
)
def test_thoughts_are_no_part_of_the_answer(chunked, ids, text, choice):
    _, counts, answers = merge(chunked, [plain(ids[0], ""), result(ids[1], text, **choice), plain(ids[2], "")])
    assert (counts, places(answers[0]["spans"])) == ({}, [("at night", 54, 62)])


@pytest.mark.parametrize("reason", ["length", "model_length", "repetition"])
def test_only_a_reason_that_is_known_to_be_good_makes_a_whole_reply(chunked, ids, reason):
    lines = [plain(ids[0], ""), result(ids[1], "at night", reason), plain(ids[2], "")]
    assert merge(chunked, lines)[1] == {"cut_off": 1}


@pytest.mark.parametrize("quote", ["uses <think> tags", "<think> tags", "tags and </think>", "[THINK] too"])
@pytest.mark.parametrize("dress", ["{}", '"{}"', "<think>Which?</think>{}"])
def test_a_quote_of_a_marker_of_thoughts_is_whole(project, quote, dress):
    project.run([row("It uses <think> tags and </think> or [THINK] too")], windows={"max_length": 64})
    (passage,) = chunker.open(project.output).passages()
    assert merge(project, [plain(passage.window_id, dress.format(quote))])[2][0]["text"] == quote


def test_a_cut_reply_to_a_prompt_that_opens_the_thoughts_has_failed_unless_it_is_a_quote(project):
    template = project.write("thinks.jinja", CHATML.replace("assistant\n", "assistant\n<think>\n"))
    project.configure(ROWS, **SHORT_CHAT)
    with pytest.warns(chunker.ChunkerWarning, match="needs fine-tuning"):
        project.run(tokenizer={"chat_template": str(template)}, windows={"max_length": 200})
    first, second = (each.window_id for each in chunker.open(project.output).passages())
    lines = [result(first, "The user asks", "length"), result(second, "Oslo, to", "length")]
    _, counts, answers = merge(project, lines, options=["--partial"])
    assert counts == {"failed": 1, "cut_off": 2}
    assert [each["status"] for each in answers] == ["unread", "found"]


@pytest.mark.parametrize(("context", "fingerprint"), [(256, "fp_ollama"), (256, None), (200, None)])
def test_replies_to_prompts_that_the_server_cut_have_failed(project, context, fingerprint):
    rows = [row(" ".join(["boat"] * words)) for words in (5, 220, 260, 300)]
    project.configure(rows, **SHORT_CHAT).run(windows={"max_length": 2000})
    windows = chunker.open(project.output)

    def replies(limit):
        lines = [result(each.window_id, "boat") for each in windows.passages()]
        for line, length in zip(lines, windows.column("prompt_length").tolist(), strict=True):
            line["response"]["body"]["usage"] = {"prompt_tokens": min(length + 3, limit)}
            line["response"]["body"]["system_fingerprint"] = fingerprint
        return lines

    done, counts, _ = merge(project, replies(context), code=1)
    assert counts["failed"] == 3
    assert f"cut its prompt to {context} tokens" in done["first_failure"]
    assert merge(project, replies(4096), replies(context))[0]["complete"]


def test_a_later_line_counts_also_over_the_one_with_the_most_tokens(chunked, ids):
    first = result(ids[1], "came back")
    first["response"]["body"]["usage"] = {"prompt_tokens": 70}
    lines = [result(ids[0], " \n"), first, plain(ids[1], "at night"), plain(ids[2], "")]
    assert merge(chunked, lines)[2][0]["text"] == "at night"


def test_the_replies_to_another_output_replace_no_answers(chunked, ids):
    done, counts, _ = merge(chunked, [plain("0" * 32, "Oslo")], options=["--partial"], code=1)
    assert (counts, list(chunked.folder.glob("*answers*"))) == ({"missing": 3, "unknown": 1}, [])
    assert "--set that export had" in done["warnings"][0]


def test_scores_rank_the_placed_answers(chunked, ids):
    tokens = {"content": [{"token": "at", "logprob": -0.25}, {"token": " night", "logprob": -0.5}]}
    lines = [plain(ids[0], "noon", score=-1), result(ids[1], "at night", logprobs=tokens), plain(ids[2], "", score=900)]
    answer = merge(chunked, lines)[2][0]
    assert [(each["text"], each["score"]) for each in answer["candidates"]] == [("at night", -0.75), ("noon", -1)]
    assert answer["probability"] == pytest.approx(math.exp(-0.75))
    assert "only some replies have a score" in merge(chunked, [*lines[:2], plain(ids[2], "")])[0]["warnings"][0]


def test_without_scores_the_windows_vote(project):
    project.configure(
        [row("Oslo is far off to the east. " + FERRY + " The sun set at ten that day." * 3)], **SHORT_CHAT
    ).run()
    passages = list(chunker.open(project.output).passages())
    texts = ["Oslo", "BERGEN", "Bergen", "Rome", "Rome", "Rome"]
    _, _, (answer,) = merge(project, [plain(each.window_id, text) for each, text in zip(passages, texts, strict=True)])
    assert [(each["text"], each["start"], each["probability"]) for each in answer["candidates"]] == [
        ("Bergen", 44, None),
        ("Bergen", 76, None),
        ("Oslo", 0, None),
        ("Rome", None, None),
    ]
    assert [each["score"] for each in answer["spans"]] == [None] * 3


def test_a_file_is_read_however_it_was_saved(chunked, ids):
    lines = [plain(ids[0], "at noon"), plain(ids[1], 1931), plain(ids[2], "Tromsø")]
    expected = merge(chunked, lines)[1:]
    assert merge(chunked, BOM_UTF8 + jsonl(lines).replace(b"\n", b"\r\n\r\n").rstrip())[1:] == expected
    as_texts = result(ids[0], "at noon")
    as_texts["response"]["status_code"] = "200"
    assert merge(chunked, [as_texts, *lines[1:]])[1:] == expected
    chunked.write("replies.jsonl.gz", gzip.compress(jsonl(lines)))
    assert merge(chunked, options=["replies.jsonl.gz"])[1:] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"custom_id": "a", "method": "POST", "body": {}}], "line 1: this is a request, not its result"),
        ([{"id": "a", "reply": "b"}], "line 1: it has ['id', 'reply']"),
        ([{"custom_id": "a", "response": {"body": {"output": []}}}], "no chat completion"),
        ([plain("a", ["b"])], "text must be a text"),
        ([plain("a", "b", score="high")], "score a number"),
        ([[plain("a", "b")]], "no JSON object"),
        (json.dumps([plain("a", "b")], indent=1), "is not JSON lines in UTF-8"),
        (jsonl([plain("a", "b")] * 2).decode().encode("utf-16"), "is not JSON lines in UTF-8"),
    ],
)
def test_a_file_that_holds_no_replies_is_refused(chunked, content, message):
    assert message in merge(chunked, content, code=1)[0]["error"]


def test_exported_passages_are_no_replies(chunked):
    chunked.invoke("export", "out", "--to", "passages.jsonl")
    rows = read_jsonl(chunked.folder / "passages.jsonl")
    assert "is an export" in merge(chunked, rows, code=1)[0]["error"]
    asking = chunked.invoke("export", "out", "--requests=m", "--missing=passages.jsonl", "--to=r.jsonl", code=1)
    assert "passages.jsonl is an export" in asking.stderr
    replied = [each | {"text": "Bergen"} for each in rows]
    done, counts, _ = merge(chunked, [*replied[:2], rows[2]], code=1)
    assert (counts["failed"], "still the passage" in done["first_failure"]) == (1, True)
    assert not merge(chunked, replied)[0]["warnings"]
    bare = [plain(each["window_id"], each["text"]) for each in rows]
    assert "most replies are their whole passage" in merge(chunked, bare)[0]["warnings"][0]


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ("small", "large", False),
        ("m-2026-05-01", "m-2026-08-01", False),
        ("Qwen3-4B", "Qwen3-4B-2507", False),
        ("m", "m-2026-05-01", True),
        ("m-20260501", "m", True),
        ("gpt-4", "gpt-4-0613", True),
        ("org/m", "org/m@main", True),
    ],
)
def test_the_replies_of_two_models_are_never_mixed(chunked, ids, first, second, is_one):
    files = [result(id, "", model=first) for id in ids[:2]], [result(ids[2], "", model=second)]
    merged = merge(chunked, *files, code=0 if is_one else 1)[0]
    options = f"--requests={second}", "--missing=replies0.jsonl", "--to=r.jsonl"
    asked = chunked.invoke_json("export", "out", *options, code=0 if is_one else 1)
    for done in () if is_one else (merged, asked):
        assert f"'{first}'" in done["error"]
        assert f"'{second}'" in done["error"]


def test_kept_columns_that_come_back_with_the_replies_are_no_part_of_them(project):
    project.run([row("One day", score=5, error="none")], input={"keep": ["score", "error"]})
    project.invoke("export", "out", "--to", "passages.jsonl")
    _, _, (answer,) = merge(project, [each | {"text": "day"} for each in read_jsonl(project.folder / "passages.jsonl")])
    assert (answer["text"], answer["score"]) == ("day", None)


def test_python_warns_of_what_is_missing_or_unknown(chunked, ids):
    with pytest.warns(chunker.ChunkerWarning) as caught:
        answer, unread = chunker.merge(chunked.output, {ids[1]: "AT NIGHT", "gone": "a"})
    assert unread.status == "unread"
    assert (answer.example_id, answer.text, answer.start) == ("late", "at night", 54)
    assert "no reply to 2 windows" in str(caught[0].message)
    assert "no window for 1 window_id" in str(caught[1].message)
    with pytest.raises(ValueError, match="must give a text"):
        chunker.merge(chunked.output, {ids[0]: None})
    with pytest.raises(ValueError, match="must be a dict"):
        chunker.merge(chunked.output, [plain(ids[0], "")])


def test_python_merges_a_selection_and_the_windows_of_a_chunker(chunked, ids):
    selected = chunker.open(chunked.output).select([2])
    assert [each.start for each in chunker.merge(selected, pd.Series({ids[2]: "to Oslo"}))] == [9]
    live = chunker.Chunker.from_output(chunked.output).chunk("Which one?", FERRY)
    assert [each.text for each in chunker.merge(live, {ids[0]: "No answer.", ids[1]: "came back"})] == ["came back"]
    assert not list(chunker.merge(selected.select([]), {}))


def test_the_manuals_way_in_python(project, monkeypatch):
    project.run([row("One day in May")], output={"path": "out/papers"})
    monkeypatch.chdir(project.folder)
    exec(code_blocks("docs/elsewhere.md", "python")[0], names := {"ask": lambda _, text: text.split()[-1]})
    assert [(each.text, each.start) for each in names["answers"]] == [("May", 11)]
