"""Where a text may be cut into pieces that tokenize alone as they do in the whole.

A cut lies before a space or line feed that follows anything but white space. For most tokenizers one also lies before
the last of a run of them, so that indentation does not make a known word a new piece. Cuts are exact only for some
tokenizers, so their parts are held against a list of those for which they are known to be.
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
    cuts_runs: bool
    deletes_controls: bool

    def marks(self, data: Array) -> Array:
        """For each byte of UTF-8, whether a cut lies before it."""
        spaces: Array = (data == 0x20) | (data == 0x0A)
        # ASCII's white space and control characters all lie at or below the space.
        marks = np.zeros_like(spaces)
        marks[1:] = spaces[1:] & (data[:-1] > 0x20)
        wide = np.flatnonzero(marks[1:] & (data[:-1] >= 0x80))
        last_three = sum(data.take(wide - back, mode="clip").astype(np.int32) << (8 * back) for back in range(3))
        after_space = np.isin(last_three, _WIDE_SPACE_CODES[3]) | np.isin(last_three & 0xFFFF, _WIDE_SPACE_CODES[2])
        marks[wide[after_space] + 1] = False
        if self.cuts_runs:
            marks[1:-1] |= spaces[:-2] & spaces[1:-1] & (data[2:].view(np.int8) > 0x20)
        return marks

    def deleted_controls(self, data: Array) -> Array:
        """The positions of the characters that make a text unfit for cutting."""
        if not self.deletes_controls:
            return np.empty(0, np.int64)
        at = np.flatnonzero((data < 0x20) | (data == 0x7F) | (data == 0xC2))
        codes = np.where(data[at] == 0xC2, data.take(at + 1, mode="clip"), data[at])
        return at[np.isin(codes, list(map(ord, DELETED_CONTROLS)))]


def cut_rule(backend: Backend) -> CutRule:
    normalizers, splitters = backend.steps("normalizer"), backend.steps("pre_tokenizer")
    obstacle = _step_obstacle(normalizers, splitters) or _token_obstacle(backend)
    if not obstacle and any(len(backend.normalize(f"a{space}b").split()) != 2 for space in " \n"):
        obstacle = "its normalizer joins words"
    # A run of spaces stays whole in front of a split-off digit, and inside a token that takes spaces.
    keeps_runs = (len(splitters) > 1 and splitters[-1]["type"] == "ByteLevel") or any(
        token.content.isspace() or (token.lstrip and backend.matches(token)) for token in backend.added_tokens()
    )
    return CutRule(obstacle, not keeps_runs, any(step["type"] == "Precompiled" for step in normalizers))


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
        if (token.rstrip and backend.matches(token)) or not (_is_word(content) or is_run_of_spaces):
            return f"its added token {token.content!r} can reach across a space"
    return None
