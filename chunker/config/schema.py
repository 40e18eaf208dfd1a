"""Every config key, with its type and default."""

import codecs
import json
import os
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return [value] if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Character = Annotated[str, Field(min_length=1, max_length=1)]
Count = Annotated[int, Field(gt=0, lt=2**31)]
Seed = Annotated[int, Field(ge=0, lt=2**64)]
Boundaries = Literal["tokens", "sentences"]
TargetName = Literal["span", "text", "chat"]
OffsetUnit = Literal["characters", "utf16", "bytes", "crlf", "utf16_crlf", "words"]
NO_ANSWER = "NO ANSWER"
PLACEHOLDER = re.compile(r"\{(question|context)\}")
_AUTO_IS_NONE = BeforeValidator(lambda value: None if value == "auto" else value)

# Output columns, and names that Trainer would hand to the model.
_RESERVED_COLUMNS = {
    *("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping"),
    *("start_positions", "end_positions", "has_answer"),
    *("sample_index", "example_id", "window_index", "context_start", "context_end", "length"),
    *("attention_mask", "label", "labels", "label_ids", "position_ids", "inputs_embeds", "decoder_input_ids"),
}

_PATH_KEYS = ("path", "name", "chat_template", "ranker", "work_dir", "texts_dir")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator(*_PATH_KEYS, mode="before", check_fields=False)
    @classmethod
    def _paths_are_text(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls._paths_are_text(each) for each in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value


class Columns(Section):
    id: Name | None = "id"
    question: Name = "question"
    context: Name = "context"
    answers: Name | None = "answers"
    answer_start: Name | None = "answer_start"
    answer_end: Name | None = "answer_end"
    document_id: Name | None = None
    digest: Name | None = None


class DocumentColumns(Section):
    id: Name = "id"
    text: Name = "text"


class Documents(Section):
    """Contexts that are kept apart from the questions."""

    path: Names = []
    columns: DocumentColumns = DocumentColumns()
    pairing: Literal["by_id", "all"] = "by_id"
    one_per_file: bool = False


class Csv(Section):
    quote: Character | None = '"'
    escape: Character | None = None


class Input(Section):
    path: Names = []
    format: Literal["auto", "jsonl", "parquet", "json", "csv", "tsv", "arrow"] = "auto"
    columns: Columns = Columns()
    explode: Names = []
    documents: Documents | None = None
    keep: Names = []
    on_bad_row: Literal["fail", "skip"] = "fail"
    offset_unit: OffsetUnit = "characters"
    no_answer: Names = []
    missing_answers: Literal["bad_row", "unanswerable"] = "bad_row"
    csv: Csv = Csv()
    encoding: Name | None = None
    seed: Seed = 0

    @property
    def pairing(self) -> str | None:
        """Return how questions and documents are paired, or None if each row holds its own context."""
        return self.documents.pairing if self.documents else None

    @property
    def document_id_column(self) -> str | None:
        """Name the column in which a question names its document."""
        if self.pairing == "by_id":
            return self.columns.document_id or "document_id"
        return None if self.pairing == "all" else self.columns.document_id

    @property
    def has_document_ids(self) -> bool:
        return bool(self.documents or self.columns.document_id)

    @property
    def kept(self) -> list[str]:
        """Return `keep`, less a column that windows have anyway."""
        return [name for name in self.keep if not (name == "document_id" and self.has_document_ids)]

    @field_validator("explode")
    @classmethod
    def _each_path_is_one_list(cls, paths: list[str]) -> list[str]:
        if any("*" in path.split(".") for path in paths):
            raise ValueError("a path here has no *; for a list in the items of another, name both, as in [a, a.b]")
        return list(dict.fromkeys(paths))

    @field_validator("encoding")
    @classmethod
    def _encoding_is_known(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")  # which also refuses codecs that are not for text, such as hex
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no encoding; name one such as utf-8, windows-1252 or utf-16") from None
        return name and codecs.lookup(name).name

    @field_validator("keep")
    @classmethod
    def _keep_has_free_names(cls, keep: list[str]) -> list[str]:
        if taken := [name for name in keep if name in _RESERVED_COLUMNS]:
            raise ValueError(
                f"{', '.join(taken)} would collide with an output column or a model argument; "
                "leave it out, or rename it in the data"
            )
        return list(dict.fromkeys(keep))


class SpecialTokens(Section):
    pad_token: Name | None = None
    cls_token: Name | None = None
    sep_token: Name | None = None
    bos_token: Name | None = None
    eos_token: Name | None = None
    unk_token: Name | None = None
    mask_token: Name | None = None
    additional_special_tokens: Names = []

    def tokens(self) -> list[str]:
        by_role = self.model_dump(exclude={"additional_special_tokens"}, exclude_none=True)
        return list(dict.fromkeys([*by_role.values(), *self.additional_special_tokens]))


def _typed(value: JsonValue) -> JsonValue:
    """Turn text into booleans and numbers. Scalars arrive as text, and a template would take "false" for true."""
    if isinstance(value, dict):
        return {name: _typed(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    is_literal = isinstance(value, str) and re.fullmatch(r"(?ai)true|false|-?(0|[1-9]\d*)(\.\d*[1-9])?", value)
    return json.loads(str(value).lower()) if is_literal else value


class TokenizerSettings(Section):
    name: str = ""
    revision: Name | None = None
    special_tokens: SpecialTokens = SpecialTokens()
    match_special_text: bool = False
    chat_template: Name | None = None
    chat_variables: Annotated[dict[str, JsonValue], BeforeValidator(lambda value: value or {})] = {}

    @field_validator("chat_variables")
    @classmethod
    def _variables_are_typed(cls, variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := [name for name in variables if name in ("messages", "add_generation_prompt")]:
            raise ValueError(f"{taken[0]} is set by chunker itself; remove it")
        return {name: _typed(value) for name, value in variables.items()}


class WindowSettings(Section):
    max_length: Count = 384
    max_windows: Count | None = None
    stride: Annotated[NonNegativeInt, Field(validate_default=True)] = 128
    question_first: bool = True
    max_question_tokens: Count | None = None
    question_room: Count | None = None
    global_attention: Annotated[
        Literal["none", "cls", "question"], BeforeValidator(lambda value: "none" if value is None else value)
    ] = "none"
    template: str | None = None
    boundaries: Boundaries | None = None  # see `Config.boundaries`
    top_k: Count | None = None
    ranker: Name | None = None  # a learned file; what is stored has its checksum here
    system: str | None = None

    @property
    def overlap(self) -> int:
        """Return the stride, or 0 if no window has a neighbour."""
        return 0 if self.max_windows == 1 else self.stride

    @field_validator("stride")
    @classmethod
    def _stride_leaves_a_step(cls, stride: int, info: ValidationInfo) -> int:
        max_length = info.data.get("max_length", stride + 1)
        if stride >= max_length and info.data.get("max_windows") != 1:
            raise ValueError(
                f"{stride} must be less than max_length ({max_length}), since it counts the tokens that "
                f"neighbouring windows share; try {max_length // 3}"
            )
        return stride

    @field_validator("template")
    @classmethod
    def _template_has_both_texts(cls, template: str | None, info: ValidationInfo) -> str | None:
        if template is None:
            return None
        if sorted(re.findall(r"\{\s*(?:\w+\s*)?\}", template)) != ["{context}", "{question}"]:
            raise ValueError(
                "it must hold {question} and {context} once each, and no other name in braces, "
                'such as "question: {question} context: {context}"'
            )
        if info.data.get("question_first") is False and PLACEHOLDER.findall(template)[0] == "question":
            raise ValueError("it puts the question first, but question_first is false; remove that key")
        return template


class Labels(Section):
    misaligned: Literal["repair", "reject"] = "repair"
    negatives: Annotated[float, Field(ge=0, le=1)] = 1.0
    partial: Literal["negative", "drop"] = "negative"
    seed: Seed = 0
    answers: Literal["first", "each", "all"] = "first"
    target: TargetName = "span"
    no_answer_text: str = ""  # see `Config.no_answer_text`
    max_target_tokens: Count | None = None  # see `Config.max_target_tokens`

    @model_validator(mode="after")
    def _only_chat_quotes_all(self) -> "Labels":
        if self.quotes_all and self.target != "chat":
            raise ValueError(
                f"answers: all makes a chat model quote every answer, but the target is {self.target}; "
                "set labels.target: chat, or labels.answers: each"
            )
        return self

    @property
    def quotes_all(self) -> bool:
        return self.answers == "all"

    @property
    def repairs(self) -> bool:
        return self.misaligned == "repair"

    @property
    def drops_windows(self) -> bool:
        return self.negatives < 1 or self.partial == "drop"


class OutputSettings(Section):
    path: str = ""
    layout: Literal["windows", "compact"] = "windows"
    offsets: bool = True
    token_type_ids: Annotated[bool | None, _AUTO_IS_NONE] = None


class Run(Section):
    workers: Annotated[PositiveInt | None, _AUTO_IS_NONE] = None
    work_dir: Name | None = None
    texts_dir: Name | None = None


class Slurm(Section):
    """`tasks`, and any sbatch option under its long name."""

    model_config = ConfigDict(extra="allow")

    tasks: PositiveInt | None = None
    max_parallel: PositiveInt | None = None

    @model_validator(mode="after")
    def _options_fit_on_a_line(self) -> "Slurm":
        for name, value in (self.model_extra or {}).items():
            if name in ("array", "wait", "wrap", "parsable"):
                raise ValueError(f"{name} is set by chunker itself; see slurm.tasks and submit --wait")
            if name.replace("-", "_") in ("quiet", "test_only", "help", "usage", "version"):
                raise ValueError(f"with {name}, sbatch would not tell the job's id, which submit needs; remove it")
            if not re.fullmatch(r"[a-z][a-z_-]+", name):
                raise ValueError(f"{name!r} is not the long name of an sbatch option, such as cpus_per_task")
            if isinstance(value, list | dict) or not str(value).isprintable():
                raise ValueError(f"{name} must be one line of text, as sbatch takes it")
        return self


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", name) or name in ("samples", "tokenizer"):
        raise ValueError("a split's name is letters, digits, - and _, and is neither samples nor tokenizer")
    return name


class Share(Section):
    share: Annotated[float, Field(gt=0, le=1)] | None = None


class Config(Section):
    """A whole config, as `chunker.run` takes it. Paths may be left to the splits, so only a run asks for them."""

    input: Input = Input()
    tokenizer: TokenizerSettings = TokenizerSettings()
    windows: WindowSettings = WindowSettings()
    labels: Labels = Labels()
    output: OutputSettings = OutputSettings()
    splits: dict[Annotated[str, AfterValidator(_folder_name)], dict[str, Any]] | None = None
    run: Run = Run()
    slurm: Slurm = Slurm()

    @model_validator(mode="after")
    def _keep_leaves_the_chat_column(self) -> "Config":
        if self.is_chat and "prompt_length" in self.input.keep:
            raise ValueError("input.keep: prompt_length is a column of chat windows; rename it in the data")
        return self

    @property
    def is_chat(self) -> bool:
        return self.labels.target == "chat"

    @property
    def boundaries(self) -> Boundaries:
        return self.windows.boundaries or ("sentences" if self.is_chat else "tokens")

    @property
    def no_answer_text(self) -> str:
        return self.labels.no_answer_text or (NO_ANSWER if self.is_chat else "")

    @property
    def max_target_tokens(self) -> int | None:
        return self.labels.max_target_tokens or (128 if self.is_chat else None)

    def explicit(self) -> "Config":
        """Fill in the defaults that depend on the target, so that configs which mean the same are equal."""
        meant = {"no_answer_text": self.no_answer_text, "max_target_tokens": self.max_target_tokens}
        labels = self.labels.model_copy(update=meant)
        return self.with_windows(boundaries=self.boundaries).model_copy(update={"labels": labels})

    def with_windows(self, **settings: Any) -> "Config":
        """Return a copy with these window settings, which are not checked."""
        return self.model_copy(update={"windows": self.windows.model_copy(update=settings)})
