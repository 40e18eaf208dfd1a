"""The files of a model: in a folder, on the Hugging Face Hub, or in its cache when the Hub is out of reach."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from chunker.errors import ChunkerError, ConfigError
from chunker.files.remote import status_of, with_retries

_PROBE_TIMEOUT_SECONDS = 5


def file_finder(name: str, setting: str) -> Callable[[str], Path | None]:
    """Return a function that finds a model's files by their names, in its folder or else on the Hub."""
    if Path(name).exists():
        return partial(find_in_folder, Path(name))
    return HubModel(name, None, setting, ["config.json"]).find


def find_in_folder(folder: Path, filename: str) -> Path | None:
    return folder / filename if (folder / filename).is_file() else None


class HubModel:
    """A model on the Hub, which the user has named in `setting`.

    If the Hub does not offer it, its cache must know of all the `needed` files. Otherwise this raises at once.
    """

    def __init__(self, name: str, revision: str | None, setting: str, needed: Sequence[str]) -> None:
        from huggingface_hub import try_to_load_from_cache

        self.name = name
        self.revision = revision
        self._setting = setting
        self._commit: str | None = None  # that the Hub has for the revision
        error = self._probe()
        self._offline = error is not None
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        self._is_cache_current = isinstance(config, str) and Path(config).parent.name == self._commit
        # The cache also remembers which files a model lacks.
        if error and not all(try_to_load_from_cache(name, file, revision=revision) for file in needed):
            raise error

    def find(self, filename: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        # A commit never changes, so what the cache knows of it needs no request.
        known = self._is_cache_current and try_to_load_from_cache(self.name, filename, revision=self.revision)
        if known:
            return Path(known) if isinstance(known, str) else None
        download = partial(hf_hub_download, self.name, filename, revision=self.revision, local_files_only=self._offline)
        try:
            return Path(str(with_retries(download)))
        except Exception as error:
            status = status_of(error)
            # The library calls any failed request "not in the cache", and mirrors leave out the Hub's error codes.
            if isinstance(error, errors.LocalEntryNotFoundError):
                if self._offline or status in (403, 404):
                    return None
            elif isinstance(error, errors.EntryNotFoundError):
                return None
            cause = f"HTTP {status}" if status else error
            raise ChunkerError(f"could not download {filename} of {self.name}: {cause}. Try again.") from None

    def _probe(self) -> ChunkerError | None:
        """Try one short request, since a download retries for minutes before it gives up or turns to the cache."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        try:
            url = hf_hub_url(self.name, "config.json", revision=self.revision)
            self._commit = with_retries(lambda: get_hf_file_metadata(url, timeout=_PROBE_TIMEOUT_SECONDS)).commit_hash
        except errors.EntryNotFoundError:
            pass
        except errors.HFValidationError:
            raise ConfigError(f"{self._setting}: {self.name!r} is neither a path that exists nor a Hub id.") from None
        except errors.GatedRepoError:
            return ConfigError(
                f"{self._setting}: {self.name} is gated. Accept its terms on the Hub, then set HF_TOKEN or run "
                "`hf auth login`."
            )
        except errors.RevisionNotFoundError:
            return ConfigError(f"tokenizer.revision: {self.name} has no branch, tag or commit {self.revision}.")
        except Exception as error:  # the HTTP client, and so its errors, differ between versions of the library
            status = status_of(error)
            if status in (401, 403, 404):
                revision = f" at revision {self.revision}" if self.revision else ""
                return ConfigError(
                    f"{self._setting}: {self.name} is no path that exists, and the Hub does not offer it{revision} "
                    f"(HTTP {status}). Check the spelling; for a private model, set HF_TOKEN."
                )
            cause = f"HTTP {status}" if status else type(error).__name__
            return ChunkerError(
                f"the Hub is out of reach ({cause}), and {self.name} is not in its cache, or only in part. "
                f"Run once on a machine with a network and the same HF_HOME, or set {self._setting} to a folder."
            )
        return None
