"""Pieces of text that tokenizers treat in odd ways."""

from hypothesis import strategies as st

AWKWARD = [
    *(" ", " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\x0b", "\x0c", "\x1c", "\x85", "\xa0", "\u2003"),
    *("\u2028", "\u3000", "\u200b", "\u200d", "\ufeff", "\ufffd", "\x00", "\x01", "\x7f", "\x9f", "\xad"),
    *("a", "the", "Word", "unbelievably", "antidisestablishmentarianism", "x" * 120, "7", "2024", "3.14"),
    *(
        ". Then",
        "! ",
        ".",
        ",",
        "'s",
        "'",
        "``",
        "''",
        "-",
        "##",
        "▁",
        "Ġ",
        "é",
        "e\u0301",
        "\u0301",
        "¨",
        "İ",
        "ΟΔΟΣ",
        "ß",
        "ﬁ",
        "ﷺ",
    ),
    *(
        "大阪",
        "鱻",
        "一",
        "㐀",
        "。",
        "/",
        ">",
        "한",
        "\u1112\u1161",
        "हिन्दी",
        "ก\u0e33",
        "\U0001f6a2",
        "\U0001f1f3\U0001f1f4",
    ),
    *("[SEP]", "[MASK]", "</s>", "<mask>", "<extra_id_0>", "<|endoftext|>", "[NEW]", "|||IP_ADDRESS|||"),
]
fragments = st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cs"])
