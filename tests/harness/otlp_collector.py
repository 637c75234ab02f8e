"""A collector of spans on loopback, which decodes with OpenTelemetry's own Protobuf types."""

import itertools
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster import wait_until
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT_ID = "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE_ID}-{PARENT_ID}-01"
HANG = "hang"
HTTP_2 = "http/2"  # What a port for gRPC answers.


def plain(value):
    if value.HasField("array_value"):
        return [plain(each) for each in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def attributes_of(owner):
    attributes = {each.key: plain(each.value) for each in owner.attributes}
    assert len(attributes) == len(owner.attributes)
    return attributes


def check_known(message):
    """A field of the wrong number or type would decode as an unknown one."""
    assert len(UnknownFieldSet(message)) == 0
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                check_known(each)


class Span:
    """With all that is below it. Making one checks that its children lie within it."""

    def __init__(self, raw, batch):
        assert any(raw.trace_id) and len(raw.trace_id) == 16 and any(raw.span_id) and len(raw.span_id) == 8
        self.raw = raw
        self.name = raw.name
        self.start, self.end = raw.start_time_unix_nano, raw.end_time_unix_nano
        self.attributes = attributes_of(raw)
        self.is_error = raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR
        self.children = [Span(each, batch) for each in batch.get(raw.span_id, [])]
        for child in self.children:
            assert self.start <= child.start <= child.end <= self.end
            assert (child.raw.trace_id, child.raw.kind) == (raw.trace_id, raw.SPAN_KIND_INTERNAL)
        stages = [child for child in self.children if child.name != "answer"]
        assert all(one.end <= other.start for one, other in itertools.pairwise(stages))

    def __getitem__(self, key):
        return self.attributes.get(key)

    @property
    def stages(self):
        return [child.name for child in self.children]

    def count(self):
        return 1 + sum(child.count() for child in self.children)


def requests_in(body):
    export = ExportTraceServiceRequest.FromString(body)
    check_known(export)
    (spans,) = [scope.spans for resource in export.resource_spans for scope in resource.scope_spans]
    by_parent = {}
    for span in spans:
        by_parent.setdefault(span.parent_span_id, []).append(span)
    requests = [Span(span, by_parent) for span in spans if span.kind == span.SPAN_KIND_SERVER]
    assert sum(each.count() for each in requests) == len(spans) == len({span.span_id for span in spans})
    return requests


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        collector = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = collector.replies.popleft() if collector.replies else collector.usual_reply
        collector.posts.append((self.path, self.headers))
        if reply in (HANG, HTTP_2):
            if reply == HTTP_2:
                self.wfile.write(bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))  # An empty SETTINGS frame.
            collector.is_closing.wait()
            self.close_connection = True
            return
        status, answer = reply
        if status == 200:
            collector.bodies.append(body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    """It has its port at once, and refuses connections until listen()."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usual_reply = (200, b"")  # A status and a body, HANG or HTTP_2.
        self.replies = deque()  # For the next posts.
        self.posts = []  # The path and the headers of each.
        self.bodies = []  # Of the posts that it took.
        self.is_closing = threading.Event()
        self.is_listening = False

    def listen(self):
        self.server_activate()
        self.is_listening = True
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.is_closing.set()
        if self.is_listening:
            self.shutdown()
        self.server_close()

    def requests(self, at_least=0):
        """Their server spans, in the order of their arrival here."""

        def decode():
            return [request for body in list(self.bodies) for request in requests_in(body)]

        wait_until(lambda: len(decode()) >= at_least)
        return decode()

    def request(self, client_id):
        """The server span of the one request with this X-Request-ID."""
        (found,) = wait_until(
            lambda: [each for each in self.requests() if each["baton.client_id"] == client_id]
        )
        return found

    def resource(self):
        return attributes_of(ExportTraceServiceRequest.FromString(self.bodies[0]).resource_spans[0].resource)
