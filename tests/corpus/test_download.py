import gzip
import hashlib
import io
import socket
import tarfile

import pytest
from sacrebleu.dataset import DATASETS, PlainTextDataset
from support.server import serving

from lengthlab import LengthlabError
from lengthlab.config.parts import Remote
from lengthlab.corpus.download import fetch, fetch_test_set

BODY = b"some text\n"
CHECKSUM = f"sha256:{hashlib.sha256(BODY).hexdigest()}"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def dead_address():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def test_it_retries_a_failing_server(tmp_path):
    statuses = iter([503, 503, 200])
    with serving(lambda _: (next(statuses), BODY)) as address:
        fetch(Remote(url=f"{address}/f", checksum=CHECKSUM), tmp_path / "f", None)
    assert (tmp_path / "f").read_bytes() == BODY


PACKED = gzip.compress(BODY)


@pytest.mark.parametrize(
    ("name", "sent", "stored"),
    [("f.gz", PACKED, PACKED), ("f.tgz", gzip.compress(PACKED), PACKED), ("f.txt", PACKED, BODY)],
    ids=["mislabelled", "packed twice", "packed for the way"],
)
def test_a_file_sent_with_a_gzip_encoding_is_stored_as_published(tmp_path, name, sent, stored):
    with serving(lambda _: (200, sent, {"Content-Encoding": "gzip"})) as address:
        checksum = f"sha256:{hashlib.sha256(stored).hexdigest()}"
        fetch(Remote(url=f"{address}/{name}", checksum=checksum), tmp_path / name, None)
    assert (tmp_path / name).read_bytes() == stored


@pytest.mark.parametrize("order", ["AB", "BA"])
def test_the_reference_does_not_depend_on_the_order_in_sacrebleu(tmp_path, monkeypatch, order):
    for name in ("src", "ref-A", "ref-B"):
        (tmp_path / name).write_text(f"{name}\n")
    dataset, references = DATASETS["wmt21/AB"], [f"{tmp_path}/ref-{name}" for name in order]
    monkeypatch.setattr(dataset, "_rawdir", str(tmp_path))
    monkeypatch.setattr(dataset, "get_source_file", lambda _: tmp_path / "src")
    monkeypatch.setattr(dataset, "get_reference_files", lambda _: references)
    fetch_test_set("wmt21/AB", "en-cs", tmp_path / "pairs")
    assert (tmp_path / "pairs").read_text() == "src\tref-A\n"


def test_a_wrong_checksum(tmp_path):
    with (
        serving(lambda _: (200, b"other")) as address,
        pytest.raises(LengthlabError, match="/f: wrong checksum"),
    ):
        fetch(Remote(url=f"{address}/f", checksum=CHECKSUM), tmp_path / "f", None)


def test_no_network(tmp_path, dead_address):
    with pytest.raises(LengthlabError, match=r"/f: no network.*mirror"):
        fetch(Remote(url=f"{dead_address}/f"), tmp_path / "f", None)


def test_the_mirror_needs_no_network_and_is_still_checked(tmp_path, dead_address):
    (mirror := tmp_path / "mirror").mkdir()
    remote = Remote(url=f"{dead_address}/f", checksum=CHECKSUM)
    (mirror / "f").write_bytes(BODY)
    fetch(remote, tmp_path / "f", mirror / "f")
    assert (tmp_path / "f").read_bytes() == BODY
    (mirror / "f").write_bytes(b"other")
    with pytest.raises(LengthlabError, match="mirror/f: wrong checksum"):
        fetch(remote, tmp_path / "f", mirror / "f")


def test_a_login_is_asked_for_and_never_shown(tmp_path, monkeypatch):
    with serving(lambda _: (401, b"")) as address:
        remote = Remote(url=f"{address}/f", login="SOME", plain_http=True)
        with pytest.raises(LengthlabError, match="set SOME_USER and SOME_PASSWORD"):
            fetch(remote, tmp_path / "f", None)
        monkeypatch.setenv("SOME_USER", "someone")
        monkeypatch.setenv("SOME_PASSWORD", "opensesame")
        with pytest.raises(LengthlabError, match="401") as error:
            fetch(remote, tmp_path / "f", None)
    assert "opensesame" not in str(error.value)


@pytest.fixture
def login(monkeypatch, tmp_path):
    """In the environment, and in ~/.netrc too."""
    monkeypatch.setenv("SOME_USER", "someone")
    monkeypatch.setenv("SOME_PASSWORD", "opensesame")
    (tmp_path / "netrc").write_text("default login someone password opensesame")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def noting(sent, answer):
    return lambda request: sent.append(request.headers["Authorization"]) or answer(request)


def test_no_credential_is_sent_over_plain_http_by_default(tmp_path, login):
    sent = []
    with serving(noting(sent, lambda _: (200, BODY))) as address:
        with pytest.raises(LengthlabError, match=r"only over https.*plain_http: true"):
            fetch(Remote(url=f"{address}/f", login="SOME"), tmp_path / "f", None)
        fetch(Remote(url=f"{address}/open"), tmp_path / "open", None)
    assert sent == [None]


def test_a_redirect_keeps_the_login_only_on_the_same_server(tmp_path, login):
    first, second = [], []
    with serving(noting(second, lambda _: (200, BODY))) as elsewhere:

        def moved(request):
            return 302, b"", {"Location": "/g" if request.path == "/f" else f"{elsewhere}/h"}

        with serving(noting(first, moved)) as address:
            fetch(Remote(url=f"{address}/f", login="SOME", plain_http=True), tmp_path / "f", None)
    assert (first, second) == (["Basic c29tZW9uZTpvcGVuc2VzYW1l"] * 2, [None])
    assert (tmp_path / "f").read_bytes() == BODY


def test_a_bad_download_by_sacrebleu_does_not_block_the_next_try(tmp_path, monkeypatch):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"set.en": b"yes\n", "set.cs": b"ano\n"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    bodies = iter([b"<html>Log in to this network</html>", archive.getvalue()])
    monkeypatch.setattr("sacrebleu.dataset.base.SACREBLEU_DIR", str(tmp_path))
    with serving(lambda _: (200, next(bodies))) as address:
        dataset = PlainTextDataset(
            "mine",
            data=[f"{address}/set.tgz"],
            md5=[hashlib.md5(archive.getvalue()).hexdigest()],
            langpairs={"en-cs": ["set.en", "set.cs"]},
        )
        monkeypatch.setitem(DATASETS, "mine", dataset)
        with pytest.raises(LengthlabError, match="cannot fetch mine"):
            fetch_test_set("mine", "en-cs", tmp_path / "pairs")
        fetch_test_set("mine", "en-cs", tmp_path / "pairs")
    assert (tmp_path / "pairs").read_text() == "yes\tano\n"
