"""Two changes to how uvicorn speaks HTTP."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recserve.api.bodies import ARRIVED
from recserve.api.responses import PROBLEM, dumps
from recserve.errors import Invalid
from recserve.schemas.problems import to_problem

_MALFORMED = Invalid(
    "This is not valid HTTP, or its URL is longer than 64 kB. Percent-encode the URL, or POST the fields as JSON.",
    "malformed_request",
)


class Protocol(HttpToolsProtocol):
    def on_message_complete(self) -> None:
        self.scope[ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        """The one answer that uvicorn gives by itself, as a problem like every other error."""
        body = dumps(to_problem(_MALFORMED, 400))
        head = f"HTTP/1.1 400 Bad Request\r\ncontent-type: {PROBLEM}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.transport.close()
