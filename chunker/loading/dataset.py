"""`chunker.load`."""

from typing import Any

from chunker.store.output import OutputPath, open_output, open_splits


def load(output: OutputPath, *, split: str | None = None) -> Any:
    """A memory-mapped `datasets.Dataset`, or a `DatasetDict` if the output has splits and none is named.

    Unlike `datasets.load_from_disk`, this refuses an output with a missing or cut shard.
    """
    outputs = open_splits(output) if split is None else {"": open_output(output, split)}

    import datasets

    loaded = {
        name: datasets.Dataset.load_from_disk(str(each.folder.absolute()), keep_in_memory=False)
        for name, each in outputs.items()
    }
    return loaded[""] if "" in loaded else datasets.DatasetDict(loaded)
