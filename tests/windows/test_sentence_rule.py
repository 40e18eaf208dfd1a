"""Where sentences end, whatever the tokenizer."""

import numpy as np
import pytest

from chunker.windows.sentences import Document
from chunker.windows.setup import OUTPUT_VERSION


def by_characters(text):
    """A document in which each character is a token."""
    return Document(text, np.arange(len(text), dtype=np.int32)[:, None] + np.array([0, 1], np.int32), OUTPUT_VERSION)


@pytest.mark.parametrize(
    "sentences",
    [
        "It left. |Did it? |Yes! |Well… |Maybe...  |Not?! |No",
        'He said "Leave." |(She went.) |*Indeed.* |Then 3.14 and a.b.org stayed.',
        "Prof. Watson saw No. 3 in Alder v. Birch. |Holm et al. [2011] paid approx. 30 euros etc. and left. |Yes",
        "Messrs. Holm pay approx. USD 30 incl. VAT under art. IV, para. (b) of Sched. A to start. |Yes",
        "It is agreed. |4.2 Notice is given. |5. Rent is due. (3) days. |Привет. ещё\n\n|So.\n\n|2 more",
        "It left.[1] |It sank.[2][13] |See 船开了。[5]|对",
        "A line\nand the next\r\nand a third",
        "Title\n\n|Text \r\n \t\r\n\r\n|More\u2029|An old\rMac\r\r|End",
        "Dr. Watson came.\n|Then left.",
        "Er sagte: „Gehen.“ |»Genau.« |Prima. |»Nein«",
        "Il dit : « Allez. » |Elle va.",
        "Паром ушёл. |Куда? |«В Берген!» |Да",
        "船开了。|“去哪里？”|卑尔根！！|真的吗?|“对!”真的!|圆周率是3.14。",
        "「出ました。」|本当ですか？|はい．|値は３．１４です｡|終",
        "غادرت السفينة. |إلى أين؟ |إلى بيرغن.\u200f |جہاز چلا گیا۔ |نعم",
        "नाव चली गई। |कहाँ॥|वहाँ",
        "Նավը գնաց։ |መርከቡ ሄደ።|Πού\u037e |သွားပြီ။|ចេញ។|སོང་།|a",
    ],
)
def test_where_sentences_end(sentences):
    text = sentences.replace("|", "")
    starts, stops, *_ = by_characters(text).segments(0, 0, len(text))
    assert [text[a:b] for a, b in zip(starts, stops, strict=True)] == [each.strip() for each in sentences.split("|")]


@pytest.mark.parametrize("text", [".", ". ", "。", "\n", "\n ", "\r ", ".)", "[1]", "a", "a ", " ", "| a | 12 |\n"])
@pytest.mark.parametrize("frame", ["{}", "a.{}b"])
@pytest.mark.slow
def test_a_long_run_of_one_thing_is_covered(text, frame):
    """At this size, work that grew with the square of the length would not end."""
    text = frame.format(text * (300_000 // len(text)))
    starts, stops = np.array(by_characters(text).cut(300, 100)).reshape(-1, 2).T
    assert (stops - starts).max() <= 300
    assert (stops[:-1] - starts[1:] <= 100).all()
    assert len(starts) <= len(text) // 190 + 2
    left_out = (text[a:b] for a, b in zip([0, *stops], [*starts, len(text)], strict=True))
    assert not "".join(left_out).strip()
