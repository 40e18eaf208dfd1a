"""The piece path, the whole-text path and the library must agree on any text."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from chunker.tokens import encoder
from chunker.tokens.backend import Backend
from chunker.tokens.encoder import KEY_BYTES, Encoder
from chunker.tokens.pieces import _WORD_EXPRESSIONS, piece_rule
from chunker.workers import map_all
from tests.awkward_text import fragments
from tests.support import (
    BERT,
    GPT2,
    MODERNBERT,
    MPNET,
    MULTILINGUAL_BERT,
    PUBLIC_DATA,
    ROBERTA,
    SHORT_BERT,
    SHORT_GPT2,
    T5,
    XLMR,
    slow,
    tokenizer_folder,
)

texts = st.lists(fragments, max_size=30).map("".join)


def with_parts(name, added=(), **parts):
    tokenizer = Tokenizer.from_file(str(tokenizer_folder(name) / "tokenizer.json"))
    for stage, part in parts.items():
        setattr(tokenizer, stage, part)
    tokenizer.add_tokens(list(added))
    return Backend(tokenizer.to_str().encode(), match_special_text=False)


def stock(name, match_special_text=False, new_tokens=()):
    if not Path(name).exists() and Path(name).is_absolute():
        pytest.skip("CHUNKER_TEST_DATA lacks this tokenizer")
    backend = Backend((tokenizer_folder(name) / "tokenizer.json").read_bytes(), match_special_text)
    backend.add_matched(new_tokens)
    return backend


def with_expression(expression):
    split = pre_tokenizers.Split(Regex(expression), "isolated")
    return with_parts(
        GPT2, pre_tokenizer=pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    )


def like_deberta(*more, added=()):
    charsmap = Tokenizer.from_file(str(tokenizer_folder(T5) / "tokenizer.json")).normalizer
    steps = [*more, normalizers.Strip(), charsmap, normalizers.Replace(Regex(" {2,}"), " ")]
    return with_parts(T5, added, normalizer=normalizers.Sequence(steps), pre_tokenizer=pre_tokenizers.Metaspace())


def unsplit_bpe(normalizer, pre_tokenizer=None, added=(), across=(), **options):
    """As Llama 2's and Gemma's, with few merges. `across` are merges whose tokens reach across a space."""
    merges = [("▁", "▁"), ("▁▁", "▁▁"), ("▁", "a"), ("t", "h"), ("th", "e"), ("▁", "the"), ("\n", "\n"), *across]
    entries = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁athe.,'7\n", *map("".join, merges)]
    model = models.BPE(
        {entry: id for id, entry in enumerate(entries)}, merges, unk_token="<unk>", fuse_unk=True, **options
    )
    tokenizer = Tokenizer(model)
    for stage, part in (("normalizer", normalizer), ("pre_tokenizer", pre_tokenizer)):
        if part is not None:
            setattr(tokenizer, stage, part)
    tokenizer.add_tokens(list(added))
    return Backend(tokenizer.to_str().encode(), match_special_text=False)


def literal(*contents, **options):
    return [AddedToken(content, normalized=False, **options) for content in contents]


MARK_SPACES = normalizers.Replace(" ", "▁")
PREPEND = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])


SPLITTABLE = {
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
    **{family: lambda each=each: with_expression(each) for family, each in _WORD_EXPRESSIONS.items()},
    "DeBERTa-v3": like_deberta,
    "DeBERTa-v3, lower case": lambda: like_deberta(normalizers.Lowercase(), added=literal("[NEW]", "大阪")),
    "Llama 2": lambda: unsplit_bpe(PREPEND, added=literal("</s>", rstrip=True), byte_fallback=True),
    "Mistral": lambda: unsplit_bpe(
        None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False), literal("[NEW]")
    ),
    "Gemma": lambda: unsplit_bpe(
        MARK_SPACES,
        pre_tokenizers.Split(" ", "merged_with_previous"),
        literal("\n", "\n\n", "▁▁", "[NEW]"),
        across=[(".", "▁"), ("7", "▁a")],
        byte_fallback=True,
    ),
    **{
        f"{name}{', matching' * match}": lambda name=name, match=match: stock(
            str(PUBLIC_DATA / name), match, ["[NEW]"] * match
        )
        for name in ("deberta-style", "qwen3", "phi-3")
        for match in (False, True)
    },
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
    "unknown expression": lambda: with_expression(r"\w+ ?|\W"),
    "whole words first": lambda: unsplit_bpe(PREPEND, ignore_merges=True),
    "normalized token": lambda: like_deberta(added=[AddedToken("the", normalized=True)]),
    "no regex": lambda: with_parts(GPT2, pre_tokenizer=pre_tokenizers.ByteLevel(use_regex=False)),
}


def as_lists(tokens):
    edges = zip(tokens.bounds[:-1], tokens.bounds[1:], strict=True)
    return [(tokens.ids[a:b].tolist(), list(map(tuple, tokens.offsets[a:b].tolist()))) for a, b in edges]


@cache
def drawn_batches():
    """Drawing texts takes longer than encoding them, so all kinds of tokenizer get the same ones."""
    batches = []

    @settings(max_examples=200)
    @given(st.lists(texts, min_size=1, max_size=5))
    def draw(batch):
        batches.append(batch)

    draw()
    return batches


# One of each way to cut, and one that is not cut.
QUICK = [BERT, ROBERTA, T5, "prefix space", "DeBERTa-v3", "Llama 2", "Mistral", "Gemma", "whole words first"]


@pytest.mark.parametrize("kind", [kind if kind in QUICK else slow(kind) for kind in SPLITTABLE | WHOLE])
def test_both_paths_give_what_the_library_gives(kind):
    backend = (SPLITTABLE | WHOLE)[kind]()
    rule = piece_rule(backend)
    assert (rule.obstacle is None) == (kind in SPLITTABLE)
    chosen, whole = Encoder(backend, rule), Encoder(backend, replace(rule, obstacle="asked for"))

    for batch in drawn_batches():
        expected = [backend.encode(text) for text in batch]
        assert as_lists(chosen.encode(batch)) == expected, batch
        assert as_lists(whole.encode(batch)) == expected, batch


@pytest.mark.parametrize("kind", ["DeBERTa-v3", "qwen3, matching"])
def test_rare_neighbours_of_a_border(kind):
    backend, batch = SPLITTABLE[kind](), ["a \u3000\u05c2", "a the", "\ufffd\u0347  the", "a   [NEW]", "[NEW]  a"]
    assert as_lists(Encoder(backend, piece_rule(backend)).encode(batch)) == list(map(backend.encode, batch))


def test_pieces_that_begin_alike_are_told_apart():
    backend = stock(GPT2)
    fast = Encoder(backend, piece_rule(backend))
    words = ["x" * length + last for length in range(KEY_BYTES + 3) for last in ("", "y", "\0", "ÿ")]
    batch = [*words, " ".join(words)]
    for _ in ("learnt", "recognised"):
        assert as_lists(fast.encode(batch)) == list(map(backend.encode, batch))


def test_known_pieces_are_not_tokenized_again(monkeypatch):
    backend, asked = stock(SHORT_BERT), []
    fast, encode = Encoder(backend, piece_rule(backend)), backend.encode
    fast.encode(["one two three"])
    monkeypatch.setattr(backend, "encode", lambda text: asked.append(text) or encode(text))
    fast.encode(["one three two two four four"])
    assert asked == ["a four"]


@pytest.mark.parametrize(("room", "left"), [(1 << 20, "a four"), (10, "a three two four")])
def test_workers_share_their_pieces_while_the_exchange_has_room(monkeypatch, room, left):
    monkeypatch.setattr("chunker.tokens.encoder._EXCHANGE_BYTES", room)
    backend, asked, text = stock(SHORT_BERT), [], "one three two two four"
    fast, encode = Encoder(backend, piece_rule(backend)), backend.encode
    fast.encode(["one"])
    with fast.sharing_pieces():
        map_all(fast.encode, [["one two"], ["one three"]], 2)
        monkeypatch.setattr(backend, "encode", lambda text: asked.append(text) or encode(text))
        assert as_lists(fast.encode([text])) == [encode(text)]
    assert asked == [left]


def test_a_full_cache_starts_afresh(monkeypatch):
    monkeypatch.setattr(encoder, "_CACHE_BYTES", 2000)
    backend = stock(SHORT_BERT)
    fast = Encoder(backend, piece_rule(backend))
    for number in range(50):
        text = " ".join(f"w{number}x{each}" for each in range(5))
        assert as_lists(fast.encode([text])) == [backend.encode(text)]
    assert len(fast._cache.numbers) < 25


def test_dropout_saved_in_a_tokenizer_is_switched_off():
    definition = json.loads((tokenizer_folder(SHORT_GPT2) / "tokenizer.json").read_bytes())
    definition["model"]["dropout"] = 0.9
    text = "unbelievably long words"
    assert Backend(json.dumps(definition).encode(), False).encode(text) == stock(SHORT_GPT2).encode(text)
