"""A hub on loopback that takes uploads. `./dev parity uploads` checks that huggingface_hub gets along with it."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

TOKEN, LARGE, PART = "hf_secret", 2_000, 16_000


def is_large(name, size):
    return name.endswith((".safetensors", ".gguf")) and size >= LARGE


def oid_of(name, content):
    if is_large(name, len(content)):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        hub, path = self.server, self.path.split("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        # A fault is a status, or "lost" for a request that takes effect but gets no answer.
        fault = hub.fault(path)
        status, reply = (fault, {"error": "a fault"}) if isinstance(fault, int) else hub.act(self, path, body)
        if fault == "lost":
            self.close_connection = True
            return
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = answer  # noqa: N815


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.branches, self.blobs, self.parts, self.commits, self.requests = {}, {}, {}, {}, [], []
        self.fault = lambda _: None
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def act(self, request, path, body):
        token = request.headers.get("Authorization")
        if path.startswith("/store/"):
            # As S3 does, it refuses a token beside a signed address.
            return (400, {}) if token else self.store(request.command, *path.split("/")[2:], body=body)
        if token != f"Bearer {TOKEN}":
            return 401, {"error": "Invalid credentials"}
        if path in ("/api/whoami-v2", "/api/validate-yaml"):
            return 200, {"name": "me"}
        if path == "/verify":
            return (200 if json.loads(body)["oid"] in self.blobs else 404), {}
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization'] or 'me'}/{asked['name']}"
            status = 409 if name in self.private else 200
            self.private.setdefault(name, asked.get("visibility") == "private")
            self.branches.setdefault((name, "main"), {})
            return status, {"url": f"{self.url}/{name}"}
        if path.endswith(".git/info/lfs/objects/batch"):
            return 200, {"objects": [one | self.actions(**one) for one in json.loads(body)["objects"]]}
        name, verb, branch = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(\w+)/(.+))?", path).groups()
        return self.repository(name, verb, unquote(branch or "main"), body)

    def repository(self, name, verb, branch, body):
        if verb == "branch":
            self.branches[name, branch] = dict(self.branches[name, "main"])
        if (files := self.branches.get((name, branch))) is None:
            return 404, {"error": "not found"}
        if verb == "preupload":
            return 200, {"files": [self.wish(files, one["path"], one["size"]) for one in json.loads(body)["files"]]}
        if verb == "commit":
            return 200, self.commit(name, files, [json.loads(line) for line in body.splitlines()])
        siblings = [{"rfilename": file} for file in files]
        return 200, {"id": name, "private": self.private[name], "sha": f"{len(self.commits):040}", "siblings": siblings}

    def wish(self, files, name, size):
        wish = {"path": name, "uploadMode": "lfs" if is_large(name, size) else "regular", "shouldIgnore": False}
        return wish | ({"oid": oid_of(name, files[name])} if name in files else {})

    def actions(self, oid, size):
        if oid in self.blobs:
            return {}
        upload = {"href": f"{self.url}/store/{oid}"}
        if size > PART:
            attempt = len(self.parts)
            self.parts[str(attempt)] = {}
            urls = {f"{i + 1:05}": f"{upload['href']}/{attempt}/{i + 1}" for i in range(-(-size // PART))}
            upload = {"href": f"{upload['href']}/{attempt}", "header": {"chunk_size": str(PART)} | urls}
        return {"actions": {"upload": upload, "verify": {"href": f"{self.url}/verify"}}}

    def store(self, method, oid, attempt=None, part=None, *, body):
        if attempt and self.parts[attempt] is None:
            return 403, {"error": "expired"}
        if part:
            self.parts[attempt][int(part), f'"{hashlib.sha1(body).hexdigest()}"'] = body
            return 200, {}
        if method == "POST":
            body = b"".join(self.parts[attempt][one["partNumber"], one["etag"]] for one in json.loads(body)["parts"])
        if hashlib.sha256(body).hexdigest() != oid:
            return 400, {"error": "wrong hash"}
        self.blobs[oid] = body
        return 200, {}

    def commit(self, name, files, lines):
        self.commits.append(lines[0]["value"]["summary"])
        for line in lines[1:]:
            value = line["value"]
            if line["key"] == "deletedFile":
                del files[value["path"]]
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.blobs[value["oid"]]
            else:
                files[value["path"]] = base64.b64decode(value["content"])
        oid = f"{len(self.commits):040}"
        return {"commitOid": oid, "commitUrl": f"{self.url}/{name}/commit/{oid}"}
