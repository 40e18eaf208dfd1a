"""Files of a model on the Hugging Face Hub, or in its cache when the Hub is out of reach."""

from pathlib import Path

from chunker.errors import ChunkerError, ConfigError

_PATIENCE_SECONDS = 5


class HubModel:
    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self._offline = False
        if (trouble := self._probe()) is None:
            return
        self._offline = True
        if not any(map(self.find, ("tokenizer.json", "tokenizer_config.json", "config.json"))):
            raise trouble

    def find(self, filename: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, filename, revision=self.revision, local_files_only=self._offline))
        except Exception as error:
            # The library calls any failed request "not in the cache", and mirrors leave out the Hub's error codes.
            if isinstance(error, errors.LocalEntryNotFoundError):
                if self._offline or _status(error.__cause__) in (403, 404):
                    return None
            elif isinstance(error, errors.EntryNotFoundError):
                return None
            raise ChunkerError(f"could not download {filename} of {self.name}: {error}. Try again.") from None

    def _probe(self) -> ChunkerError | None:
        """One short request, because a download retries for minutes before it gives up or turns to the cache."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        try:
            get_hf_file_metadata(
                hf_hub_url(self.name, "config.json", revision=self.revision), timeout=_PATIENCE_SECONDS
            )
        except errors.EntryNotFoundError:
            pass
        except errors.HFValidationError:
            raise ConfigError(f"tokenizer.name: {self.name!r} is neither a path that exists nor a Hub id.") from None
        except errors.GatedRepoError:
            return ConfigError(
                f"tokenizer.name: {self.name} is gated. Accept its terms on the Hub, then set HF_TOKEN or run "
                "`hf auth login`."
            )
        except errors.RevisionNotFoundError:
            return ConfigError(f"tokenizer.revision: {self.name} has no branch, tag or commit {self.revision}.")
        except Exception as error:  # the HTTP client, and so its errors, differ between versions of the library
            if (status := _status(error)) in (401, 403, 404):
                revision = f" at revision {self.revision}" if self.revision else ""
                return ConfigError(
                    f"tokenizer.name: {self.name} is no path that exists, and the Hub does not offer it{revision} "
                    f"(HTTP {status}). Check the spelling; for a private model, set HF_TOKEN."
                )
            return ChunkerError(
                f"the Hub is out of reach ({type(error).__name__}), and {self.name} is not in its cache. "
                "Run once on a machine with a network and the same HF_HOME, or set tokenizer.name to a folder."
            )
        return None


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
