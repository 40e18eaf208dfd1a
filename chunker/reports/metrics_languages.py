"""The words of a text, as a score counts them in each language."""

import re
import string
import unicodedata
from dataclasses import dataclass

from chunker.text import UNSPACED

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
# MLQA's languages that have articles. It takes the Arabic one out even inside a word.
_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "es": r"\b(?:un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(?:ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(?:của|là|cái|chiếc|những)\b",
    "ar": "ال",
}
_CHINESE_WORD = re.compile(r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+")
_BY_CHARACTER = ("ja", "th", "lo", "km", "my", "bo", "dz", "yue")


@dataclass(frozen=True)
class Language:
    code: str | None = None  # None stands for SQuAD's rules

    @classmethod
    def named(cls, name: str | None) -> "Language":
        """A region or script, as in `zh-TW`, makes no difference."""
        if name is None:
            return cls()
        if not (tag := re.fullmatch(r"([a-z]{2}|yue)([-_][a-z0-9]+)*", str(name).lower())):
            raise ValueError(
                f"a language is named by its code of two letters, such as en, de, zh, ja or th, and not as {name!r}"
            )
        return cls(tag[1])

    @property
    def splits_without_spaces(self) -> bool:
        return self.code in ("zh", *_BY_CHARACTER)

    def cannot_split(self, text: str) -> bool:
        """Whether this leaves a run of a script without spaces in one piece, as the rules for Chinese do with Thai."""
        return bool(UNSPACED.search(text)) and any(len(UNSPACED.findall(word)) > 1 for word in self.words(text))

    def words(self, text: str) -> list[str]:
        """In lower case, without punctuation and articles."""
        text = text.lower().translate(_ASCII_PUNCTUATION)
        if self.code:
            text = "".join(each for each in text if not unicodedata.category(each).startswith("P"))
        if articles := _ARTICLES.get(self.code or "en"):
            text = re.sub(articles, " ", text)
        if self.code == "zh":
            return _CHINESE_WORD.findall(text)
        return list("".join(text.split())) if self.code in _BY_CHARACTER else text.split()
