"""Check an output's files, and compare its tokens with those that the library itself makes of its whole texts.

No rule for pieces and no cache has a part in those tokens, so a fault in the fast code cannot hide.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from chunker import digests
from chunker.arrays import Array, ranges, slices
from chunker.config.resolved import UNSPLIT
from chunker.files.disk import make_folder, size_if_there
from chunker.files.remote import Location
from chunker.files.urls import cache_folder, is_url
from chunker.reporter import Reporter
from chunker.store.downloading import download_output
from chunker.store.folder import shard_name
from chunker.store.opening import OutputPath, open_source, open_splits
from chunker.store.output import Output, unpack_tokens
from chunker.tokens.backend import Backend
from chunker.tokens.spec import single_text_ids
from chunker.windows.counts import Counts
from chunker.windows.samples import Samples
from chunker.windows.source import WindowSource
from chunker.windows.target_lines import LINE_END, on_one_line
from chunker.windows.targets import IGNORED_LABEL
from chunker.windows.unit_windows import Cutter
from chunker.workers import map_all, usable_cpus

_REBUILD = "Run `chunker run --force`."
_WRONG_CONTEXT = "does not hold its context's tokens"
_WRONG_OFFSETS = "has wrong offsets"
_WRONG_LABEL = "has a label that is not its answer"
_TOKENS_AT_ONCE = 1 << 18
# The library takes over 200 bytes of memory a byte, so it gets a longer text in stretches that overlap. In characters:
_STRETCH = 500_000
_OVERLAP = 4000


def verify_output(path: OutputPath, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    url = os.fspath(path)
    if not is_url(url):
        return _verify_splits(path, url, reporter, workers)
    downloads = cache_folder("outputs", url).parent
    make_folder(downloads)
    with TemporaryDirectory(dir=downloads) as fresh:  # what the store holds is to be checked, not what the cache does
        return _verify_splits(download_output(Location(url), Path(fresh)), str(Location(url)), reporter, workers)


def _verify_splits(folder: OutputPath, place: str, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    splits = {}
    for name, output in open_splits(folder, whole=False).items():
        faults = _faults(output, reporter, workers or usable_cpus())
        splits[name] = {
            "output": os.path.join(place, name).rstrip("/"),
            "ok": not faults,
            "files": len(output.manifest.files),
            "windows": output.manifest.counts.windows,
            "faults": sorted(faults),
        }
    return splits.get(UNSPLIT) or {"output": place, "ok": all(s["ok"] for s in splits.values()), "splits": splits}


def _faults(output: Output, reporter: Reporter, workers: int) -> list[str]:
    manifest = output.manifest
    workers = min(workers, len(manifest.units))

    def check_files(stage: str, names: Collection[str], fault_of: Callable[[str], str | None]) -> list[str]:
        reporter.begin(stage, sum(manifest.files[name].size for name in names))
        found = map_all(fault_of, names, workers, lambda name, _: reporter.advance(manifest.files[name].size))
        return [fault for fault in found if fault]

    faults = check_files("checksums", manifest.files, partial(_file_fault, output))
    if sum((unit.counts for unit in manifest.units), Counts()) != manifest.counts:
        faults.append(f"manifest.json: its counts do not add up. {_REBUILD}")
    if faults:
        return faults

    source = open_source(output)
    if (len(source.samples), len(source.remaining_rows)) != (manifest.counts.rows, manifest.counts.windows):
        return [f"manifest.json: its counts are not those of the samples. {_REBUILD}"]
    source.tokenizer()  # loaded once, before the workers are forked
    if manifest.layout == "compact":
        unit_fault = partial(_compact_fault, source, output)
    else:
        unit_fault = partial(_windows_fault, source, source.numbers("sample_index", np.arange(len(source))))
    unit_numbers = {shard_name(unit.key, manifest.layout): number for number, unit in enumerate(manifest.units)}

    def shard_fault(shard: str) -> str | None:
        fault = unit_fault(unit_numbers[shard])
        return fault and f"{shard}: {fault}. {_REBUILD}"

    return check_files("tokens", unit_numbers, shard_fault)


def _file_fault(output: Output, name: str) -> str | None:
    facts = output.manifest.files[name]
    size = size_if_there(output.path(name))
    if size != facts.size:
        state = "is missing" if size is None else f"has {size:,} bytes, not {facts.size:,}"
        return f"{name} {state}. The next `chunker run` rebuilds it."
    if digests.of_file(output.path(name)) != facts.checksum:
        return f"{name} is corrupt: its checksum is wrong. The next `chunker run` rebuilds it."
    return None


def _compact_fault(source: WindowSource, output: Output, unit_number: int) -> str | None:
    """Describe the first sample of a unit whose stored tokens are wrong, whether or not a window holds them."""
    samples = source.samples.units[unit_number]
    (shard,) = output.shards([output.manifest.units[unit_number]])
    pool = unpack_tokens(shard)
    tokenize = cache(partial(_WholeText, source))

    @cache  # many samples share a context or a question
    def has_ids(text: _WholeText, at: int, length: int) -> bool:
        return np.array_equal(pool.ids[at : at + length], text.ids)

    @cache
    def has_offsets(text: _WholeText, at: int, length: int) -> bool:
        return pool.offsets is None or np.array_equal(pool.offsets[at : at + length], text.offsets)

    columns = ["question", "question_at", "question_length", "context_at", "context_length", "answers", "rejected"]
    for index, sample in zip(samples.sample_index.tolist(), samples.batch.select(columns).to_pylist(), strict=True):
        if sample["rejected"]:
            continue
        context = tokenize(source.samples.context(index))
        if not has_ids(tokenize(sample["question"]), sample["question_at"], sample["question_length"]):
            return f"sample {index} does not hold its question's tokens"
        if not has_ids(context, sample["context_at"], sample["context_length"]):
            return f"sample {index} {_WRONG_CONTEXT}"
        if not has_offsets(context, sample["context_at"], sample["context_length"]):
            return f"sample {index} {_WRONG_OFFSETS}"
        if not all(_has_right_tokens(source, answer, context, pool.ids) for answer in sample["answers"]):
            return f"sample {index} {_WRONG_LABEL}"
    return None


def _has_right_tokens(source: WindowSource, answer: dict[str, Any], context: "_WholeText", stored_ids: Array) -> bool:
    """Tell whether a stored answer names the right tokens of its context and, as a text target, has its own."""
    has_place = answer["start"] is not None
    covering = context.tokens_covering(answer["start"], answer["end"]) if has_place else (-1, -1)
    if (answer["first_token"], answer["last_token"]) != covering:
        return False
    if source.config.labels.target == "span":
        return not has_place or context.holds(answer)
    end = answer["target_at"] + answer["target_length"]
    ids = stored_ids[answer["target_at"] : end]
    if source.config.labels.quotes_all:
        twice = stored_ids[
            answer["target_at"] : end + answer["further_length"]
        ]  # as a first line, and as a further one
        texts = [answer["text"]]
        return bool(ids.tolist() == _ids_of_lines(source, texts) and twice.tolist() == _ids_of_lines(source, texts * 2))
    return ids.tolist() in _labels_of(source, answer, context)


def _windows_fault(source: WindowSource, owners: Array, unit_number: int) -> str | None:
    """Describe the first wrong window of a unit. `owners` has the `sample_index` of each window of the output."""
    samples = source.samples.units[unit_number]
    indices = samples.sample_index
    first_rows = owners.searchsorted(indices)
    counts = owners.searchsorted(indices, "right") - first_rows
    windows = _read_windows(source, ranges(first_rows, counts))
    tokenize = cache(partial(_WholeText, source))
    quoted = _quoted_texts(source, samples) if source.config.labels.quotes_all else {}
    columns = zip(indices.tolist(), counts, samples.values("question"), samples.values("answers"), strict=True)
    for index, count, question, answers in columns:
        if not count:
            continue
        sample = _Sample(source, tokenize(question), tokenize(source.samples.context(index)), answers)
        for _ in range(count):
            window = next(windows)
            window["quoted"] = quoted.get((index, window["window_index"]), [])
            if fault := sample.fault_of(window):
                return f"window {window['window_index']} of sample {index} {fault}"
    return None


def _quoted_texts(source: WindowSource, samples: Samples) -> dict[tuple[int, int], list[str]]:
    """List the answers that each window is to quote, by its `sample_index` and `window_index`."""
    windows = Cutter(samples, None, source.setup).windows()
    if windows.quotes is None:
        return {}
    texts = samples.batch["answers"].values.field("text").to_pylist()
    cuts = windows.cuts.take(windows.quotes.window)
    lines = np.column_stack([samples.sample_index[cuts.sample], cuts.window_index, windows.quotes.answer])
    quoted = defaultdict(list)
    for index, window_index, answer in lines.tolist():
        quoted[index, window_index].append(texts[answer])
    return quoted


def _ids_of_lines(source: WindowSource, texts: list[str]) -> list[int]:
    """Tokenize the lines of a target as one text."""
    ids, _ = source.tokenizer().backend.encode(source.spec.answer_prefix + LINE_END.join(map(on_one_line, texts)))
    return ids[source.spec.answer_prefix_tokens :]


def _read_windows(source: WindowSource, rows: Array) -> Iterator[dict[str, Any]]:
    """Yield each window's numbers, ids and labels, and the offsets of its context if the output has them."""
    lists = [name for name in ("input_ids", "labels") if name in source.token_columns]
    for part in slices(source.numbers("length", rows), _TOKENS_AT_ONCE):
        read = source.read(rows[part], [*lists, *source.number_columns])
        columns = {name: read[name].tolist() for name in source.number_columns}
        cls_positions = source.spec.cls_positions(read["context_start"], read["context_end"], read["length"])
        columns["cls_position"] = cls_positions.tolist()
        for name in lists:
            columns[name] = read[name].beginnings(read[name].lengths)
        if source.config.output.offsets:
            columns["offsets"] = source.context_offsets(rows[part])
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


