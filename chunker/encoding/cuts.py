"""Where a text may be cut into pieces that tokenize alone as they do in the whole.

A cut lies before a space or line feed that follows anything but white space. That is exact only for some tokenizers,
so their parts are held against a list of those for which it is known to be.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.encoding.backend import Backend

_DROPS_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_SPLITS_FINER = {"Digits", "Punctuation"}
_KEEPS_SPACES = {"NFC", "Lowercase"}
# These may make or remove white space, which matters only to a pre-tokenizer that keeps it.
_WORD_BY_WORD = {*_KEEPS_SPACES, "NFD", "NFKC", "NFKD", "StripAccents", "BertNormalizer", "Precompiled"}

_WIDE_SPACES = [chr(code).encode() for code in range(0x80, 0x3001) if chr(code).isspace()]
_WIDE_SPACE_CODES = {width: [int.from_bytes(s, "big") for s in _WIDE_SPACES if len(s) == width] for width in (2, 3)}

# SentencePiece's normalizer deletes these, and the library then shifts offsets in a way that depends on the whole text.
DELETED_CONTROLS = "".join(map(chr, [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]))


@dataclass(frozen=True)
class CutRule:
    obstacle: str | None  # why texts are encoded whole, if they are
    deletes_controls: bool

    def has_deleted_control(self, text: str) -> bool:
        return self.deletes_controls and any(control in text for control in DELETED_CONTROLS)


def cut_rule(backend: Backend) -> CutRule:
    normalizers = backend.steps("normalizer")
    obstacle = _step_obstacle(normalizers, backend.steps("pre_tokenizer")) or _token_obstacle(backend)
    if not obstacle and any(len(backend.normalize(f"a{space}b").split()) != 2 for space in " \n"):
        obstacle = "its normalizer joins words"
    return CutRule(obstacle, any(step["type"] == "Precompiled" for step in normalizers))


def _step_obstacle(normalizers: list[dict[str, Any]], splitters: list[dict[str, Any]]) -> str | None:
    kinds = [step["type"] for step in splitters if not _splits_finer(step)]
    if kinds and kinds[0] in _DROPS_SPACES and set(kinds) <= {*_DROPS_SPACES, "Metaspace"}:
        unsafe = [step for step in normalizers if step["type"] not in _WORD_BY_WORD and not _replaces_in_word(step)]
    elif kinds == ["ByteLevel"] and splitters[-1]["type"] == "ByteLevel" and splitters[-1].get("use_regex", True):
        unsafe = [step for step in normalizers if step["type"] not in _KEEPS_SPACES]
    else:
        return f"its pre-tokenizer is {' and '.join(step['type'] for step in splitters) or 'missing'}"
    return f"it has a {unsafe[0]['type']} normalizer" if unsafe else None


def _splits_finer(step: dict[str, Any]) -> bool:
    return step["type"] in _SPLITS_FINER and step.get("behavior", "Isolated") == "Isolated"


def _replaces_in_word(step: dict[str, Any]) -> bool:
    return step["type"] == "Replace" and _is_word(step["pattern"].get("String", "")) and _is_word(step["content"])


def _is_word(text: str) -> bool:
    return text.split() == [text]


def _token_obstacle(backend: Backend) -> str | None:
    for token in backend.added_tokens():
        content = backend.normalize(token.content) if token.normalized else token.content
        is_run_of_spaces = not token.content.strip(" ") and content == token.content and not token.single_word
        is_matched = backend.match_special_text or not token.special
        if (token.rstrip and is_matched) or not (_is_word(content) or is_run_of_spaces):
            return f"its added token {token.content!r} can reach across a space"
    return None


def cut_marks(data: Array) -> Array:
    """For each byte of UTF-8, whether a cut lies before it."""
    marks: Array = data == 0x20
    marks |= data == 0x0A
    marks[0] = False
    # ASCII's white space and control characters all lie at or below the space.
    marks[1:] &= data[:-1] > 0x20
    wide = np.flatnonzero(marks[1:] & (data[:-1] >= 0x80))
    last_three = sum(data.take(wide - back, mode="clip").astype(np.int32) << (8 * back) for back in range(3))
    after_space = np.isin(last_three, _WIDE_SPACE_CODES[3]) | np.isin(last_three & 0xFFFF, _WIDE_SPACE_CODES[2])
    marks[wide[after_space] + 1] = False
    return marks
