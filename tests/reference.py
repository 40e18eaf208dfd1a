"""The rules for windows and labels, one token at a time. It shares no code with chunker."""

from functools import cache

from tokenizers import Tokenizer

from tests.support import tokenizer_folder


@cache
def plain_tokenizer(name):
    tokenizer = Tokenizer.from_file(str(tokenizer_folder(name) / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer


def reference_windows(name, question, context, spans, max_length, stride, question_first=True):
    """One row's windows, or None for a bad row. `spans` are the characters of its answers."""
    tokenizer, texts = plain_tokenizer(name), (question.lstrip(), context)
    if not question.strip() or not context.strip():
        return None
    pair = tokenizer.encode(*(texts if question_first else texts[::-1]))
    ids, types, offsets, from_template = pair.ids, pair.type_ids, pair.offsets, pair.special_tokens_mask
    own = [at for at in range(len(ids)) if not from_template[at]]
    asked = len(tokenizer.encode(texts[0], add_special_tokens=False))
    inside = own[asked:] if question_first else own[: len(own) - asked]
    room = max_length - (len(ids) - len(inside))
    if not inside or (len(inside) > room and room <= stride):
        return None
    answers = [[at for at in inside if offsets[at][0] < end and offsets[at][1] > start] for start, end in spans]
    if answers and not any(answers):
        return None

    windows, first = [], 0
    while True:
        held = inside[first : first + room]
        places = [*range(inside[0]), *held, *range(inside[-1] + 1, len(ids))]
        whole = next((tokens for tokens in answers if tokens and held[0] <= tokens[0] and tokens[-1] <= held[-1]), None)
        is_cls = [from_template[at] and tokenizer.id_to_token(ids[at]) in ("[CLS]", "<cls>", "<s>") for at in places]
        cls = is_cls.index(True) if True in is_cls else 0
        windows.append(
            {
                "input_ids": [ids[at] for at in places],
                "token_type_ids": [types[at] for at in places],
                "offset_mapping": [list(offsets[at]) if held[0] <= at <= held[-1] else None for at in places],
                "start_positions": places.index(whole[0]) if whole else cls,
                "end_positions": places.index(whole[-1]) if whole else cls,
                "has_answer": bool(whole),
                "window_index": len(windows),
                "context_start": inside[0],
                "context_end": inside[0] + len(held),
                "length": len(places),
            }
        )
        if held[-1] == inside[-1]:
            return windows
        first += room - stride


def reference_output(name, rows, **settings):
    """For rows whose answers are at their offsets."""
    found = []
    for index, row in enumerate(rows):
        given = zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True)
        spans = [(at + text.index(text.strip()), at + len(text.rstrip())) for text, at in given if text.strip()]
        for window in reference_windows(name, row["question"], row["context"], spans, **settings) or ():
            found.append(window | {"sample_index": index, "example_id": str(row.get("id", index))})
    return found
