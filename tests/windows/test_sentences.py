"""`windows.boundaries: sentences`. A compact output is cut when it is opened, so these cuts must stay as they are."""

import pytest

import chunker
from chunker.files.disk import FileFacts
from tests.support import (
    BERT,
    NUMBERS,
    SHORT_BERT,
    SHORT_GPT2,
    SHORT_MULTILINGUAL_BERT,
    SHORT_ROBERTA,
    SHORT_XLMR,
    SMALL_TOKENIZER,
    XLMR,
    labels,
    row,
    sample_rows,
    tokenizer_folder,
    windows_of,
)

SENTENCES = {"boundaries": "sentences"}


def texts(context, room, stride, name=SHORT_BERT):
    """Those of the windows that have this much room beside a question of one token."""
    specials = {SHORT_ROBERTA: 4, XLMR: 4, SHORT_XLMR: 4, SHORT_GPT2: 0}.get(name, 3)
    windows = SENTENCES | {"max_length": room + 1 + specials, "stride": stride}
    live = chunker.Chunker.from_tokenizer(tokenizer_folder(name), overrides={"windows": windows})
    offsets = [list(filter(None, window["offset_mapping"])) for window in live.chunk("a", context)]
    return [context[each[0][0] : each[-1][1]] for each in offsets]


@pytest.mark.parametrize(
    ("context", "stride", "expected"),
    [
        ("a b! c d! e f! g h! i j!", 0, ["a b! c d! e f!", "g h! i j!"]),
        ("a b! c d! e f! g h! i j!", 2, ["a b! c d! e f!", "g h! i j!"]),
        ("a b! c d! e f! g h! i j!", 5, ["a b! c d! e f!", "e f! g h! i j!"]),
        ("a b! c d! e f! g h! i j!", 6, ["a b! c d! e f!", "c d! e f! g h!", "e f! g h! i j!"]),
        # With "c d!" the next sentence would not fit, so the window would have nothing new.
        ("a b! c d! e f! g h i j k l!", 6, ["a b! c d! e f!", "e f! g h i j k l!"]),
        (
            "a! b c d e f g h i j k l m n o p q r s! t! u!",
            2,
            ["a!", "b c d e f g h i j k", "j k l m n o p q r", "q r s! t! u!"],
        ),
        ("a b c d e f g h unaffable i", 1, ["a b c d e f g h", "h unaffable i"]),
        ("a " + "-" * 16 + " b", 2, ["a", "-" * 10, "-" * 8 + " b"]),
    ],
)
def test_the_windows_of_ten_tokens(context, stride, expected):
    assert texts(context, 10, stride) == expected


@pytest.mark.filterwarnings("ignore:this tokenizer puts nothing between")
@pytest.mark.parametrize("name", [SHORT_ROBERTA, SHORT_GPT2])
def test_no_window_starts_or_ends_with_white_space(name):
    found = texts("\n\n  The ferry left.\n\n\n    It came back.  \n \nSo it did.\n", 6, 2, name)
    assert [each.removeprefix(" ") for each in found] == ["The ferry left.", "It came back.", "So it did."]


@pytest.mark.slow
def test_sentences_that_one_token_joins_are_cut_after_it_only_if_they_must_be():
    first, second = "我们都很好。", "“你去不去吗？”"
    assert texts(f"{first}{second}他问。", 8, 0, XLMR) == [first + second[0], second[1:] + "他问。"]
    assert texts(f"他问。{first}{second}", 10, 0, XLMR) == ["他问。", first + second]


def test_a_character_of_several_tokens_is_cut_only_if_it_cannot_fit():
    assert texts("鱻" * 5, 7, 3, SHORT_ROBERTA) == ["鱻鱻"] * 4
    assert texts("鱻", 2, 1, SHORT_ROBERTA) == ["鱻"] * 2


@pytest.mark.parametrize("name", [SHORT_MULTILINGUAL_BERT, SHORT_XLMR])
@pytest.mark.parametrize(
    "sentence",
    [
        "渡轮在中午离开了港口。",
        "フェリーは正午に港を出ました。",
        "متى غادرت السفينة الميناء؟ ",
        "Паром вышел из порта в полдень. ",
    ],
)
def test_other_scripts_get_whole_sentences(name, sentence):
    found = texts(sentence * 30, 40, 15, name)
    assert len(found) > 3
    for text in found:
        assert text.strip() == (sentence * text.count(sentence.strip())).strip()


