"""Which cuts are exact for a tokenizer. Its parts are held against those for which that is known; others get none."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from chunker.arrays import Array
from chunker.tokens.backend import AddedToken, Backend

# Where a text may be cut into pieces that tokenize alone as they do in the whole.  A cut lies before a space that
# follows anything but white space. Depending on the tokenizer, one also lies before a line feed, before each Chinese
# character, and before the last of a run of spaces, so that indentation does not make a known word a new piece.
# cut_rules.py says which tokenizer allows what.


# SentencePiece's normalizer deletes these, and the library then shifts offsets in a way that depends on the whole text.
DELETED_CONTROLS = tuple(map(chr, [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]))


@cache
def is_visible(character: str) -> bool:
    return character > " " and not character.isspace()


@dataclass(frozen=True)
class PieceRule:
    obstacle: str | None = None  # why texts are encoded whole, if they are
    may_end_piece: Callable[[str], bool] = is_visible
    cuts_line_feeds: bool = False
    cuts_runs: bool = False
    cuts_ideographs: bool = False
    deletes_controls: bool = False
    token_starts: frozenset[int] = frozenset()  # before an added token, a run of spaces stays whole

    @cached_property
    def _barred_ascii(self) -> list[int]:
        return [code for code in range(0x21, 0x80) if not self.may_end_piece(chr(code))]

    def marks(self, data: Array) -> Array:
        """For each byte of UTF-8, whether a cut lies before it."""
        spaces: Array = (data == 0x20) | (data == 0x0A) if self.cuts_line_feeds else data == 0x20
        # ASCII's white space and control characters all lie at or below the space.
        marks = np.zeros_like(spaces)
        marks[1:] = spaces[1:] & (data[:-1] > 0x20)
        for code in self._barred_ascii:
            marks[1:] &= data[:-1] != code
        after_wide = np.flatnonzero(marks[1:] & (data[:-1] >= 0x80)) + 1
        marks[after_wide] = self._may_end_before(data, after_wide)
        if self.cuts_runs:
            ends_run = spaces[:-2] & spaces[1:-1] & (data[2:].view(np.int8) > 0x20)
            for code in self.token_starts:
                ends_run &= data[2:] != code
            marks[1:-1] |= ends_run
        if self.cuts_ideographs and (data - np.uint8(0xE4)).min() < 6:  # U+4E00 to U+9FFF
            marks[:-1] |= (data[:-1] - np.uint8(0xE5) < 5) | ((data[:-1] == 0xE4) & (data[1:] >= 0xB8))
        return marks

    def _may_end_before(self, data: Array, places: Array) -> Array:
        """Each distinct character is judged once."""
        tails = np.zeros(len(places), np.uint32)
        is_open = np.ones(len(places), bool)  # while the character's first byte is not reached
        for back in range(4):
            byte = data.take(places - 1 - back, mode="clip")
            tails |= (byte * is_open).astype(np.uint32) << np.uint32(8 * back)
            is_open &= byte < 0xC0
        distinct, which = np.unique(tails, return_inverse=True)
        characters = [tail.to_bytes(4, "big").decode(errors="ignore")[-1] for tail in distinct.tolist()]
        return np.array(list(map(self.may_end_piece, characters)), bool)[which]

    def deleted_controls(self, data: Array) -> Array:
        """The positions of the characters that make a text unfit for cutting."""
        if not self.deletes_controls:
            return np.empty(0, np.int64)
        at = np.flatnonzero((data < 0x20) | (data == 0x7F) | (data == 0xC2))
        codes = np.where(data[at] == 0xC2, data.take(at + 1, mode="clip"), data[at])
        return at[np.isin(codes, list(map(ord, DELETED_CONTROLS)))]


Step: TypeAlias = dict[str, Any]

_MARK = "▁"  # what SentencePiece writes for a space
_DROPS_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_SPLITS_FINER = {"Digits", "Punctuation"}
_KEEPS_SPACES = {"NFC", "Lowercase"}
# These may make or remove white space, which matters only to a pre-tokenizer that keeps it.
_WORD_BY_WORD = {*_KEEPS_SPACES, "NFD", "NFKC", "NFKD", "StripAccents", "BertNormalizer", "Precompiled"}

# No match of these has a space after another character, unless that is white space too.
_SUFFIX, _LEAD = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}?|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}?"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_WORD_EXPRESSIONS = {
    "Qwen": rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "Llama 3": rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "GPT-4o": rf"{_CASED_WORD}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_SPACES}",
}


def piece_rule(backend: Backend) -> PieceRule:
    normalizers, splitters = backend.steps("normalizer"), backend.steps("pre_tokenizer")
    kinds = [step["type"] for step in splitters if not _splits_finer(step)]
    if kinds and kinds[0] in _DROPS_SPACES and set(kinds) <= {*_DROPS_SPACES, "Metaspace"}:
        rule = _dropping_spaces(backend, normalizers)
    elif splitters and splitters[-1]["type"] == "ByteLevel" and kinds in (["ByteLevel"], ["Split", "ByteLevel"]):
        rule = _byte_level(backend, normalizers, splitters)
    elif [step["type"] for step in splitters] in ([], ["Metaspace"], ["Split"]):
        rule = _marking_spaces(backend, normalizers, splitters[0] if splitters else {})
    else:
        rule = PieceRule(f"its pre-tokenizer is {' and '.join(step['type'] for step in splitters)}")
    matched = (token.content[0] for token in backend.added_tokens() if backend.matches(token))
    return replace(
        rule,
        deletes_controls=any(step["type"] == "Precompiled" for step in normalizers),
        token_starts=frozenset(ord(each) for first in matched if first.isascii() for each in (first, first.swapcase())),
    )


def _dropping_spaces(backend: Backend, normalizers: list[Step]) -> PieceRule:
    """As BERT and T5 do."""
    unsafe = [step for step in normalizers if step["type"] not in _WORD_BY_WORD and not _replaces_in_word(step)]
    obstacle = _unsafe_normalizer(unsafe) or _token_obstacle(backend)
    if any(len(backend.normalize(f"a{space}b").split()) != 2 for space in " \n"):
        obstacle = obstacle or "its normalizer joins words"
    ideographs_stand_alone = [step.get("handle_chinese_chars") for step in normalizers] == [True] and not any(
        token.single_word or re.search("[\u4e00-\u9fff]", token.content) for token in backend.added_tokens()
    )
    return PieceRule(
        obstacle, cuts_line_feeds=True, cuts_runs=_may_cut_runs(backend), cuts_ideographs=ideographs_stand_alone
    )


def _byte_level(backend: Backend, normalizers: list[Step], splitters: list[Step]) -> PieceRule:
    """As GPT-2 and RoBERTa do, or with an expression of its own, as Qwen and Llama 3 do."""
    doubtful = [step for step in normalizers if step["type"] not in _KEEPS_SPACES]
    obstacle = _unsafe_normalizer(doubtful) or _token_obstacle(backend)
    *before, last = splitters
    if last.get("use_regex", True) and all(map(_splits_finer, before)):
        # A run of spaces stays whole in front of a split-off digit.
        return PieceRule(obstacle, cuts_line_feeds=True, cuts_runs=not before and _may_cut_runs(backend))
    split = {"type": "Split", "behavior": "Isolated", "invert": False}
    is_known = any(before == [split | {"pattern": {"Regex": each}}] for each in _WORD_EXPRESSIONS.values())
    if not is_known or last.get("use_regex", True) or last["add_prefix_space"]:
        return PieceRule("its pre-tokenizer splits words in a way of its own")
    return PieceRule(obstacle, cuts_runs=_may_cut_runs(backend))


def _marking_spaces(backend: Backend, normalizers: list[Step], splitter: Step) -> PieceRule:
    """As DeBERTa-v3, Llama 2 and Gemma do: a space becomes a mark that starts a token.

    These treat the text after an added token as a new one, and may join or strip spaces, also those that a normalizer
    makes. So a piece may end only in a character that ends no added token, and stays visible.
    """
    added = [token for token in backend.added_tokens() if backend.matches(token)]
    obstacle = _unsafe_normalizer([step for step in normalizers if not _suits_marks(step)])
    obstacle = obstacle or _reaching_token([token for token in added if not _stays_in_piece(backend, token)])
    space = _MARK if splitter.get("type") != "Metaspace" else " "
    barred = {token.content[-1] for token in added}
    if splitter.get("replacement", _MARK) != _MARK or splitter.get("pattern", {"String": " "}) != {"String": " "}:
        obstacle = obstacle or "its pre-tokenizer splits words in a way of its own"
    elif splitter.get("invert") or not backend.normalize("a b").endswith((f"a{space}b", f"a{_MARK}b")):
        obstacle = obstacle or "it does not mark spaces"
    elif not (splitter.get("type") == "Metaspace" and splitter.get("split", True)):
        # Words are not split apart, so it is for the vocabulary to show that no token reaches across a cut.
        entries = "\0".join(backend.vocabulary()) if backend.merges_locally() else ""
        if f"\0{_MARK}\0" not in f"\0{entries}\0" or re.search(f"<0x..>{_MARK}", entries):
            obstacle = obstacle or "it does not split words, and its model looks at whole texts"
        barred |= set(re.findall(f"(?s)(.)(?={_MARK})", entries))

    @cache
    def may_end_piece(character: str) -> bool:
        alone = backend.normalize(f"a{character}")
        stays = len(alone) > len(backend.normalize("a")) and is_visible(alone[-1]) and alone[-1] != _MARK
        is_apart = backend.normalize(f"a{character} b") in (f"{alone} b", f"{alone}{_MARK}b")
        # SentencePiece's normalizer swallows a combining mark along with an odd space before it.
        stays = stays and is_visible(backend.normalize(f"a\xa0{character}")[-1].replace(_MARK, " "))
        return is_visible(character) and stays and is_apart and barred.isdisjoint((character, alone[-1]))

    if not may_end_piece("a"):  # the word behind which pieces are encoded
        obstacle = obstacle or "its tokens reach across spaces"
    is_space = backend.normalize("a\nb") == backend.normalize("a b")
    return PieceRule(obstacle, may_end_piece, cuts_line_feeds=is_space)


def _suits_marks(step: Step) -> bool:
    of_spaces = step["type"] == "Replace" and step["pattern"] in ({"String": " "}, {"Regex": " {2,}"})
    at_edges = step["type"] == "Strip" or step == {"type": "Prepend", "prepend": _MARK}
    by_character = step["type"] in _WORD_BY_WORD - {"BertNormalizer"}
    return (of_spaces and step["content"] in (" ", _MARK)) or at_edges or by_character


def _stays_in_piece(backend: Backend, token: AddedToken) -> bool:
    """One that is matched after normalizing may be written in other characters than its own."""
    is_literal = not token.normalized or not backend.steps("normalizer")
    return is_literal and (_is_word(token.content) or (token.content.isspace() and not token.single_word))


def _unsafe_normalizer(unsafe: list[Step]) -> str | None:
    return f"it has a {unsafe[0]['type']} normalizer" if unsafe else None


def _reaching_token(tokens: list[AddedToken]) -> str | None:
    return f"its added token {tokens[0].content!r} can reach across a space" if tokens else None


def _splits_finer(step: Step) -> bool:
    return step["type"] in _SPLITS_FINER and step.get("behavior", "Isolated") == "Isolated"


def _replaces_in_word(step: Step) -> bool:
    return step["type"] == "Replace" and _is_word(step["pattern"].get("String", "")) and _is_word(step["content"])


def _is_word(text: str) -> bool:
    return text.split() == [text]


def _may_cut_runs(backend: Backend) -> bool:
    """A run of spaces stays whole inside a token that takes spaces."""
    return not any(each.content.isspace() or (each.lstrip and backend.matches(each)) for each in backend.added_tokens())


def _token_obstacle(backend: Backend) -> str | None:
    def reaches(token: AddedToken) -> bool:
        content = backend.normalize(token.content) if token.normalized else token.content
        is_run_of_spaces = not token.content.strip(" ") and content == token.content and not token.single_word
        return (token.rstrip and backend.matches(token)) or not (_is_word(content) or is_run_of_spaces)

    return _reaching_token(list(filter(reaches, backend.added_tokens())))
