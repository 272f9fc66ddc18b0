"""An S3 on loopback that refuses and hangs as AWS can, which SeaweedFS does not."""

import secrets
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class FakeS3(ThreadingHTTPServer):
    """One bucket. With a `prefix`, the caller's role reaches only the keys below it."""

    def __init__(self, region="us-east-1", exists=True, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.region, self.exists, self.prefix = region, exists, prefix
        self.objects, self.uploads = {}, {}
        self.denied, self.hung = set(), set()
        """Operations that get the `refusal`, and those that get no answer."""
        self.refusal = 403, "AccessDenied"
        self.closing = threading.Event()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, operation, key, query, body):
        if operation in self.denied or not (key or query.get("prefix", "")).startswith(self.prefix):
            return _error(*self.refusal)
        if operation == "PUT bucket":
            wanted = b"" if self.region == "us-east-1" else f"<LocationConstraint>{self.region}<".encode()
            self.exists = wanted in body and bool(wanted) == bool(body)
            return (200, "") if self.exists else _error(400, "IllegalLocationConstraintException")
        if not self.exists:
            return _error(404, "NoSuchBucket")
        match operation:
            case "GET bucket":
                listed = (
                    f"<Contents><Key>{name}</Key><Size>{len(content)}</Size><LastModified>{at}</LastModified></Contents>"
                    for name, (content, at) in self.objects.copy().items()
                    if name.startswith(query.get("prefix", ""))
                )
                return 200, f"<ListBucketResult>{''.join(listed)}</ListBucketResult>"
            case "GET object" | "HEAD object" if key in self.objects:
                return 200, self.objects[key][0]
            case "GET object" | "HEAD object":
                return _error(403, "AccessDenied") if self.prefix else _error(404, "NoSuchKey")
            case "PUT object":
                self.objects[key] = body, datetime.now(UTC).isoformat()
            case "DELETE object":
                self.objects.pop(key, None)
            case "POST object":
                self.uploads[upload := secrets.token_hex(4)] = {}
                return 200, f"<Result><UploadId>{upload}</UploadId></Result>"
            case "PUT upload":
                self.uploads[query["uploadId"]][int(query["partNumber"])] = body
            case "POST upload":
                parts = sorted(self.uploads.pop(query["uploadId"]).items())
                self.answer("PUT object", key, {}, b"".join(part for _, part in parts))
                return 200, "<Result/>"
            case "DELETE upload":
                del self.uploads[query["uploadId"]]
        return 200, ""


def _error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        key, query = unquote(url.path[1:].partition("/")[2]), dict(parse_qsl(url.query))
        operation = f"{self.command} {'upload' if 'uploadId' in query else 'object' if key else 'bucket'}"
        if "uploads&" in f"{url.query}&" and not key:
            operation = "GET uploads"
        if operation in self.server.hung:
            self.close_connection = self.server.closing.wait()
            return
        status, content = self.server.answer(operation, key, query, body)
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        self.send_header("content-length", len(content))
        self.send_header("etag", '"0"')
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass
