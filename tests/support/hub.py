"""A Hugging Face Hub on loopback, with the requests that huggingface_hub's client makes to upload and download."""

import json
import re
import threading
from base64 import b64decode
from dataclasses import dataclass, field
from hashlib import sha1, sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)

    @property
    def commit(self):
        return sha1(repr(sorted(self.files.items())).encode()).hexdigest()


class StubHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.repos, self.blobs = f"http://127.0.0.1:{self.server_port}", {}, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self):
        path, hub = unquote(urlsplit(self.path).path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.startswith("/blobs/"):
            hub.blobs[sha256(body).hexdigest()] = body
            return self.send({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.send({"error": "Invalid username or password."}, 401)
        if path == "/api/validate-yaml":
            return self.send({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(asked.get("visibility") == "private" or asked.get("private") is True))
            return self.send({"url": f"{hub.url}/{name}"}, status)
        name, action, rest = re.fullmatch(r"(?:/api/models)?/([\w-]+/[\w-]+)(?:\.git)?/?(\w*)/?(.*)", path).groups()
        if name not in hub.repos:
            return self.send({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        return getattr(self, f"on_{action or 'revision'}")(name, hub.repos[name], rest, body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def on_revision(self, name, repo, rest, body):
        siblings = [{"rfilename": each} for each in repo.files]
        self.send({"id": name, "sha": repo.commit, "private": repo.private, "siblings": siblings})

    def on_tree(self, name, repo, rest, body):
        files = repo.files.items()
        self.send([{"type": "file", "path": path, "size": len(it), "oid": sha1(it).hexdigest()} for path, it in files])

    def on_preupload(self, name, repo, rest, body):
        modes = {
            each["path"]: "lfs" if "safetensors" in each["path"] else "regular" for each in json.loads(body)["files"]
        }
        self.send(
            {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}
        )

    def on_info(self, name, repo, rest, body):
        upload = {"actions": {"upload": {"href": f"{self.server.url}/blobs/"}}}
        self.send({"objects": [each | upload for each in json.loads(body)["objects"]]})

    def on_commit(self, name, repo, rest, body):
        for line in map(json.loads, body.splitlines()):
            match line["key"], line["value"]:
                case "file", value:
                    repo.files[value["path"]] = b64decode(value["content"])
                case "lfsFile", value:
                    repo.files[value["path"]] = self.server.blobs[value["oid"]]
                case "deletedFile", value:
                    del repo.files[value["path"]]
        self.send({"commitUrl": f"{self.server.url}/{name}/commit/{repo.commit}", "commitOid": repo.commit})

    def on_resolve(self, name, repo, rest, body):
        if (contents := repo.files.get(rest.partition("/")[2])) is None:
            return self.send({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": repo.commit})
        return self.send(contents, 200, {"ETag": f'"{sha1(contents).hexdigest()}"', "X-Repo-Commit": repo.commit})

    def send(self, value, status=200, headers=None):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, each in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(each))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)
