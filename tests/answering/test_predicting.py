"""`predict`, as far as it needs no PyTorch."""

import chunker
from tests.support import label_model, random_rows


def test_predict_gives_what_decode_gives_and_does_so_as_it_goes(either):
    either.run(rows := random_rows(200, 40))
    calls = []
    answers = chunker.predict(either.output, lambda batch: calls.append(1) or label_model(batch), 4, null_threshold=0)
    first = next(answers)
    assert len(calls) < 40
    (batch,) = chunker.batches(either.output, 10**6, return_tensors="np")
    assert [first, *answers] == chunker.decode(either.output, *label_model(batch), null_threshold=0)
    assert first.text == rows[0]["answers"]["text"][0]
