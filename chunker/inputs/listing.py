"""Which files to load, and in which order. The rules are the same on disk and at a URL."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from chunker.config.schema import Input
from chunker.errors import ConfigError, DataError, warn
from chunker.files import globbing, urls
from chunker.files.disk import fresh_entries
from chunker.files.globbing import DISK, RemoteObject, RemoteTree, Tree
from chunker.inputs.files import COMPRESSIONS, InputFile, RemoteFile, receipt_of, uncompressed_name
from chunker.inputs.formats import FORMATS, UNSUPPORTED
from chunker.text import comma_list, count

# An output must not become input, whichever config made it. One that is being uploaded may have nothing but shards.
_MARKS_OF_OUTPUT = [
    {".chunker.lock"},
    {"manifest.json", "samples", "tokenizer"},
    {"manifest.json", "dataset_dict.json"},
]
_NUMBERED_OR_KEPT = re.compile(r"(?<=.)(-\d{5}-of-\d{5})?(\.kept-\d+)?(?=\.\w+$)")
_GENERATOR = b'<meta name="generator" content="chunker'
_UNKNOWN = "of unknown format"
_REPLACED = "for a .txt file or a readable copy of the same name, which is read instead"
_MOST_NAMES = 20
_DOCUMENT_KINDS = "A document ends in .pdf, .docx, .html, .htm, .txt or .md; save any other as one of these"
_SHARD = re.compile(r"/(data-|tokens-|samples/)[0-9a-f]{32}\.arrow$")


def find_files(settings: Input, output: Path | None = None) -> list[InputFile]:
    """List the files of questions, and then those of documents."""
    formats = [name for name, format in FORMATS.items() if not format.document]
    if settings.pairing == "all":
        formats.append("text")
    questions = _Finder("input.path", settings.format, _endings(formats), output)
    files = questions.find(settings.path) if settings.path else []
    if settings.documents and settings.documents.path:
        one_per_file = settings.documents.one_per_file
        endings = _endings(name for name in FORMATS if name != UNSUPPORTED or one_per_file)
        documents = _Finder(
            "input.documents.path",
            "auto",
            endings,
            output,
            holds_documents=True,
            one_per_file=one_per_file,
            question_files={file.path for file in files},
        )
        found = documents.find(settings.documents.path)
        files += _without_questions(found, files, settings.documents.path)
    return files


def _endings(formats: Iterable[str]) -> dict[str, str]:
    return {ending: name for name in formats for ending in FORMATS[name].endings}


def _without_questions(documents: list[InputFile], questions: list[InputFile], named: list[str]) -> list[InputFile]:
    """Leave out the files of questions that lie among the documents. A table that is named, or alone, holds both."""
    names = {file.path.name for file in questions}
    places = {file.path.resolve() for file in questions}
    in_both = [file for file in documents if file.path.name in names and file.path.resolve() in places]
    tables = [file for file in in_both if not file.is_document]
    if len(in_both) == len(documents):
        return tables
    unnamed = [file for file in tables if type(file) is InputFile and file.path not in map(Path, named)]
    if unnamed:
        warn(
            f"passed over {comma_list([file.name for file in unnamed])} among the documents, for holding the "
            "questions. If it holds documents too, name it in input.documents.path"
        )
    left_out = {id(file) for file in in_both if file.is_document or file in unnamed}
    return [file for file in documents if id(file) not in left_out]


class _Found(NamedTuple):
    path: Path
    relative: PurePath  # to the folder that its pattern names
    origin: RemoteObject | None
    format: str | None  # as its name tells it
    keeps_ending: bool = False  # in its id


@dataclass
class _Finder:
    """Finds the files that one key of the config names."""

    key: str
    format: str  # as the config gives it
    endings: dict[str, str]  # those that it takes, each with its format
    output: Path | None
    holds_documents: bool = False
    one_per_file: bool = False
    question_files: set[Path] = field(default_factory=set)
    seen: dict[object, Path] = field(default_factory=dict)  # the first path that led to each file
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the reason
    outputs: dict[Path, bool] = field(default_factory=dict)  # whether each folder is one
    real_folders: dict[tuple[str, ...], Path] = field(default_factory=dict)  # by the parts of a path to them

    def find(self, patterns: list[str]) -> list[InputFile]:
        for folder in {Path(pattern).parent for pattern in patterns if not urls.is_url(pattern)}:
            fresh_entries(folder)  # another node may have edited a file that is named
        found = [each for pattern in patterns for each in self._matching(pattern)]
        if self.one_per_file or any(self._is_document(each) and each.format != "text" for each in found):
            found = self._without_namesakes(found)
        for reason, names in self.left_out.items():
            advice = f". {_DOCUMENT_KINDS}" if self.holds_documents and reason.startswith(_UNKNOWN) else ""
            warn(f"passed over {count(len(names), 'file')} {reason}: {comma_list(names, _MOST_NAMES)}{advice}")
        if not found:
            places = comma_list(list(map(urls.public_url, patterns)))
            if self.one_per_file:
                raise ConfigError(f"there is no document in {places}. {_DOCUMENT_KINDS}.")
            message = f"{self.key}: no data file in {places}. Known endings: {' '.join(self.endings)}"
            if ".pdf" not in self.endings:
                message += ". Text, PDF, Word and HTML files go under input.documents, or after init's --documents"
            raise ConfigError(message)
        return list(self._input_files(found))

    def _without_namesakes(self, found: list[_Found]) -> list[_Found]:
        """Settle which of the files that differ only in their endings are documents.

        A .txt file stands for the files that would have to be converted, and those for an unsupported one. The rest,
        such as a.pdf and a.docx, keep their endings in their ids.
        """
        groups = defaultdict(list)
        for each in filter(self._is_document, found):
            if each.path not in self.question_files:
                groups[uncompressed_name(each.path).with_suffix("")].append(each)
        replaced = set()
        with_ending = set()
        for group in (group for group in groups.values() if len(group) > 1):
            kept = _without_replaced(group)
            replaced |= {each.path for each in group if each not in kept}
            texts = [each for each in kept if each.format == "text"]
            texts_keep_ending = self.one_per_file and len(texts) > 1  # otherwise they must be equal, and share an id
            if len(kept) > 1:
                with_ending |= {each.path for each in kept if each not in texts or texts_keep_ending}
        if replaced:
            self.left_out[_REPLACED] += [str(each.relative) for each in found if each.path in replaced]
        return [each._replace(keeps_ending=each.path in with_ending) for each in found if each.path not in replaced]

    def _input_files(self, found: list[_Found]) -> Iterator[InputFile]:
        common = Path(os.path.commonpath(list({os.path.dirname(each.path) for each in found})))
        # Partition folders are data, so they stay in the names.
        depth = len(list(takewhile(lambda folder: "=" not in folder, common.parts)))
        times_met = Counter[Path]()
        for each in found:
            namesakes = times_met[each.path]
            times_met[each.path] += 1
            name = "/".join(each.path.parts[depth:])
            if namesakes:
                name = f"{namesakes + 1}/{name}"
            document_id = None
            if self._is_document(each):
                without_ending = os.path.splitext(uncompressed_name(each.relative))[0]
                document_id = _storable(str(each.relative) if each.keeps_ending else without_ending)
            facts = (each.path, _storable(name), self._format(each), self.holds_documents, document_id)
            yield RemoteFile(*facts, origin=each.origin, namesakes=namesakes) if each.origin else InputFile(*facts)

    def _matching(self, given: str) -> Iterator[_Found]:
        remote = RemoteTree(given) if urls.is_url(given) else None
        tree = remote or DISK
        pattern = remote.pattern if remote else Path(given)
        matches = globbing.matches(pattern, tree)
        if not matches:
            raise ConfigError(f"{self.key}: nothing matches {urls.public_url(given)}")
        root = globbing.fixed_part(pattern, tree)
        if self.output and tree.real(root).is_relative_to(self.output.resolve()):
            raise ConfigError(f"output.path: {self.output} holds the input {pattern}. Choose a folder of its own.")
        folder = root if tree.is_folder(root) else root.parent
        place = tree.show(folder)
        for match in matches:
            on_the_way = [each for each in (match, *match.parents) if each.is_relative_to(root)]
            if any(self._is_output(tree, each) for each in on_the_way if each != root):
                continue
            for path in self._files(tree, match, frozenset(map(tree.real, on_the_way[1:]))):
                relative = PurePath(*path.parts[len(folder.parts) :])
                format = self.endings.get(uncompressed_name(path).suffix.lower())
                found = _Found(path, relative, remote.objects[path] if remote else None, format)
                if path != pattern and format != "text" and _is_written_by_chunker(tree, path):
                    self.left_out[f"in {place} that chunker wrote itself"].append(str(relative))
                elif self._takes(found, path.parts[len(match.parts) :], place) and self._is_new(tree, found, place):
                    yield found

    def _takes(self, found: _Found, unnamed: tuple[str, ...], place: str) -> bool:
        """Tell whether a file is input. `unnamed` is the end of its path that neither user nor wildcard named."""
        # Spark and others keep their own tables under names with _, but to a document that is a name like any.
        # Word keeps a file with ~$ beside each that is open.
        marks = (".", "~$") if self._is_document(found) else (".", "_")
        if mark := next((mark for name in unnamed for mark in marks if name.startswith(mark)), None):
            if found.format:
                self.left_out[f"in {place}, for a name that starts with {mark}"].append(str(found.relative))
            return False
        if unnamed and not found.format and self.format == "auto":
            self.left_out[f"{_UNKNOWN} in {place}"].append(str(found.relative))
            return False
        if unnamed and self.one_per_file and not self._is_document(found):
            self.left_out[f"in {place}, for being a table"].append(str(found.relative))
            return False
        return True

    def _is_new(self, tree: Tree, found: _Found, place: str) -> bool:
        """Tell whether a file is met for the first time. A link to a table is that table; one to a document is new."""
        path = found.path
        is_bad_document = self.one_per_file and self._is_document(found) and not tree.exists(path)
        if not (is_bad_document or tree.is_file(path)):
            if not tree.exists(path):
                raise ConfigError(f"{self.key}: {path} is a link that leads nowhere. Mend or remove it.")
            raise ConfigError(f"{self.key}: {path} is not a regular file. Input is read twice, so save it to one.")
        document_name = str(found.relative) if self._is_document(found) else None
        by_name = (tree.identity, str(path))
        by_content = (tree.identity, self._real_file(tree, path), document_name)
        if first := self.seen.get(by_name) or self.seen.get(by_content):
            if first != path:
                self.left_out[f"in {place}, for being read under another name"].append(str(found.relative))
            return False
        self.seen[by_name] = path
        self.seen[by_content] = path
        return True

    def _real_file(self, tree: Tree, path: Path) -> str:
        """Resolve a path. Each folder is resolved once, since that takes most of the time for many documents."""
        if tree is not DISK or os.path.islink(path):
            return str(tree.real(path))
        if path.parts[:-1] not in self.real_folders:
            self.real_folders[path.parts[:-1]] = tree.real(path.parent)
        return os.path.join(self.real_folders[path.parts[:-1]], path.name)

    def _is_document(self, found: _Found) -> bool:
        return bool(self.holds_documents and found.format and FORMATS[found.format].document)

    def _is_output(self, tree: Tree, path: Path) -> bool:
        if path not in self.outputs and tree.is_folder(path):
            names = {child.name for child in tree.children(path)}
            self.outputs[path] = (
                (self.output is not None and tree.real(path) == self.output.resolve())
                or any(marks <= names for marks in _MARKS_OF_OUTPUT)
                or any(_SHARD.search(f"/{path.name}/{name}") for name in names)
            )
        return self.outputs.get(path, False)

    def _files(self, tree: Tree, path: Path, above: frozenset[Path]) -> list[Path]:
        """List the files at or below a path, but not in hidden folders, outputs or links to a folder `above` it."""
        if not tree.is_folder(path):
            return [path]
        real = tree.real(path)
        if real in above:
            return []
        children = tree.children(path)
        if path / "dataset_dict.json" in children:
            splits = comma_list([child.name for child in children if tree.exists(child / "state.json")])
            raise ConfigError(f"{self.key}: {tree.show(path)} has the splits {splits}. Name one, or use `splits`.")
        if path / "dataset_info.json" in children and path / "state.json" in children:
            return _saved_dataset_files(tree, path)
        files = []
        for child in children:
            if not tree.is_folder(child):
                files.append(child)
            elif child.name.startswith("_") and not self.holds_documents:
                self.left_out[f"in {tree.show(path)}, for a name that starts with _"].append(f"{child.name}/")
            elif self.holds_documents and _belongs_to_a_saved_page(child, children):
                self.left_out[f"in {tree.show(path)}, for belonging to a saved web page"].append(f"{child.name}/")
            elif not child.name.startswith(".") and not self._is_output(tree, child):
                files += self._files(tree, child, above | {real})
        return files

    def _format(self, found: _Found) -> str:
        if self.format != "auto":
            return self.format
        if found.format:
            return found.format
        fault = f"the name of {found.origin or found.path} does not tell its format."
        if found.origin and found.origin.location.is_web:
            fault += " If it is a folder, end its URL in a slash."
        if self.holds_documents:
            raise ConfigError(f"{self.key}: {fault} {_DOCUMENT_KINDS}. A table ends in .jsonl, .parquet or .csv")
        raise ConfigError(
            f"input.format: {fault} Rename it, or set the format: jsonl, parquet, json, csv, tsv or arrow. Unpack or "
            f"export it first unless it is plain or ends in {' '.join(COMPRESSIONS)}. A .txt file of questions needs "
            "input.documents, with pairing: all"
        )


def _without_replaced(namesakes: list[_Found]) -> list[_Found]:
    if any(uncompressed_name(each.path).suffix.lower() == ".txt" for each in namesakes):
        return [each for each in namesakes if each.format == "text"]
    if any(each.format not in ("text", UNSUPPORTED) for each in namesakes):
        return [each for each in namesakes if each.format != UNSUPPORTED]
    return namesakes


def _is_written_by_chunker(tree: Tree, path: Path) -> bool:
    """Tell whether a `--to` made this file, also as one of its numbered or kept files. A page says so itself."""
    if tree is DISK and path.suffix == ".html" and os.path.isfile(path):
        with suppress(PermissionError), path.open("rb") as file:
            if _GENERATOR in file.read(1024):
                return True
    return tree.exists(receipt_of(path.with_name(_NUMBERED_OR_KEPT.sub("", path.name))))


def _belongs_to_a_saved_page(folder: Path, siblings: list[Path]) -> bool:
    """Tell whether a browser made this folder, for the pictures and frames of the page beside it."""
    page = folder.name.removesuffix("_files")
    return page != folder.name and any(folder.with_name(page + ending) in siblings for ending in (".html", ".htm"))


def _storable(name: str) -> str:
    """Escape the bytes of a file name that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _saved_dataset_files(tree: Tree, folder: Path) -> list[Path]:
    """List the shards that `save_to_disk` names. Others are from an earlier save, or caches of `.map()`."""
    try:
        files = [folder / entry["filename"] for entry in json.loads(tree.read(folder / "state.json"))["_data_files"]]
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{tree.show(folder / 'state.json')} is damaged. Save the data set again.") from None
    if missing := [path.name for path in files if not tree.exists(path)]:
        raise DataError(f"{tree.show(folder)} lacks {comma_list(missing)}. Copy or save the data set again.")
    return files