def test_the_cuts_of_real_text_stay_as_they_are():
    context = max((each["context"] for each in sample_rows()), key=len)
    assert [(text[:16], text[-16:]) for text in texts(context, 128, 40, BERT)] == [
        ("This manual cove", " a greater load."),
        ("The deck carries", "ve can be heard."),
        ("The drive wheel ", "t from the quay."),
        ("Power comes from", "n once a minute."),
        ("Weather sets the", "mast warns them."),
        ("Other boats must", "llected on deck."),
        ("Every such event", "th ramps raised."),
    ]


def test_a_sentence_that_tokens_would_cut_keeps_its_answer(either):
    context = "a b c d e f! g h i j k l m n! o p!"
    rows = [row(context, ("g h i j k l m n", 13))]
    assert either.run(rows, windows={"stride": 2})["lost_answers"] == 1
    assert either.run(windows=SENTENCES)["lost_answers"] == 0
    assert labels(windows_of(either.output)) == [(1, 5, 12)]


def test_null_means_tokens(project):
    project.run([row()])
    assert project.run(windows={"boundaries": "tokens"})["built_units"] == 0
    assert len(chunker.open(project.output, overrides={"windows.boundaries": None})) == 10
    with pytest.raises(chunker.ConfigError, match=r"windows.boundaries cannot be overridden.*Run again"):
        chunker.open(project.output, overrides={"windows": SENTENCES})


def test_new_boundaries_rewrite_no_compact_shard(project):
    project.run([row("a b c d e f! g h i j k l m n! o p!")], output={"layout": "compact"})
    summary = project.run(windows=SENTENCES | {"top_k": 1})
    assert (summary["built_units"], summary["windows"], summary["outranked_windows"]) == (0, 1, 2)


@pytest.mark.parametrize("target", ["span", "text"])
def test_an_output_without_offsets_has_the_same_windows(either, target):
    rows = [row("The ferry left. \n\n" * 9 + NUMBERS + " \n", question="Is 40 there?")]
    either.run(rows, SHORT_ROBERTA, windows=SENTENCES | {"max_length": 24, "top_k": 8}, labels={"target": target})
    expected, shown = windows_of(either.output, ["offset_mapping"]), either.invoke_json("show", "out", "--tokens")
    either.run(output={"offsets": False})
    assert windows_of(either.output) == expected
    assert either.invoke_json("show", "out", "--tokens") == shown


def test_an_output_without_offsets_says_to_run_again_if_its_tokenizer_has_changed(project):
    project.run([row("The boat is at sea")], SMALL_TOKENIZER, output={"layout": "compact", "offsets": False})
    stored = project.output / "tokenizer/tokenizer.json"
    stored.write_text(stored.read_text().replace('"boat"', '"ship"'))  # as if the library had changed
    manifest = project.read_json("manifest.json")
    manifest["files"]["tokenizer/tokenizer.json"] = FileFacts.of(stored.read_bytes()).model_dump()
    project.write("out/manifest.json", [manifest])
    with pytest.raises(chunker.OutputError, match="Run `chunker run` again"):
        chunker.open(project.output, overrides={"windows": SENTENCES})


def test_max_windows_warns_only_if_text_is_left_unread(either):
    either.configure(name=SHORT_ROBERTA, input={"columns": {"answers": None}}, windows=SENTENCES | {"max_windows": 1})
    either.run([row("The ferry left.\n\n"), row("The ferry left. " * 9)])
    with pytest.warns(chunker.ChunkerWarning, match="so in 1 sample of"):
        chunker.predict(either.output, lambda batch: (batch["input_ids"],) * 2)


@pytest.mark.parametrize("answer", ["Alder v. Birch", "Holm et al. [2011]", "Dr. Watson", "No. 3", "Prof. Holm"])
def test_a_full_stop_inside_an_answer_loses_it_at_no_position(project, answer):
    rows = []
    for position in range(60):
        before = "The ferry left. " + "far " * position + "and so we turn to "
        context = before + answer + " which was heard" + " again" * 40 + ". The ferry came back."
        rows.append(row(context, (answer, len(before))))
    assert project.run(rows, windows=SENTENCES | {"max_length": 64, "stride": 16})["lost_answers"] == 0
