"""`load`, `Collator` and `batches`."""

import pickle
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chunker
from chunker.training.batching import Order
from tests.support import SHORT_ROBERTA, Project, random_rows, row


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Windows of 5 and 7 tokens."""
    project = Project(tmp_path_factory.mktemp("two"))
    rows = [row("1", ("1", 0), question="a"), row("1 2 3", ("2 3", 2), question="a")]
    project.run(rows, windows={"global_attention": "cls"})
    return project


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("many"))
    for seed in range(3):
        project.write(f"data/{seed}.jsonl", random_rows(100, 20, seed))
    project.run(name=SHORT_ROBERTA, input={"path": "data"}, windows={"max_length": 48, "global_attention": "question"})
    return project


def collate(project, features=None, **options):
    collator = chunker.Collator.from_output(project.output, return_tensors="np", **options)
    return {name: values.tolist() for name, values in collator(features or project.windows()).items()}


def test_load_maps_the_shards(many):
    dataset = chunker.load(many.output)
    assert [each["filename"] for each in dataset.cache_files] == list(map(str, many.shards()))
    assert dataset.to_list() == many.windows()


def test_right_padding(two):
    assert collate(two) == {
        "input_ids": [[101, 1037, 102, 1015, 102, 0, 0], [101, 1037, 102, 1015, 1016, 1017, 102]],
        "attention_mask": [[1, 1, 1, 1, 1, 0, 0], [1] * 7],
        "token_type_ids": [[0, 0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1, 1]],
        "global_attention_mask": [[1, 0, 0, 0, 0, -1, -1], [1, 0, 0, 0, 0, 0, 0]],
        "start_positions": [3, 4],
        "end_positions": [3, 5],
    }


def test_left_padding_moves_the_labels(two):
    batch = collate(two, padding_side="left")
    assert batch["global_attention_mask"][0] == [-1, -1, 1, 0, 0, 0, 0]
    assert batch["attention_mask"][0] == [0, 0, 1, 1, 1, 1, 1]
    assert (batch["start_positions"], batch["end_positions"]) == ([5, 4], [5, 5])


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({"padding": "max_length"}, 16),
        ({"padding": "max_length", "max_length": 9}, 9),
        ({"pad_to_multiple_of": 4}, 8),
        ({"padding": "max_length", "max_length": 9, "pad_to_multiple_of": 4}, 12),
        ({"max_length": 9}, 7),
    ],
)
def test_widths(two, options, width):
    assert set(map(len, collate(two, **options)["input_ids"])) == {width}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "max_length", "max_length": 6}, "7 tokens, more than max_length=6"),
        ({"padding": True}, "padding must be 'longest' or 'max_length'"),
        ({"pad_to_multiple_of": 0}, "at least 1"),
    ],
)
def test_a_window_is_never_cut_and_options_are_checked(two, options, message):
    with pytest.raises(ValueError, match=message):
        collate(two, **options)


@pytest.mark.parametrize("name", ["pad_token_id", "pad_token_type_id"])
def test_a_missing_padding_value_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is None"):
        chunker.Collator(**{"pad_token_id": 1, name: None})


@pytest.mark.parametrize("convert", [np.array, lambda value: [value], lambda value: np.array([value])])
def test_arrays_and_a_stray_batch_axis(two, convert):
    expected = collate(two)
    features = [{name: convert(w[name]) for name in expected if name in w} for w in two.windows()]
    assert collate(two, features) == expected


def test_a_slice_of_a_dataset_and_bare_ids(two):
    assert collate(two, chunker.load(two.output)[:]) == collate(two)
    assert collate(two, [{"input_ids": [7], "note": object()}, {"input_ids": [8, 9]}]) == {
        "input_ids": [[7, 0], [8, 9]],
        "attention_mask": [[1, 0], [1, 1]],
    }


def test_a_collator_pickles(two):
    collator = chunker.Collator.from_output(two.output, padding_side="left")
    assert pickle.loads(pickle.dumps(collator)) == collator


def test_the_stock_collator_pads_the_same(project):
    transformers = pytest.importorskip("transformers")
    project.run([row("1", ("1", 0)), row("1 2 3")])
    expected = collate(project)
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.output / "tokenizer")
    features = [{name: w[name] for name in expected if name in w} for w in project.windows()]
    batch = transformers.DataCollatorWithPadding(tokenizer, return_tensors="np")(features)
    assert {name: values.tolist() for name, values in batch.items()} == expected


@pytest.mark.parametrize("options", [{}, {"padding_side": "left", "pad_to_multiple_of": 8}])
def test_batches_are_what_the_collator_makes_of_their_rows(many, options):
    windows, seen = many.windows(), []
    for batch, rows in chunker.batches(many.output, 7, shuffle=True, with_rows=True, return_tensors="np", **options):
        assert {name: values.tolist() for name, values in batch.items()} == collate(
            many, [windows[at] for at in rows], **options
        )
        seen += rows.tolist()
    assert sorted(seen) == list(range(len(windows))) != seen


def order(project, **options):
    return [
        rows.tolist() for _, rows in chunker.batches(project.output, 8, with_rows=True, return_tensors="np", **options)
    ]


def test_the_order_depends_on_seed_and_epoch(many):
    assert list(chain(*order(many))) == list(range(len(many.windows())))
    orders = [order(many, shuffle=True, seed=seed, epoch=epoch) for seed, epoch in [(0, 1), (0, 1), (1, 0), (0, 2)]]
    assert [orders.index(each) for each in orders] == [0, 0, 2, 3]


def test_ranks_share_the_windows(many):
    ranks = [order(many, shuffle=True, group_by_length=True, rank=rank, world_size=3) for rank in range(3)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(chain(*chain(*ranks))) == list(range(len(many.windows())))


def test_stats_tells_the_padding_that_batches_have(many):
    def share(**options):
        masks = [
            b["attention_mask"] for b in chunker.batches(many.output, 8, shuffle=True, return_tensors="np", **options)
        ]
        return 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)

    real = {"fixed": share(padding="max_length"), "per_batch": share(), "length_grouped": share(group_by_length=True)}
    assert many.invoke_json("stats", "out", "--batch-size", 8)["padding_share"] == pytest.approx(real)
    assert real["length_grouped"] < real["per_batch"] / 4


@given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 5), st.booleans(), st.booleans())
def test_every_rank_gets_as_many_batches_and_every_window_is_used(windows, size, ranks, group, drop_last):
    lengths = np.random.default_rng(0).integers(1, 50, windows)
    steps = [Order(size, 0, group, rank, ranks, drop_last).steps(windows, lambda: lengths, 0) for rank in range(ranks)]
    rows = [batch for step in zip(*steps, strict=True) for batch in step]
    used = [int(at) for batch in rows for at in batch]
    assert len(rows) % ranks == 0
    assert all((size if drop_last else 1) <= len(batch) <= size for batch in rows)
    if drop_last:
        assert len(set(used)) == len(used) > windows - size * ranks
    else:
        assert set(used) == set(range(windows))
        assert len(used) == max(windows, len(rows))


def test_a_batch_has_its_inputs_before_its_labels(numbers):
    names = ["input_ids", "token_type_ids", "attention_mask", "start_positions", "end_positions"]
    assert list(chunker.batches(numbers, return_tensors="np")[0]) == names
    assert list(chunker.Collator.from_output(numbers, return_tensors="np")(chunker.open(numbers)[:2])) == names