class _WholeText:
    """A text with the tokens that the library makes of it."""

    def __init__(self, source: WindowSource, text: str) -> None:
        (as_encoded,) = source.target.to_encode([text.encode()])
        tokens = np.concatenate(list(_stretches(source.tokenizer().backend, as_encoded.decode())))
        self.text = text
        self.ids = tokens[:, 0]
        self.offsets = tokens[:, 1:].copy()
        self._id_bytes = self.ids.tobytes()

    @cached_property
    def _sorted_offsets(self) -> tuple[Array, Array]:
        """Return the earliest start from each token on, and the latest end up to it. Offsets may be out of order."""
        starts = np.minimum.accumulate(self.offsets[::-1, 0], dtype=int)[::-1].copy()
        ends = np.maximum.accumulate(self.offsets[:, 1], dtype=int)
        return starts, ends

    def places_of(self, ids: Array, start: int) -> Iterator[int]:
        """Yield each token from `start` on at which these ids stand."""
        sought = ids.astype(np.int32).tobytes()
        at = self._id_bytes.find(sought, 4 * start)
        while at >= 0:
            if at % 4 == 0:
                yield at // 4
            at = self._id_bytes.find(sought, at + 1)

    def tokens_covering(self, start: int, end: int) -> tuple[int, int]:
        """Return the first and the last token that overlap these characters."""
        starts, ends = self._sorted_offsets
        return int(ends.searchsorted(start, "right")), int(starts.searchsorted(end)) - 1

    def holds(self, answer: dict[str, Any]) -> bool:
        """Tell whether an answer has a place, and its text is there."""
        return answer["start"] is not None and self.text[answer["start"] : answer["end"]] == answer["text"].strip()


