"""A stand-in for the Hugging Face Hub on loopback, with a second port as its CDN.

    with StandInHub() as hub:
        commit = hub.publish("owner/name", folder)
        hub.cuts = 2                      # one line spoils it
        run(..., env=os.environ | hub.environment)

It answers the calls that `curate` makes, in the shapes that `huggingface_hub` parses.
"""

import hashlib
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

TOKEN = "hf_granted0000"
OTHER_TOKEN = "hf_ungranted00"
"""Valid, but not let through any gate."""
SIGNATURE = "signed0000"
"""Part of every URL on the CDN."""

_ROUTES = {
    "info": r"/api/datasets/(?P<name>[^/]+/[^/]+)/revision/(?P<revision>[^/]+)",
    "tree": r"/api/datasets/(?P<name>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)",
    "auth": r"/api/datasets/(?P<name>[^/]+/[^/]+)/auth-check",
    "resolve": r"/datasets/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<file>.+)",
    "cdn": r"/cdn/(?P<key>[^/]+)/.+",
}


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)  # commit -> file name -> bytes
    branches: dict = field(default_factory=dict)
    gated: object = False  # or "auto" or "manual"


@dataclass(frozen=True)
class Request:
    route: str
    url: str
    token: str | None
    range: str | None


class StandInHub:
    def __init__(self, tls=None):
        """With `tls`, a server's SSL context, both ports speak HTTPS."""
        self._tls = tls
        self._scheme = "https" if tls else "http"
        self.repositories = {}
        self.renames = {}
        self.requests = []
        self.plain_git = (".md", ".txt")
        """Files with these endings have a blob id only. The others are in LFS, on the CDN."""
        self.page_size = 10
        self.next_page_on_cdn = False
        self.mask_hashes = False
        # These spoil every download but the card's.
        self.cuts = 0
        """How many of the next downloads break off half-way."""
        self.stalls = 0
        """How many of the next downloads go silent half-way."""
        self.ignore_range = False
        self.corrupt = False
        """Flip a bit, keeping the size."""
        self.substitute = None
        """Bytes to send in place of the file's."""
        self._failures = []
        self._objects = {}
        self._stopped = threading.Event()

    def __enter__(self):
        self._servers = [_Server(("127.0.0.1", 0), _Handler) for _ in ("hub", "cdn")]
        for server in self._servers:
            server.hub = self
            server.url = f"{self._scheme}://127.0.0.1:{server.server_port}"
            if self._tls:
                server.socket = self._tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        self.url, self.cdn = (server.url for server in self._servers)
        self.environment = {"HF_ENDPOINT": self.url, "NO_PROXY": "127.0.0.1"}
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, files, *, branch="main", commit=None):
        """Commit a folder, or a mapping of names to bytes, and return the commit."""
        if not isinstance(files, dict):
            paths = sorted(path for path in files.rglob("*") if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        repository = self.repositories.setdefault(name, Repository())
        commit = commit or hashlib.sha1(f"{name} {len(repository.commits)}".encode()).hexdigest()
        repository.commits[commit] = files
        repository.branches[branch] = commit
        return commit

    def gate(self, name, mode="manual"):
        """From now on, only `TOKEN` may download."""
        self.repositories[name].gated = mode

    def rename(self, old, new):
        self.repositories[new] = self.repositories.pop(old)
        self.renames[old] = new

    def host(self, name, data):
        """Put a file on the CDN, and return its signed URL."""
        key = hashlib.sha256(data).hexdigest()
        self._objects[key] = data
        return f"{self.cdn}/cdn/{key}/{quote(name.rpartition('/')[2])}?signature={SIGNATURE}"

    def fail(self, status, *, on=None, times=1_000_000, headers=None, body=b""):
        """Answer the next requests with `status`: all of them, or those to the route `on`."""
        self._failures.append({"on": on, "times": times, "reply": (status, headers or {}, body)})

    def count(self, route):
        return sum(request.route == route for request in self.requests)


def closed_port():
    """The URL of a loopback port on which nothing listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """A client that hangs up is no fault of the server's."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.hub = hub = self.server.hub
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        matches = ((route, re.fullmatch(pattern, url.path)) for route, pattern in _ROUTES.items())
        route, match = next((found for found in matches if found[1]), ("unknown", None))
        address = self.server.url + self.path
        hub.requests.append(Request(route, address, self.token, self.headers.get("Range")))

        for failure in hub._failures:
            if failure["times"] and failure["on"] in (None, route):
                failure["times"] -= 1
                return self.reply(*failure["reply"])
        if not match:
            return self.reply(404)
        parts = {key: unquote(value) for key, value in match.groupdict().items()}
        if route == "cdn":
            data = hub._objects.get(parts["key"])
            return self.reply(404) if data is None else self.download(data)
        return self.repository(route, **parts)

    def repository(self, route, name, revision="main", file=None):
        hub = self.hub
        if self.token not in (None, TOKEN, OTHER_TOKEN):
            message = "Invalid credentials in Authorization header"
            return self.reply(401, {"X-Error-Message": message})
        if name in hub.renames:
            return self.reply(307, {"Location": self.path.replace(name, hub.renames[name], 1)})
        repository = hub.repositories.get(name)
        if repository is None:
            return self.reply(404 if self.token else 401, {"X-Error-Code": "RepoNotFound"})
        if repository.gated and self.token != TOKEN and route in ("auth", "resolve"):
            return self.reply(403 if self.token else 401, {"X-Error-Code": "GatedRepo"})
        if route == "auth":
            return self.reply(200)

        abbreviated = (
            c for c in repository.commits if len(revision) > 6 and c.startswith(revision)
        )
        commit = repository.branches.get(revision) or next(abbreviated, None)
        if commit is None:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        files = repository.commits[commit]
        if route == "info":
            return self.json({"id": name, "sha": commit, "gated": repository.gated})
        if route == "tree":
            return self.tree(files)
        if file not in files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound"})
        if file == "README.md":
            return self.reply(200, {}, files[file])
        if file.endswith(hub.plain_git):
            return self.download(files[file])
        return self.reply(302, {"Location": hub.host(file, files[file])})

    def tree(self, files):
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        names = [*folders, *files]
        start = int(self.query.get("cursor", ["0"])[0])
        end = start + self.hub.page_size
        headers = {}
        if end < len(names):
            origin = self.hub.cdn if self.hub.next_page_on_cdn else self.hub.url
            following = f"{origin}{urlsplit(self.path).path}?recursive=true&cursor={end}"
            headers["Link"] = f'<{following}>; rel="next"'
        self.json([self.entry(name, files.get(name)) for name in names[start:end]], headers)

    def entry(self, name, data):
        if data is None:
            return {"type": "directory", "path": name, "size": 0, "oid": "0" * 40}
        entry = {"type": "file", "path": name, "size": len(data)}
        if name.endswith(self.hub.plain_git):
            return entry | {"oid": _blob_id(data)}
        pointer = lfs_pointer(data)
        digest = "*" * 64 if self.hub.mask_hashes else hashlib.sha256(data).hexdigest()
        lfs = {"oid": digest, "size": len(data), "pointerSize": len(pointer)}
        return entry | {"oid": _blob_id(pointer), "lfs": lfs}

    def download(self, data):
        hub = self.hub
        if hub.substitute is not None:
            data = hub.substitute
        if hub.corrupt:
            data = data[:-1] + bytes([data[-1] ^ 1])
        status, headers = 200, {}
        if (wanted := self.headers.get("Range")) and not hub.ignore_range:
            start = int(wanted.removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            status, data = 206, data[start:]
        if not hub.cuts and not hub.stalls:
            return self.reply(status, headers, data)
        stall = not hub.cuts
        if stall:
            hub.stalls -= 1
        else:
            hub.cuts -= 1
        self.reply(status, headers | {"Content-Length": len(data)}, data[: len(data) // 2])
        return hub._stopped.wait() if stall else None

    def json(self, value, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        self.reply(200, headers, json.dumps(value).encode())

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def lfs_pointer(data):
    """What a clone without Git LFS has in place of the file."""
    digest = hashlib.sha256(data).hexdigest()
    lines = (
        "version https://git-lfs.github.com/spec/v1",
        f"oid sha256:{digest}",
        f"size {len(data)}",
    )
    return "".join(f"{line}\n" for line in lines).encode()


def _blob_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
