"""Fetch a remote file or a sacreBLEU test set."""

import gzip
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pooch
import requests

from lengthlab.config.parts import Remote
from lengthlab.corpus.lines import aligned, file_lines, normalise
from lengthlab.corpus.pairs import write_pairs
from lengthlab.errors import LengthlabError
from lengthlab.storage import replacing

RETRIES = 2
_GZIP_START = b"\x1f\x8b"


def fetch(remote: Remote, destination: Path, copy: Path | None) -> None:
    """Take the mirror's copy of the file if there is one, or else download it."""
    if copy:
        _verify(copy, remote, str(copy))
        shutil.copyfile(copy, destination)
        return
    name, login, url = destination.name, login_for(remote), remote.url
    needs_https = login and url.lower().startswith("http:") and not remote.plain_http
    if needs_https:
        url = "https:" + url.partition(":")[2]
    store = pooch.create(
        destination.parent, "", registry={name: None}, urls={name: url}, retry_if_failed=RETRIES
    )
    try:
        store.fetch(name, downloader=partial(_download, login))
    except requests.RequestException as error:
        if error.response is None:
            cause = f"no network connection, or a broken one ({type(error).__name__})"
        else:
            cause = f"the server answered {error.response.status_code} {error.response.reason}"
        if needs_https:
            cause += (
                ". A login is sent only over https; if the server has none, `plain_http: true` "
                "beside `login` sends it unencrypted"
            )
        raise LengthlabError(
            f"cannot download {url}: {cause}; a copy named {name} in the `mirror` folder serves too"
        ) from None
    _verify(destination, remote, url)


class _Session(requests.Session):
    """A session that drops its login at a redirect to another origin, and never reads ~/.netrc."""

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        before, after = urlsplit(response.request.url), urlsplit(prepared_request.url)
        if (before.scheme, before.netloc) != (after.scheme, after.netloc):
            prepared_request.headers.pop("Authorization", None)


def _download(login: tuple[str, str] | None, url: str, path: str, _: object) -> None:
    """A downloader for pooch. Without an `auth` of its own, requests would look in ~/.netrc."""
    auth = login or (lambda request: request)
    with _Session() as session, session.get(url, auth=auth, timeout=60, stream=True) as response:
        response.raise_for_status()
        # Some servers call a .gz file's own packing an encoding, which requests would undo.
        is_gzip = urlsplit(url).path.lower().endswith((".gz", ".tgz"))
        keeps_packing = is_gzip and "gzip" in response.headers.get("Content-Encoding", "").lower()
        if keeps_packing:
            del response.raw.headers["Content-Encoding"]
        with Path(path).open("wb") as file:
            file.writelines(response.iter_content(2**20))
    if keeps_packing:
        _undo_second_packing(Path(path))


def _undo_second_packing(path: Path) -> None:
    """Other servers do pack a .gz file once more."""
    with gzip.open(path) as inner:
        if inner.peek(2).startswith(_GZIP_START):
            with replacing(path) as scratch, scratch.open("wb") as file:
                shutil.copyfileobj(inner, file)


def login_for(remote: Remote) -> tuple[str, str] | None:
    """The user and password from the environment, if the file needs them."""
    if remote.login is None:
        return None
    user, password = f"{remote.login}_USER", f"{remote.login}_PASSWORD"
    if not (os.environ.get(user) and os.environ.get(password)):
        raise LengthlabError(f"{remote.url} needs a login: set {user} and {password}")
    return os.environ[user], os.environ[password]


def _verify(path: Path, remote: Remote, origin: str) -> None:
    if remote.checksum:
        algorithm, expected = remote.checksum.split(":")
        actual = pooch.file_hash(str(path), algorithm)
        if actual != expected:
            raise LengthlabError(
                f"{origin}: wrong checksum: its {algorithm} is {actual}, not {expected}"
            )


def known_test_set(name: str, languages: str) -> Any:
    """sacreBLEU's description of a test set. It needs no network."""
    from sacrebleu.dataset import DATASETS

    if name not in DATASETS or languages not in DATASETS[name].langpairs:
        allowed = [key for key, dataset in DATASETS.items() if languages in dataset.langpairs]
        raise LengthlabError(
            f"sacreBLEU has no test set {name!r} for {languages}; allowed: {', '.join(allowed)}"
        )
    return DATASETS[name]


def fetch_test_set(name: str, languages: str, destination: Path) -> None:
    """Write one of sacreBLEU's test sets as pairs, with the reference whose name comes first."""
    dataset = known_test_set(name, languages)
    _forget_bad_downloads(dataset)
    try:
        source = Path(dataset.get_source_file(languages))
        # sacreBLEU's own order changes with Python's hash seed.
        reference = Path(min(dataset.get_reference_files(languages)))
    # sacreBLEU exits on a wrong checksum or certificate.
    except (OSError, SystemExit) as error:
        raise LengthlabError(
            f"sacreBLEU cannot fetch {name} ({error}); with no network, "
            "point SACREBLEU at a copy of its cache"
        ) from None
    pairs = aligned(file_lines(source), file_lines(reference), (source, reference))
    write_pairs(destination, ((normalise(src.text), normalise(ref.text)) for src, ref in pairs))


def _forget_bad_downloads(dataset: Any) -> None:
    """Delete a file that failed its checksum, which sacreBLEU keeps and never checks again."""
    for url, md5 in zip(dataset.data, dataset.md5 or (), strict=False):
        file = Path(dataset._rawdir, dataset._get_tarball_filename(url))
        if file.is_file() and pooch.file_hash(str(file), "md5") != md5:
            file.unlink()