class _Sample:
    """The tokens that a sample's windows may hold. It takes those windows in their order."""

    def __init__(self, source: WindowSource, question: _WholeText, context: _WholeText, answers: list[Any]) -> None:
        self._source = source
        self._context = context
        self._reached = 0  # the token of the context at which the latest window starts
        self._labels = [ids for answer in answers for ids in _labels_of(source, answer, context)]
        placed = [answer for answer in answers if context.holds(answer)]
        self._spans = [context.tokens_covering(answer["start"], answer["end"]) for answer in placed]
        asked = question.ids[: source.config.windows.max_question_tokens].tolist()
        self._before: list[int] = []
        self._after: list[int] = []
        side = self._before
        for slot in source.spec.template:
            if slot.holds == "context":
                side = self._after
            else:
                side += asked if slot.token_id is None else [slot.token_id]

    def fault_of(self, window: dict[str, Any]) -> str | None:
        ids = window["input_ids"]
        start = window["context_start"]
        end = window["context_end"]
        if ids[:start].tolist() != self._before or ids[end : window[self._source.input_length]].tolist() != self._after:
            return "does not hold its question and special tokens"
        if fault := self._context_fault(ids[start:end], window.get("offsets")):
            return fault
        if self._source.labelled and not self._has_right_label(window):
            return _WRONG_LABEL
        return None

    def _context_fault(self, ids: Array, offsets: Array | None) -> str | None:
        fault = _WRONG_CONTEXT
        for at in self._context.places_of(ids, self._reached):
            if offsets is None or offsets.tobytes() == self._context.offsets[at : at + len(ids)].tobytes():
                self._reached = at
                return None
            fault = _WRONG_OFFSETS
        return fault

    def _has_right_label(self, window: dict[str, Any]) -> bool:
        ids = window["input_ids"]
        if "start_positions" in window:
            first = window["start_positions"]
            last = window["end_positions"]
            is_in_context = window["context_start"] <= first <= last < window["context_end"]
            if not window["has_answer"]:
                return bool(first == last == window["cls_position"])
            # Only offsets tell the answer from the same words elsewhere in the context.
            shift = self._reached - window["context_start"]
            is_in_place = "offsets" not in window or (first + shift, last + shift) in self._spans
            return is_in_context and is_in_place and ids[first : last + 1].tolist() in self._labels
        label = window["labels"]
        if "prompt_length" in window:
            prompt = window["prompt_length"]
            if (label[:prompt] != IGNORED_LABEL).any() or label[prompt:].tolist() != ids[prompt:].tolist():
                return False
            label = label[prompt:]
        if window["has_answer"] and self._source.config.labels.quotes_all:
            whole = [*_ids_of_lines(self._source, window["quoted"]), *self._source.spec.end_ids]
            return bool(label.tolist() == whole[: self._source.config.max_target_tokens])
        return label.tolist() in (self._labels if window["has_answer"] else [list(self._source.spec.no_answer_ids)])


