"""The piece path, the whole-text path and the obvious version must agree on any text."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers, processors

from chunker.encoding import encoder
from chunker.encoding.backend import Backend
from chunker.encoding.cuts import cut_rule
from chunker.encoding.encoder import Encoder
from tests.obvious import obvious_output
from tests.support import BERT, GPT2, MODERNBERT, MPNET, MULTILINGUAL_BERT, ROBERTA, T5, XLMR, row, tokenizer_folder

AWKWARD = [
    *(" ", " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\x0b", "\x0c", "\x1c", "\x85", "\xa0", "\u2003"),
    *("\u2028", "\u3000", "\u200b", "\u200d", "\ufeff", "\ufffd", "\x00", "\x01", "\x7f", "\x9f", "\xad"),
    *("a", "the", "Word", "unbelievably", "antidisestablishmentarianism", "x" * 120, "7", "2024", "3.14"),
    *(".", ",", "'s", "'", "``", "''", "-", "##", "▁", "Ġ", "é", "e\u0301", "\u0301", "¨", "İ", "ΟΔΟΣ", "ß", "ﬁ", "ﷺ"),
    *("大阪", "鱻", "한", "\u1112\u1161", "हिन्दी", "ก\u0e33", "\U0001f6a2", "\U0001f1f3\U0001f1f4"),
    *("[SEP]", "[MASK]", "</s>", "<mask>", "<extra_id_0>", "<|endoftext|>", "[NEW]", "|||IP_ADDRESS|||"),
]
fragments = st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cs"])
texts = st.lists(fragments, max_size=30).map("".join)


def with_parts(name, added=(), **parts):
    tokenizer = Tokenizer.from_file(str(tokenizer_folder(name) / "tokenizer.json"))
    for stage, part in parts.items():
        setattr(tokenizer, stage, part)
    tokenizer.add_tokens(list(added))
    return Backend(tokenizer.to_str().encode(), match_special_text=False)


def stock(name, match_special_text=False, new_tokens=()):
    return Backend((tokenizer_folder(name) / "tokenizer.json").read_bytes(), match_special_text, new_tokens)


CUTTABLE = {
    **{
        name: lambda name=name: stock(name)
        for name in (BERT, MULTILINGUAL_BERT, MPNET, ROBERTA, GPT2, MODERNBERT, XLMR, T5)
    },
    **{f"{name}, matching": lambda name=name: stock(name, True, ["[NEW]"]) for name in (BERT, ROBERTA, T5)},
    "prefix space": lambda: with_parts(
        ROBERTA,
        pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=True),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=True, add_prefix_space=True),
    ),
    "digits": lambda: with_parts(
        GPT2, pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    ),
    "decomposing": lambda: with_parts(
        T5,
        normalizer=normalizers.Sequence([normalizers.Replace("``", '"'), normalizers.NFKD(), normalizers.Lowercase()]),
    ),
}
WHOLE = {
    "no pre-tokenizer": lambda: with_parts(T5, pre_tokenizer=pre_tokenizers.Metaspace(split=False)),
    "strip": lambda: with_parts(ROBERTA, normalizer=normalizers.Strip()),
    "token with a space": lambda: stock(BERT, new_tokens=["the a"]),
    "token that strips right": lambda: with_parts(ROBERTA, [AddedToken("[NEW]", rstrip=True)]),
    "no regex": lambda: with_parts(GPT2, pre_tokenizer=pre_tokenizers.ByteLevel(use_regex=False)),
}


def as_lists(tokens):
    edges = zip(tokens.bounds[:-1], tokens.bounds[1:], strict=True)
    return [(tokens.ids[a:b].tolist(), list(map(tuple, tokens.offsets[a:b].tolist()))) for a, b in edges]


@pytest.mark.parametrize("kind", [*CUTTABLE, *WHOLE])
def test_both_paths_give_what_the_library_gives(kind):
    backend = (CUTTABLE | WHOLE)[kind]()
    rule = cut_rule(backend)
    assert (rule.obstacle is None) == (kind in CUTTABLE)
    chosen, whole = Encoder(backend, rule), Encoder(backend, replace(rule, obstacle="asked for"))

    @settings(max_examples=120)
    @given(st.lists(texts, min_size=1, max_size=5))
    def agree(batch):
        expected = [backend.encode(text) for text in batch]
        assert as_lists(chosen.encode(batch)) == expected
        assert as_lists(whole.encode(batch)) == expected

    agree()


def test_known_pieces_are_not_tokenized_again(monkeypatch):
    backend, asked = stock(BERT), []
    fast, encode = Encoder(backend, cut_rule(backend)), backend.encode
    fast.encode(["one two three"])
    monkeypatch.setattr(backend, "encode", lambda text: asked.append(text) or encode(text))
    fast.encode(["one three two two four four"])
    assert asked == ["a four"]


def test_a_full_cache_starts_afresh(monkeypatch):
    monkeypatch.setattr(encoder, "_CACHE_BYTES", 2000)
    backend = stock(BERT)
    fast = Encoder(backend, cut_rule(backend))
    for number in range(50):
        text = " ".join(f"w{number}x{each}" for each in range(5))
        assert as_lists(fast.encode([text])) == [backend.encode(text)]
    assert len(fast._cache.numbers) < 25


@st.composite
def rows(draw):
    context = draw(st.lists(fragments, max_size=60).map("".join))
    edges = st.integers(0, len(context))
    spans = [sorted(pair) for pair in draw(st.lists(st.tuples(edges, edges), max_size=3))]
    question = draw(st.lists(fragments, min_size=1, max_size=3).map("".join))
    return row(context, *((context[start:end], start) for start, end in spans), question=question)


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")
@pytest.mark.parametrize("name", [BERT, ROBERTA, T5])
def test_runs_give_the_obvious_windows(project, name):
    @settings(max_examples=12)
    @given(st.lists(rows(), min_size=15, max_size=15), st.integers(14, 40), st.integers(0, 6), st.booleans())
    def agree(batch, max_length, stride, question_first):
        batch = [row("good"), *batch]
        windows = {"max_length": max_length, "stride": stride, "question_first": question_first}
        found = project.chunk(
            batch, name, windows=windows, input={"on_bad_row": "skip"}, output={"token_type_ids": True}
        )
        assert found == obvious_output(name, batch, **windows)

    agree()


def test_dropout_saved_in_a_tokenizer_is_switched_off():
    definition = json.loads((tokenizer_folder(GPT2) / "tokenizer.json").read_bytes())
    definition["model"]["dropout"] = 0.9
    text = "unbelievably long words"
    assert Backend(json.dumps(definition).encode(), False).encode(text) == stock(GPT2).encode(text)
