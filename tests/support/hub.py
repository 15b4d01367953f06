"""A model hub on the loopback address."""

import json
import os
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha1
from urllib.parse import urlsplit

from support.server import serving

_PATH = re.compile(r"/(?:api/models/)?([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?")


@dataclass
class Hub:
    """It holds what is published, with the newest commit as `main`, and the gated `lab/gated`."""

    commits: dict = field(default_factory=dict)
    newest: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    def publish(self, folder, name="lab/model"):
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        commit = sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[commit] = files
        self.newest |= {name: commit, "lab/gated": commit}
        return commit

    def answer(self, request):
        self.requests.append(request.path)
        if not (match := _PATH.fullmatch(urlsplit(request.path).path)):
            return 404, b""
        name, kind, revision, file = match.groups()
        if name not in self.newest:
            return 404, b"", {"X-Error-Code": "RepoNotFound"}
        commit = self.newest[name] if revision in (None, "main") else revision
        if commit not in self.commits:
            return 404, b"", {"X-Error-Code": "RevisionNotFound"}
        files = self.commits[commit]
        oids = {path: sha1(content).hexdigest() for path, content in files.items()}
        if kind == "resolve":
            if name == "lab/gated":
                return 403, b"", {"X-Error-Code": "GatedRepo"}
            return 200, files[file], {"X-Repo-Commit": commit, "ETag": f'"{oids[file]}"'}
        if kind == "tree":
            entries = [
                {"type": "file", "path": path, "size": len(files[path]), "oid": oids[path]}
                for path in files
            ]
            return 200, json.dumps(entries).encode()
        siblings = [{"rfilename": path} for path in files]
        return 200, json.dumps({"id": name, "sha": commit, "siblings": siblings}).encode()


@contextmanager
def local_hub(cache):
    """Yields the hub, and the environment that points a child process at it alone."""
    hub = Hub()
    with serving(hub.answer) as address:
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        yield hub, {**env, "HF_ENDPOINT": address, "HF_HOME": str(cache), "NO_PROXY": "127.0.0.1"}
