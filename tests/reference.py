"""The rules for windows and labels, one token at a time. It shares no code with chunker."""

import json
import math
import re
import string
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

from tokenizers import Tokenizer

from tests.support import tokenizer_folder


@dataclass(frozen=True)
class WindowSettings:
    max_length: int = 384
    stride: int = 128
    question_first: bool = True
    max_question_tokens: int | None = None
    question_room: int | None = None
    max_windows: int | None = None
    global_attention: str = "none"
    template: str | None = None
    boundaries: str | None = None
    top_k: int | None = None
    ranker: str | None = None
    system: str | None = None


@dataclass(frozen=True)
class LabelSettings:
    negatives: float = 1.0
    partial: str = "negative"
    seed: int = 0
    answers: str = "first"
    target: str = "span"
    no_answer_text: str = ""
    max_target_tokens: int | None = None


@dataclass(frozen=True)
class Token:
    id: int
    type_id: int
    offset: tuple[int, int]
    is_special: bool


@cache
def plain_tokenizer(name, match_special_text=False):
    tokenizer = Tokenizer.from_file(str(tokenizer_folder(name) / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = not match_special_text
    return tokenizer


def encode(tokenizer, *texts):
    """One text or a pair, with the special tokens that the tokenizer puts round it."""
    found = tokenizer.encode(*texts)
    return list(map(Token, found.ids, found.type_ids, found.offsets, found.special_tokens_mask))


def own_tokens(tokenizer, *texts):
    return [token for token in encode(tokenizer, *texts) if not token.is_special]


def framed(tokenizer, *texts):
    """Parts, which are pairs of a role and its tokens. Each of `texts` is a list of parts, and gets special tokens."""
    parts, seen, length = [], 0, len(own_tokens(tokenizer, "a"))
    for token in encode(tokenizer, *["a"] * len(texts)):
        if token.is_special:
            parts.append(("special", [token]))
            continue
        if seen % length == 0:
            parts += texts[seen // length]
        seen += 1
    return parts


def pair_parts(name, question, context, question_first):
    tokenizer = plain_tokenizer(name)
    roles, texts = ["question", "context"], [question, context]
    if not question_first:
        roles, texts = roles[::-1], texts[::-1]
    tokens, first = own_tokens(tokenizer, *texts), len(own_tokens(tokenizer, texts[0]))
    return framed(tokenizer, [(roles[0], tokens[:first])], [(roles[1], tokens[first:])])


def template_parts(name, question, context, template):
    tokenizer, parts = plain_tokenizer(name), []
    # SentencePiece starts every text with a space, which stands for the template's own.
    adds_space = tokenizer.id_to_token(own_tokens(tokenizer, "a")[0].id).startswith("▁")
    for piece in re.split(r"(\{question\}|\{context\})", template):
        if piece == "{question}":
            parts.append(("question", own_tokens(tokenizer, question)))
        elif piece == "{context}":
            parts.append(("context", own_tokens(tokenizer, context)))
        else:
            words = piece.removesuffix(" ") if adds_space else piece
            parts.append(("words", own_tokens(plain_tokenizer(name, match_special_text=True), words)))
    return framed(tokenizer, parts)


def chat_parts(name, question, context, windows):
    """For SmolLM2, whose template is ChatML, and for a config that has a message and a system message."""
    turns = f"<|im_start|>system\n{windows.system}<|im_end|>\n<|im_start|>user\n{windows.template}<|im_end|>\n"
    return template_parts(name, question, context, f"{turns}<|im_start|>assistant\n")


def with_reply(name, window, text, limit):
    """A chat window, from its prompt."""
    reply = target_ids(name, text, limit)
    if len(reply) < limit:
        reply = [*reply, plain_tokenizer(name).token_to_id("<|im_end|>")]
    after = {"input_ids": reply, "offset_mapping": [None] * len(reply), "length": len(reply)}
    after |= {name: [0] * len(reply) for name in ("token_type_ids", "global_attention_mask") if name in window}
    return {name: window[name] + more for name, more in after.items()} | {
        "labels": [-100] * window["length"] + reply,
        "attention_mask": [1] * (window["length"] + len(reply)),
        "prompt_length": window["length"],
    }


def window_of(name, parts, global_attention):
    """The columns that need no answer, and the place of the CLS token, or 0."""
    question_part = [role for role, _ in parts].index("question")
    ids, types, offsets, up_to_question, cls_places = [], [], [], [], []
    for number, (role, tokens) in enumerate(parts):
        if role == "context":
            context_start, context_end = len(ids), len(ids) + len(tokens)
        for token in tokens:
            if role == "special" and plain_tokenizer(name).id_to_token(token.id) in ("[CLS]", "<cls>", "<s>"):
                cls_places.append(len(ids))
            ids.append(token.id)
            types.append(token.type_id)
            offsets.append(list(token.offset) if role == "context" else None)
            up_to_question.append(int(number <= question_part and role != "context"))
    cls = cls_places[0] if cls_places else 0
    window = {
        "input_ids": ids,
        "token_type_ids": types,
        "offset_mapping": offsets,
        "context_start": context_start,
        "context_end": context_end,
        "length": len(ids),
    }
    if global_attention == "cls":
        window["global_attention_mask"] = [int(at == cls) for at in range(len(ids))]
    elif global_attention == "question":
        window["global_attention_mask"] = up_to_question
    return window, cls


def placed_answers(row, context_tokens):
    """The text of each answer that is not blank, and the numbers of the context's tokens that overlap it."""
    answers = []
    for given, at in zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True):
        if text := given.strip():
            start, end = at + given.index(text), at + len(given.rstrip())
            overlapping = [
                n for n, each in enumerate(context_tokens) if each.offset[0] < end and each.offset[1] > start
            ]
            answers.append((text, overlapping))
    return answers


def target_ids(name, text, limit):
    """Tokens are taken off the text's end, and never from the special tokens."""
    tokens = encode(plain_tokenizer(name), text)
    while limit and len(tokens) > limit:
        del tokens[max(at for at, token in enumerate(tokens) if not token.is_special)]
    return [token.id for token in tokens]


def split_mix_64(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def keeps_negative(labels, sample_index, window_index):
    state = 0
    for key in (labels.seed, sample_index, window_index):
        state = split_mix_64(state + key)
    return (state >> 11) / 2**53 < labels.negatives


def labelling_answers(answers, held, labels):
    """The text, first and last token of each answer that a window with the context tokens `held` is given for."""
    texts = {}
    for text, tokens in answers:
        if tokens[0] in held and tokens[-1] in held:
            texts.setdefault((tokens[0], tokens[-1]), text)
    whole = [(text, first, last) for (first, last), text in texts.items()]
    return whole if labels.answers == "each" else whole[:1]


def all_quotes(row, context_tokens, held):
    """The target of a window with `answers: all`. Of answers with the same tokens, only the first is considered."""
    whole = {}
    for given, at in zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True):
        alone = {"answers": {"text": [given], "answer_start": [at]}}
        for text, tokens in placed_answers(alone, context_tokens):
            if tokens and tokens[0] in held and tokens[-1] in held:
                start = at + given.index(text)
                whole.setdefault((tokens[0], tokens[-1]), (start, start + len(text), text))
    lines, reached = [], 0
    for start, end, text in sorted(whole.values(), key=lambda each: (each[1], -each[0])):
        line = re.sub(r"\s*[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*", " ", text)
        if start >= reached and line not in lines:
            lines.append(line)
            reached = end
    return " \n".join(lines)


def token_cuts(length, room, stride):
    """The numbers of the context's tokens in each window."""
    first = 0
    while first + room < length:
        yield range(first, first + room)
        first += room - stride
    yield range(first, length)


def may_be_abbreviated(before, after):
    """Whether a full stop between these texts may end an abbreviation."""
    word = re.search(r"\w*\Z", before)[0]
    is_short = 1 <= len(word) <= (4 if word[:1].isupper() else 2)
    clause = re.match(r"[(\[]?\d[\d.]*\.\d*\s+(\S)", after)
    is_number = re.match(r"[(\[]?\d", after) and not (clause and clause[1].isupper())
    return is_short or is_number or after[:1].islower()


def sentence_ends(text):
    """The place after each. It knows only the marks that the property tests write."""
    for at, character in enumerate(text):
        rest = text[at + 1 :]
        if character in ".?!" and (after := rest.lstrip("\"')"))[:1].isspace():
            if character != "." or not may_be_abbreviated(text[:at], after.lstrip()):
                yield len(text) - len(after)
        elif character in "。؟।":
            yield len(text) - len(rest.lstrip("。؟।\"')"))
        elif character == "\n" and "\n" in rest and not rest.partition("\n")[0].strip():
            yield at


def split(text, tokens, part, level):
    """Divides the numbers of some tokens. The levels are sentences, joined sentences, words, characters and tokens."""
    if level == 4:
        return [[number] for number in part]
    spaces = [at for at, each in enumerate(text) if each.isspace()]
    parts, rest = [], part
    for at in [sentence_ends(text), sentence_ends(text), spaces, range(len(text))][level]:
        before = [number for number in rest if tokens[number].offset[0] < len(text[:at].rstrip())]
        after = [number for number in rest if tokens[number].offset[1] > len(text) - len(text[at:].lstrip())]
        if level == 1:
            after = [number for number in after if number not in before]
        if after and (before or parts) and not set(before) & set(after):
            parts, rest = [*parts, before] if before else parts, after
    return [*parts, rest]


def sentence_cuts(text, tokens, room, stride):
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    whole = [number for number, token in enumerate(tokens) if token.offset[0] < end and token.offset[1] > start]
    whole = whole or list(range(len(tokens)))
    first = done = whole[0]
    while True:
        parts, level = [whole], 0
        while not (fitting := [part for part in parts if done <= part[-1] < first + room]):
            parts, level = split(text, tokens, next(part for part in parts if part[-1] >= done), level), level + 1
        done = fitting[-1][-1] + 1
        yield range(first, done)
        if done > whole[-1]:
            return
        new = next(part for part in parts if part[0] >= done)
        first = min([new[0], *(part[0] for part in parts if part[0] >= done - stride and new[-1] < part[0] + room)])


def kind_of(character):
    if unicodedata.category(character)[0] == "M" or character == "\xad" or "\u1160" <= character <= "\u11ff":
        return "mark"
    if not character.isalnum():
        return "separator"
    scripts = (
        "CJK",
        "HIRAGANA",
        "KATAKANA",
        "HALFWIDTH KATA",
        "HANGUL",
        "THAI",
        "LAO",
        "TIBETAN",
        "MYANMAR",
        "KHMER",
    )
    return "syllable" if unicodedata.name(character, "").startswith(scripts) else "letter"


def words_of(text):
    """Each word of a text that `top_k` compares, with the character at which it starts."""
    pieces = [["separator", 0, ""]]
    for at, character in enumerate(text):
        kind = kind_of(character)
        if kind == "mark" or kind == pieces[-1][0] == "letter":
            pieces[-1][2] += character
        else:
            pieces.append([kind, at, character])
    spelled = [(at, piece) for kind, at, piece in pieces if kind != "separator"]
    spelled += [(one[1], one[2] + two[2]) for one, two in pairwise(pieces) if one[0] == two[0] == "syllable"]
    words = []
    for at, spelling in spelled:
        parts = unicodedata.normalize("NFKD", spelling).casefold()
        word = unicodedata.normalize("NFC", "".join(c for c in parts if c != "\xad" and not "\u0300" <= c <= "\u036f"))
        words.append((at, word))
        if len(word) > 6 and not word[0].isdigit():
            words.append((at, word[:6]))
    return words


def part_of(at, length):
    """In which of a document's eleven parts a character lies."""
    if at < 2000:
        return at // 1000
    return 2 + sum(at >= 2000 + max(length - 3000, 0) * number // 8 for number in range(1, 9))


def best_windows(windows, row, settings):
    """Their numbers. A window is a list of tokens."""
    if not settings.top_k:
        return range(len(windows))
    lessons = json.loads(Path(settings.ranker).read_bytes())["questions"] if settings.ranker else {}
    lesson = lessons.get(" ".join(unicodedata.normalize("NFD", row["question"]).casefold().split()))
    weights = lesson["words"] if lesson else {word: 1 for _, word in words_of(row["question"])}
    words = words_of(row["context"])
    spans = [range(window[0].offset[0], window[-1].offset[1]) for window in windows]
    held = [[word for at, word in words if at in span] for span in spans]
    average = sum(map(len, windows)) / len(windows)

    def gain(word, number):
        holding, times = sum(word in each for each in held), held[number].count(word)
        rarity = math.log(1 + (len(windows) - holding + 0.5) / (holding + 0.5))
        return weights[word] * rarity * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * len(windows[number]) / average))

    def score(number):
        gains = [gain(word, number) for word in weights]
        if lesson and spans[number]:
            parts = [lesson["parts"][part_of(at, len(row["context"]))] for at in spans[number]]
            gains.append(math.log(math.fsum(parts) / len(parts)))
        return round(math.fsum(gains), 8)

    order = sorted(range(len(windows)), key=lambda number: -score(number))
    if order.index(0) > 2:
        order.remove(0)
        order.insert(2, 0)
    return sorted(order[: settings.top_k])


def is_deleted(character):
    """Whether SentencePiece takes this control character out."""
    return ord(character) in (*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F)


@cache
def is_sentencepiece(name):
    return '"Precompiled"' in plain_tokenizer(name).to_str()


def reference_windows(name, row, sample_index, windows, labels):
    """One row's windows. A bad row has none."""
    question, context = row["question"].lstrip(), row["context"]
    if not question.strip() or not context.strip():
        return
    if is_deleted(context[0]) and is_sentencepiece(name):
        return  # the library's offsets would be wrong
    if labels.target != "span":
        question, context = question.rstrip(string.whitespace), context.rstrip(string.whitespace)
    is_chat = labels.target == "chat"
    if is_chat:
        parts = chat_parts(name, question, context, windows)
    elif windows.template is None:
        parts = pair_parts(name, question, context, windows.question_first)
    else:
        parts = template_parts(name, question, context, windows.template)
    parts = [(role, tokens[: windows.max_question_tokens] if role == "question" else tokens) for role, tokens in parts]

    inside = dict(parts)["context"]
    room = windows.max_length - sum(len(tokens) for role, tokens in parts if role != "context")
    room -= max((windows.question_room or 0) - len(dict(parts)["question"]), 0)
    room -= labels.max_target_tokens if is_chat else 0
    shared = 0 if windows.max_windows == 1 else windows.stride
    if not inside or (len(inside) > room and room <= shared):
        return
    given = placed_answers(row, inside)
    answers = [(text, tokens) for text, tokens in given if tokens]
    if given and not answers:
        return

    if windows.boundaries == "sentences" or (is_chat and windows.boundaries is None):
        cuts = list(islice(sentence_cuts(context, inside, room, shared), windows.max_windows))
    else:
        cuts = list(islice(token_cuts(len(inside), room, shared), windows.max_windows))
    for window_index in best_windows([[inside[at] for at in held] for held in cuts], row, windows):
        held = cuts[window_index]
        cut = [(role, [tokens[at] for at in held] if role == "context" else tokens) for role, tokens in parts]
        window, cls = window_of(name, cut, windows.global_attention)
        window |= {"sample_index": sample_index, "example_id": str(row.get("id", sample_index))}
        window |= {"window_index": window_index}

        whole, shift = labelling_answers(answers, held, labels), window["context_start"] - held[0]
        found = [(text, start + shift, end + shift) for text, start, end in whole]
        if whole and labels.answers == "all":
            found = [(all_quotes(row, inside, held), cls, cls)]
        is_partial = any(at in held for _, tokens in answers for at in range(tokens[0], tokens[-1] + 1))
        is_dropped = (is_partial and labels.partial == "drop") or not keeps_negative(labels, sample_index, window_index)
        if not whole and not is_dropped:
            found = [(labels.no_answer_text, cls, cls)]
        for text, start, end in found:
            if is_chat:
                label = with_reply(name, window, text, labels.max_target_tokens)
            elif labels.target == "text":
                label = {"labels": target_ids(name, text, labels.max_target_tokens)}
            else:
                label = {"start_positions": start, "end_positions": end}
            yield window | label | {"has_answer": bool(whole)}


def reference_output(name, rows, windows, labels=None):
    """For rows whose answers are at their offsets. `windows` and `labels` are those sections of a config."""
    settings = WindowSettings(**windows), LabelSettings(**labels or {})
    return [window for index, row in enumerate(rows) for window in reference_windows(name, row, index, *settings)]
