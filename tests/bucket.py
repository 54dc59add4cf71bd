"""Enough of Cloud Storage's JSON API for gcsfs and TensorStore. It has no rename and no append."""

import base64
import hashlib
import http.server
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, unquote, urlsplit


def environment(address):
    """Points every Google client at the emulator, and none at credentials or a metadata server."""
    host = address.removeprefix("http://")
    return {
        "STORAGE_EMULATOR_HOST": address,
        "TENSORSTORE_GCS_HTTP_URL": address,
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "GOOGLE_APPLICATION_CREDENTIALS": "/nonexistent",
        "FSSPEC_GCS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
    } | dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], host)


def emulator(objects):
    """A handler for the bucket `bucket`. `objects` maps names to (generation, content)."""
    generations, uploads, lock = itertools.count(2), {}, threading.Lock()

    def described(name):
        generation, content = objects[name]
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "size": str(len(content)),
            "generation": str(generation),
            "metageneration": "1",
            "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
            "timeCreated": "2020-01-01T00:00:00.000Z",
            "updated": "2020-01-01T00:00:00.000Z",
        }

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle_any(self):
            url = urlsplit(self.path)
            self.query = dict(parse_qsl(url.query))
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with lock:
                status, content, *headers = self.route(url.path)
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for header in ("Content-Length", len(content)), *headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = handle_any

        def route(self, path):
            if path.startswith("/upload/"):
                return self.upload()
            if path.startswith("/batch/"):
                return self.batch_delete()
            if path.rstrip("/").endswith("/b/bucket"):
                return 200, {"kind": "storage#bucket", "name": "bucket"}
            if path.rstrip("/").endswith("/b/bucket/o"):
                return self.listing()
            name = unquote(path.partition("/o/")[2])
            if name not in objects:
                return 404, {"error": {"code": 404, "message": "Not Found"}}
            if unmet := self.precondition(name):
                return unmet
            if self.command == "DELETE":
                del objects[name]
                return 204, b""
            return (
                self.download(name) if self.query.get("alt") == "media" else (200, described(name))
            )

        def precondition(self, name):
            generation = str(objects.get(name, [0])[0])
            if self.query.get("ifGenerationMatch", generation) != generation:
                return 412, b""
            return (304, b"") if self.query.get("ifGenerationNotMatch") == generation else None

        def download(self, name):
            generation, content = objects[name]
            header = "x-goog-generation", generation
            if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
                return 200, content, header
            start = int(asked[1])
            part = content[start : int(asked[2]) + 1 if asked[2] else None]
            extent = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            return 206, part, header, ("Content-Range", extent)

        def listing(self):
            prefix, items, folders = self.query.get("prefix", ""), [], set()
            start, end = self.query.get("startOffset", ""), self.query.get("endOffset", "\uffff")
            for name in sorted(n for n in objects if n.startswith(prefix) and start <= n < end):
                first, slash, _ = name.removeprefix(prefix).partition("/")
                if slash and self.query.get("delimiter"):
                    folders.add(f"{prefix}{first}/")
                else:
                    items.append(described(name))
            return 200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}

        def upload(self):
            name, content = self.query.get("name"), self.body
            if self.query.get("uploadType") == "multipart":
                boundary = re.search(r'boundary="?([^"]+)', self.headers["Content-Type"])[1]
                parts = content.split(b"\n--" + boundary.encode())
                about, content = (part.split(b"\n\n", 1)[1] for part in parts[-3:-1])
                name = json.loads(about)["name"]
            elif "upload_id" in self.query:  # the tests' files all fit in one chunk
                name = uploads[self.query["upload_id"]]
            elif self.query.get("uploadType") == "resumable":
                uploads[key := str(len(uploads))] = name or json.loads(content)["name"]
                location = f"http://{self.headers['Host']}/upload/?upload_id={key}"
                return 200, {}, ("Location", location)
            if unmet := self.precondition(name):
                return unmet
            objects[name] = next(generations), content
            return 200, described(name)

        def batch_delete(self):
            answers = []
            for index, name in enumerate(re.findall(r"DELETE \S*/o/([^\s?]+)", self.body.decode())):
                status = "204 No Content" if objects.pop(unquote(name), None) else "404 Not Found"
                answers.append(
                    f"--b\r\nContent-ID: <response-{index}>\r\n\r\nHTTP/1.1 {status}\r\n\r\n"
                )
            content = ("".join(answers) + "--b--").encode()
            return 200, content, ("Content-Type", "multipart/mixed; boundary=b")

        def log_message(self, *_):
            pass

    return Handler
