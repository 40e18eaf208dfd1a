"""The options that say how a model is run and decoded, which `ask` and `predict` share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from chunker.errors import ConfigError

if TYPE_CHECKING:
    from chunker.answers.decoder import DecodingOptions
    from chunker.readers.reader import ModelOptions, ServerOptions

BatchSize = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Windows at a time. Default: 32, fewer on a CPU, 1 for ONNX.")
]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="Default: a GPU, if there is one.")]
Dtype = Annotated[
    str | None, typer.Option(metavar="NAME", help="float32, bfloat16 or float16. On a CPU the default is float32.")
]
ServerUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Ask a chat model on this server, which has OpenAI's interface.")
]
Concurrency = Annotated[
    int | None, typer.Option(min=1, max=1000, metavar="N", help="Requests at a time. Default: what suits the server.")
]
Params = Annotated[
    list[str] | None, typer.Option("--param", metavar="KEY=VALUE", help="Put this in each request's body. Repeatable.")
]
KeyVariable = Annotated[
    str | None, typer.Option(metavar="NAME", help="The environment variable that holds the server's key.")
]
Timeout = Annotated[
    float | None, typer.Option(min=0.01, max=10**6, metavar="SECONDS", help="For one request. Default: 600.")
]
MaxAnswerTokens = Annotated[int | None, typer.Option(min=1, metavar="N", help="The longest answer.")]
NullThreshold = Annotated[
    float | None,
    typer.Option(metavar="X", help="Higher makes a span model say `none` less often, and inf never. Usually 0."),
]


def server_options(
    url: str | None, concurrency: int | None, params: list[str] | None, key_variable: str | None, timeout: float | None
) -> "ServerOptions | None":
    from chunker.readers.reader import ServerOptions

    if url is not None:
        return ServerOptions(url, concurrency, params or (), key_variable, timeout)
    given = {"--concurrency": concurrency, "--param": params, "--api-key-env": key_variable, "--timeout": timeout}
    _refuse(given, "without")
    return None


def model_options(
    name: str,
    device: str | None,
    dtype: str | None,
    batch_size: int | None,
    padding_side: str,
    max_answer_tokens: int | None,
    server: "ServerOptions | None",
) -> "ModelOptions":
    from chunker.readers.reader import ModelOptions
    from chunker.training.collator import Side

    if padding_side not in ("right", "left"):
        raise ConfigError(f"--padding-side {padding_side}: write right or left")
    if dtype not in (None, "float32", "bfloat16", "float16"):
        raise ConfigError(f"--dtype {dtype}: write float32, bfloat16 or float16")
    if server:
        _refuse({"--batch-size": batch_size, "--device": device, "--dtype": dtype}, "with")
    side: Side = "left" if padding_side == "left" else "right"
    return ModelOptions(name, device, dtype, batch_size, side, max_answer_tokens, server)


def decoding_options(n_best: int, max_answer_tokens: int | None, null_threshold: float | None) -> "DecodingOptions":
    from chunker.answers.decoder import DecodingOptions

    return DecodingOptions(n_best, max_answer_tokens, "auto" if null_threshold is None else null_threshold)


def _refuse(options: Mapping[str, object], preposition: str) -> None:
    for option, value in options.items():
        if value:
            raise ConfigError(f"{option} does nothing {preposition} --server; leave it out")
