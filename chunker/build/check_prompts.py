"""Whether chat prompts have the ids that a server would make of their messages."""

from collections import Counter

import numpy as np

from chunker.arrays import to_arrow
from chunker.windows.assembly import AssembledWindows
from chunker.windows.passages import passages_of
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup
from chunker.windows.tokenizing import TokenPool

_COMPARED = 2000  # windows of a split, at most, since each has to be tokenized whole


def compare_prompts(setup: Setup, samples: Samples, pool: TokenPool, units: int) -> Counter[str]:
    """Counts the `compared` and the `differing` among evenly spread windows of one unit, out of `units`."""
    from chunker.tokens.chat import template_of  # only chat pays for importing Jinja

    without_gaps = samples.with_columns({"sample_offset": to_arrow(np.arange(len(samples)))})
    source = AssembledWindows(setup, [without_gaps], [pool])
    number = min(max(_COMPARED // units, 1), len(source))
    if not number:
        return Counter()
    rows, template = np.arange(number) * len(source) // number, template_of(setup.spec, setup.config)
    encode = setup.tokenizer().backend.encode_with_specials
    theirs = (encode(template.render(passage.messages or [])) for passage in passages_of(source, rows))
    ours = (ids.tolist() for ids in source.inputs(rows)["input_ids"])
    return Counter(compared=number, differing=sum(a != b for a, b in zip(ours, theirs, strict=True)))