def _labels_of(source: WindowSource, answer: dict[str, Any], context: _WholeText) -> list[list[int]]:
    """List the ids that may stand for an answer's text."""
    if source.config.labels.target == "span":
        if not context.holds(answer):
            return []
        first, last = context.tokens_covering(answer["start"], answer["end"])
        return [context.ids[first : last + 1].tolist()]
    spec = source.spec
    backend = source.tokenizer().backend
    before, after = ([], list(spec.end_ids)) if source.config.is_chat else single_text_ids(backend)
    own, _ = backend.encode(spec.answer_prefix + answer["text"].strip())
    ids = [*before, *own[spec.answer_prefix_tokens :], *after]
    limit = source.config.max_target_tokens or len(ids)
    if len(ids) <= limit:
        return [ids]
    return [ids[:limit], ids[: limit - len(after)] + after]  # a cut answer may keep its closing tokens


def _stretches(backend: Backend, text: str) -> Iterator[Array]:
    """Tokenize a text in stretches. One takes over in the middle of an overlap, if both have the same tokens there.

    Inside one long word they could agree by chance, so that is the last resort.
    """
    start = 0
    stop = _STRETCH
    given = 0  # how many of `tokens` the stretch before has given
    tokens = _encode(backend, text, start, stop)
    while stop < len(text):
        low = stop - _OVERLAP // 2
        high = stop - _OVERLAP // 4
        following = _encode(backend, text, stop - _OVERLAP, stop + _STRETCH)
        ours, theirs = (np.flatnonzero((low <= each[:, 1]) & (each[:, 1] < high)) for each in (tokens, following))
        may_join = len(text[low:high].split()) > 1 or stop - start >= 4 * _STRETCH
        if may_join and len(ours) and np.array_equal(tokens[ours], following[theirs]):
            yield tokens[given : ours[0]]
            start = stop - _OVERLAP
            stop += _STRETCH
            given = theirs[0]
            tokens = following
        else:
            stop += stop - start
            tokens = _encode(backend, text, start, stop)
    yield tokens[given:]


def _encode(backend: Backend, text: str, start: int, stop: int) -> Array:
    """Return a row for each token: its id, and its start and end in the whole text."""
    ids, offsets = backend.encode(text[start:stop])
    pairs = np.fromiter(chain.from_iterable(offsets), np.int32, 2 * len(ids)).reshape(-1, 2)
    return np.column_stack([np.array(ids, np.int32), pairs + np.int32(start)])
