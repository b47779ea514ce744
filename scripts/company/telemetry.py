"""Spans and metrics reach the OpenTelemetry Collector's OTLP receiver, as conda-forge's otel-tui embeds it.

A relay on the way keeps each export, which the project's own protobuf classes then read.
"""

import fcntl
import gzip
import json
import os
import pty
import re
import struct
import subprocess
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from common.postgres import free_port
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from company import packages, payments
from company.support import Gateway, await_port, await_that, expect, fetch

VALUE = "confidential"
TOKEN = "made-up"


@contextmanager
def collector(folder: Path, screen: bytearray) -> Iterator[int]:
    """Gives its port. What it draws is added to `screen`."""
    prefix = packages.TOOLS / "otel-tui"
    if not prefix.exists():
        install = ["micromamba", "create", "--quiet", "--yes", "-c", "conda-forge", "otel-tui=0.7.1"]
        subprocess.run([*install, "--prefix", str(prefix.resolve())], check=True)
    port, (ours, theirs) = free_port(), pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 250, 0, 0))
    flags = f"--host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics".split()
    process = subprocess.Popen(
        ["setsid", "--ctty", prefix / "bin/otel-tui", *flags],
        env={"PATH": os.defpath, "HOME": str(folder), "TERM": "xterm", "AUTH_TOKEN": TOKEN},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)

    def read() -> None:
        with suppress(OSError):
            while drawn := os.read(ours, 65536):
                screen.extend(drawn)

    threading.Thread(target=read, daemon=True).start()
    try:
        await_port(port, process, Path(os.devnull))
        yield port
    finally:
        process.kill()
        process.wait()


def run(programs: Path) -> None:
    screen, exports = bytearray(), list[tuple[str, int, bytes]]()
    with tempfile.TemporaryDirectory() as name, collector(Path(name), screen) as port:

        def relay(path: str, headers: dict[str, str], body: bytes) -> int:
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("POST", path, body, headers)
            status = connection.getresponse().status
            exports.append((path, status, gzip.decompress(body)))
            return status

        with payments.receiver(relay) as url:
            metrics = f"127.0.0.1:{free_port()}"
            gateway = Gateway(
                programs,
                Path(name),
                *("--metrics", metrics, "--drain-delay", "0"),
                INTENTPLANE_LOG_FORMAT="json",
                OTEL_EXPORTER_OTLP_ENDPOINT=url,
                OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer%20{TOKEN}",
                OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
                OTEL_SERVICE_NAME="payroll-gateway",
            )
            payments.configure(gateway)
            token = payments.token(gateway, "ana@example.com")
            with gateway:
                for amount in (5, 6, 20_000):
                    gateway.call(token, "pay", amount=amount, reference=VALUE)
                gateway.call(token, VALUE)
                scraped = fetch(f"http://{metrics}/metrics").text
        await_that(
            lambda: b"payroll-gateway" in screen and b"bank.pay" in screen, "the collector shows a span"
        )
        log, receipts = gateway.log.read_text(), gateway.cli("receipts", "list", "--json")

    expect(
        {(path, status) for path, status, _ in exports} == {("/v1/traces", 200), ("/v1/metrics", 200)},
        exports,
    )
    expect(VALUE not in log and all(VALUE.encode() not in body for *_, body in exports), "a value got out")
    batches = [
        ExportTraceServiceRequest.FromString(body) for path, _, body in exports if path == "/v1/traces"
    ]
    spans = [span for batch in batches for span in batch.resource_spans[0].scope_spans[0].spans]
    lines = [line for line in map(json.loads, log.splitlines()) if line["message"] == "call"]
    expect([line["rule"] for line in lines] == ["usual", "usual", "cap", "unknown_tool"], lines)
    expect([span.trace_id.hex() for span in spans] == [line["trace_id"] for line in lines], spans)
    expect(all(span.trace_id.hex() in receipts for span in spans), receipts)

    last = [
        ExportMetricsServiceRequest.FromString(body) for path, _, body in exports if path == "/v1/metrics"
    ][-1]
    by_name = {metric.name: metric for metric in last.resource_metrics[0].scope_metrics[0].metrics}
    counts = {
        tuple(
            value for _, value in sorted((it.key, it.value.string_value) for it in point.attributes)
        ): point.as_int
        for point in by_name["intentplane.decisions"].sum.data_points
    }
    series = re.findall(r'decisions_total\{decision="(\w+)",stage="(\w*)"\} (\d+)', scraped)
    expect(counts == {("allow", ""): 2, ("deny", "policy"): 1, ("deny", "contract"): 1}, counts)
    expect(counts == {(decision, stage): int(count) for decision, stage, count in series}, scraped)
    expect(by_name["intentplane.decision"].histogram.data_points[0].count == len(lines), by_name)
