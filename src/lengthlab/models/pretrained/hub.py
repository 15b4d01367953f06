"""Fetching a model from the Hugging Face hub, through the hub's own cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors, snapshot_download

from lengthlab.errors import LengthlabError
from lengthlab.models.pretrained.files import (
    ADAPTER_FORMATS,
    CODE,
    RECORDS,
    SETTINGS,
    WEIGHT_FORMATS,
    has_adapter,
)
from lengthlab.models.pretrained.loading import load_config


def fetch_snapshot(name: str, revision: str | None, trust_code: bool) -> Path:
    """The folder in the cache that holds the model. Its name is the revision's commit."""

    def fetch(patterns: list[str], revision: str | None) -> Path:
        with _explained(name, revision):
            folder = snapshot_download(
                name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*", *RECORDS]
            )
        return Path(folder)

    # The small files come first, so that a model that cannot be used is refused quickly.
    folder = fetch(SETTINGS + (CODE if trust_code else []), revision)
    if not has_adapter(folder):
        load_config(folder, trust_code, name)

    def fetch_first(formats: list[str]) -> bool:
        return any(any(fetch([pattern], folder.name).glob(pattern)) for pattern in formats)

    formats = ADAPTER_FORMATS if has_adapter(folder) else WEIGHT_FORMATS
    if not fetch_first(formats):
        raise LengthlabError(
            f"{name}: found no weights ({' or '.join(formats)}) on the hub or in its cache"
        )
    if has_adapter(folder) and (folder / "config.json").exists():
        fetch_first(WEIGHT_FORMATS)  # Its base may be beside it.
    return folder


@contextmanager
def _explained(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except (errors.HFValidationError, errors.HfHubHTTPError, OSError) as error:
        # With nothing in its cache, the client wraps the real cause.
        wrapped = isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__
        cause = _cause(wrapped or error, revision)
        if cause is None:
            raise
        raise LengthlabError(f"{name}: {cause}") from None


def _cause(error: BaseException, revision: str | None) -> str | None:
    if isinstance(error, errors.GatedRepoError):
        return (
            "this model is gated; accept its terms on its hub page, "
            "then run `hf auth login` or set HF_TOKEN"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the hub has no revision {revision!r} of this model"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            "no such folder, and no such model on the hub; check the name, "
            "or run `hf auth login` if the model is private"
        )
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            return (
                f"no such folder, and the hub refused this name (HTTP {status}): "
                "the model is unknown, private or gated"
            )
        return f"the hub failed (HTTP {status}); run again later"
    if getattr(error, "errno", None) and not isinstance(error, ConnectionError):
        return None  # such as a full disk
    return (
        "the hub cannot be reached, and its cache does not hold this model; "
        "run once with a network, or name a folder that holds the model"
    )
