"""Where a text may be split into pieces that get the same tokens alone as they do in the whole.

A border lies before a space that follows anything but white space. Depending on the tokenizer, one also lies before a
line feed, before each Chinese character, and before the last of a run of spaces, so that indentation does not make a
known word a new piece. A tokenizer gets borders only if they are known to be exact for each of its steps.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from chunker.arrays import Array
from chunker.tokens.backend import AddedToken, Backend

_Step: TypeAlias = dict[str, Any]

# SentencePiece's normalizer deletes these, and the library then shifts offsets in a way that depends on the whole text.
DELETED_CONTROLS = frozenset(map(chr, [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]))

_MARK = "▁"  # what SentencePiece writes for a space
_UNKNOWN_SPLITTING = "its pre-tokenizer splits words in a way of its own"
# Kinds of pre-tokenizers:
_DROPS_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_SPLITS_FINER = {"Digits", "Punctuation"}
# Kinds of normalizers. The latter may make or remove white space, which matters only to a pre-tokenizer that keeps it.
_KEEPS_SPACES = {"NFC", "Lowercase"}
_WORD_BY_WORD = {*_KEEPS_SPACES, "NFD", "NFKC", "NFKD", "StripAccents", "BertNormalizer", "Precompiled"}

_SUFFIX = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}?|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# No match of these has a space after another character, unless that is white space too.
_WORD_EXPRESSIONS = {
    "Qwen": rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "Llama 3": rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "GPT-4o": rf"{_CASED_WORD}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_SPACES}",
}


@cache
def _is_visible(character: str) -> bool:
    return character > " " and not character.isspace()


@dataclass(frozen=True)
class PieceRule:
    """The borders that one tokenizer allows."""

    obstacle: str | None = None  # why texts are encoded whole, if they are
    may_end_piece: Callable[[str], bool] = _is_visible
    splits_at_line_feeds: bool = False
    splits_runs: bool = False
    splits_ideographs: bool = False
    deletes_controls: bool = False
    token_starts: frozenset[int] = frozenset()  # the first bytes of added tokens, before which a run stays whole

    def borders(self, data: Array, text_starts: Array) -> Array:
        """Return where each piece starts, and where the last one ends. Each text is a start byte and then UTF-8."""
        if self.obstacle:
            return text_starts
        is_border = self.may_be_border(data)
        is_border[text_starts[:-1] + 1] = False
        if self.deletes_controls:  # a text that has one stays whole
            controls = _find_deleted_controls(data[: text_starts[-1]])
            # Not `np.unique`, whose first call imports `numpy.ma`, in every worker.
            for following in set(np.searchsorted(text_starts, controls, "right").tolist()):
                is_border[text_starts[following - 1] : text_starts[following]] = False
        is_border[text_starts] = True
        return np.flatnonzero(is_border)

    def may_be_border(self, data: Array) -> Array:
        """Tell for each byte of UTF-8 whether a border may lie before it."""
        is_space: Array = data == 0x20
        if self.splits_at_line_feeds:
            is_space |= data == 0x0A
        # ASCII's white space and control characters all lie at or below the space.
        is_border = np.zeros_like(is_space)
        is_border[1:] = is_space[1:] & (data[:-1] > 0x20)
        for code in self._barred_ascii:
            is_border[1:] &= data[:-1] != code
        after_non_ascii = np.flatnonzero(is_border[1:] & (data[:-1] >= 0x80)) + 1
        is_border[after_non_ascii] = self._may_end_before(data, after_non_ascii)
        if self.splits_runs:
            ends_run = is_space[:-2] & is_space[1:-1] & (data[2:].view(np.int8) > 0x20)  # before visible ASCII
            for code in self.token_starts:
                ends_run &= data[2:] != code
            is_border[1:-1] |= ends_run
        # U+4E00 to U+9FFF start with E4 B8 to E9 BF. The subtractions wrap round, so one comparison tests a range.
        if self.splits_ideographs and (data - np.uint8(0xE4)).min() < 6:
            is_border[:-1] |= (data[:-1] - np.uint8(0xE5) < 5) | ((data[:-1] == 0xE4) & (data[1:] >= 0xB8))
        return is_border

    @cached_property
    def _barred_ascii(self) -> list[int]:
        return [code for code in range(0x21, 0x80) if not self.may_end_piece(chr(code))]

    def _may_end_before(self, data: Array, places: Array) -> Array:
        """Tell whether the character before each place may end a piece. Each distinct one is judged once."""
        packed = np.zeros(len(places), np.uint32)  # the character's bytes
        has_more = np.ones(len(places), bool)  # until its first byte is reached
        for back in range(4):
            byte = data.take(places - 1 - back, mode="clip")
            packed |= (byte * has_more).astype(np.uint32) << np.uint32(8 * back)
            has_more &= byte < 0xC0
        distinct, which = np.unique(packed, return_inverse=True)
        characters = [each.to_bytes(4, "big").decode(errors="ignore")[-1] for each in distinct.tolist()]
        return np.array(list(map(self.may_end_piece, characters)), bool)[which]


def _find_deleted_controls(data: Array) -> Array:
    at = np.flatnonzero((data < 0x20) | (data == 0x7F) | (data == 0xC2))
    codes = np.where(data[at] == 0xC2, data.take(at + 1, mode="clip"), data[at])  # U+0080 to U+00BF are C2 and the code
    return at[np.isin(codes, list(map(ord, DELETED_CONTROLS)))]


def piece_rule(backend: Backend) -> PieceRule:
    normalizers = backend.steps("normalizer")
    splitters = backend.steps("pre_tokenizer")
    kinds = [step["type"] for step in splitters]
    main_kinds = [step["type"] for step in splitters if not _splits_finer(step)]
    if main_kinds and main_kinds[0] in _DROPS_SPACES and set(main_kinds) <= {*_DROPS_SPACES, "Metaspace"}:
        rule = _rule_for_dropped_spaces(backend, normalizers)
    elif main_kinds in (["ByteLevel"], ["Split", "ByteLevel"]) and kinds[-1] == "ByteLevel":
        rule = _rule_for_bytes(backend, normalizers, splitters)
    elif kinds in ([], ["Metaspace"], ["Split"]):
        rule = _rule_for_marked_spaces(backend, normalizers, splitters[0] if splitters else {})
    else:
        rule = PieceRule(f"its pre-tokenizer is {' and '.join(kinds)}")
    initials = "".join(token.content[0] for token in backend.added_tokens() if backend.matches(token))
    ascii_initials = initials.encode("ascii", errors="ignore")
    return replace(
        rule,
        deletes_controls=any(step["type"] == "Precompiled" for step in normalizers),
        token_starts=frozenset(ascii_initials + ascii_initials.swapcase()),
    )


def _rule_for_dropped_spaces(backend: Backend, normalizers: list[_Step]) -> PieceRule:
    """Make the rule for a tokenizer that splits at white space and drops it, as BERT and T5 do."""
    unsafe = [step for step in normalizers if step["type"] not in _WORD_BY_WORD and not _replaces_in_word(step)]
    obstacle = _normalizer_obstacle(unsafe) or _token_obstacle(backend, _crosses_space)
    if any(len(backend.normalize(f"a{space}b").split()) != 2 for space in " \n"):
        obstacle = obstacle or "its normalizer joins words"
    splits_ideographs = [step.get("handle_chinese_chars") for step in normalizers] == [True]
    if any(token.single_word or re.search("[\u4e00-\u9fff]", token.content) for token in backend.added_tokens()):
        splits_ideographs = False
    return PieceRule(
        obstacle, splits_at_line_feeds=True, splits_runs=_may_split_runs(backend), splits_ideographs=splits_ideographs
    )


def _rule_for_bytes(backend: Backend, normalizers: list[_Step], splitters: list[_Step]) -> PieceRule:
    """Make the rule for a byte-level tokenizer, with GPT-2's expression for words or with one like Qwen's."""
    unsafe = [step for step in normalizers if step["type"] not in _KEEPS_SPACES]
    obstacle = _normalizer_obstacle(unsafe) or _token_obstacle(backend, _crosses_space)
    *earlier, byte_level = splitters
    has_gpt2_expression = byte_level.get("use_regex", True)
    if has_gpt2_expression and all(map(_splits_finer, earlier)):
        # A run of spaces stays whole in front of a split-off digit.
        return PieceRule(obstacle, splits_at_line_feeds=True, splits_runs=not earlier and _may_split_runs(backend))
    split = {"type": "Split", "behavior": "Isolated", "invert": False}
    is_known = any(earlier == [split | {"pattern": {"Regex": each}}] for each in _WORD_EXPRESSIONS.values())
    if not is_known or has_gpt2_expression or byte_level["add_prefix_space"]:
        return PieceRule(_UNKNOWN_SPLITTING)
    return PieceRule(obstacle, splits_runs=_may_split_runs(backend))


def _rule_for_marked_spaces(backend: Backend, normalizers: list[_Step], splitter: _Step) -> PieceRule:
    """Make the rule for a tokenizer that turns a space into a mark that starts a token, as Llama 2 and Gemma do.

    These treat the text after an added token as a new one, and may join or strip spaces, also those that a normalizer
    makes. So a piece may end only in a character that ends no added token, and stays visible.
    """
    unsafe = [step for step in normalizers if not _suits_marks(step)]
    obstacle = _normalizer_obstacle(unsafe) or _token_obstacle(backend, _crosses_mark)
    is_metaspace = splitter.get("type") == "Metaspace"
    space = " " if is_metaspace else _MARK
    barred = {token.content[-1] for token in backend.added_tokens() if backend.matches(token)}
    if splitter.get("replacement", _MARK) != _MARK or splitter.get("pattern", {"String": " "}) != {"String": " "}:
        obstacle = obstacle or _UNKNOWN_SPLITTING
    elif splitter.get("invert") or not backend.normalize("a b").endswith((f"a{space}b", f"a{_MARK}b")):
        obstacle = obstacle or "it does not mark spaces"
    elif not (is_metaspace and splitter.get("split", True)):
        # Words are not split apart, so the vocabulary must show that no token reaches across a border.
        entries = "\0".join(backend.vocabulary()) if backend.merges_locally() else ""
        if f"\0{_MARK}\0" not in f"\0{entries}\0" or re.search(f"<0x..>{_MARK}", entries):
            obstacle = obstacle or "it does not split words, and its model looks at whole texts"
        barred |= set(re.findall(f"(?s)(.)(?={_MARK})", entries))

    @cache
    def may_end_piece(character: str) -> bool:
        word = backend.normalize(f"a{character}")
        if len(word) <= len(backend.normalize("a")):
            return False
        # SentencePiece's normalizer swallows a combining mark along with an odd space before it.
        after_odd_space = backend.normalize(f"a\xa0{character}")
        stays_visible = all(_is_visible(each) and each != _MARK for each in (word[-1], after_odd_space[-1]))
        stays_apart = backend.normalize(f"a{character} b") in (f"{word} b", f"{word}{_MARK}b")
        return _is_visible(character) and stays_visible and stays_apart and barred.isdisjoint((character, word[-1]))

    if not may_end_piece("a"):  # the word behind which pieces are encoded
        obstacle = obstacle or "its tokens reach across spaces"
    line_feed_is_space = backend.normalize("a\nb") == backend.normalize("a b")
    return PieceRule(obstacle, may_end_piece, splits_at_line_feeds=line_feed_is_space)


def _normalizer_obstacle(unsafe: list[_Step]) -> str | None:
    return f"it has a {unsafe[0]['type']} normalizer" if unsafe else None


def _token_obstacle(backend: Backend, crosses: Callable[[Backend, AddedToken], bool]) -> str | None:
    for token in backend.added_tokens():
        if crosses(backend, token):
            return f"its added token {token.content!r} can reach across a space"
    return None


def _crosses_space(backend: Backend, token: AddedToken) -> bool:
    if token.rstrip and backend.matches(token):
        return True
    content = backend.normalize(token.content) if token.normalized else token.content
    is_run_of_spaces = not token.content.strip(" ") and content == token.content and not token.single_word
    return not (_is_word(content) or is_run_of_spaces)


def _crosses_mark(backend: Backend, token: AddedToken) -> bool:
    if not backend.matches(token):
        return False
    if token.normalized and backend.steps("normalizer"):  # it may be written in other characters than its own
        return True
    is_white_space = token.content.isspace() and not token.single_word
    return not (_is_word(token.content) or is_white_space)


def _may_split_runs(backend: Backend) -> bool:
    """Tell whether no added token takes spaces, since a run of them must stay whole inside such a token."""
    return not any(each.content.isspace() or (each.lstrip and backend.matches(each)) for each in backend.added_tokens())


def _suits_marks(step: _Step) -> bool:
    if step["type"] == "Replace":
        return step["pattern"] in ({"String": " "}, {"Regex": " {2,}"}) and step["content"] in (" ", _MARK)
    changes_only_ends = step["type"] == "Strip" or step == {"type": "Prepend", "prepend": _MARK}
    return changes_only_ends or step["type"] in _WORD_BY_WORD - {"BertNormalizer"}


def _splits_finer(step: _Step) -> bool:
    return step["type"] in _SPLITS_FINER and step.get("behavior", "Isolated") == "Isolated"


def _replaces_in_word(step: _Step) -> bool:
    return step["type"] == "Replace" and _is_word(step["pattern"].get("String", "")) and _is_word(step["content"])


def _is_word(text: str) -> bool:
    return text.split() == [text]
