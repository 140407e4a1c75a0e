"""A bucket on the benchmark's S3 server, and a sink that plays every vendor. Either can be slow to answer."""

import asyncio
import os
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

CURL = ["curl", "-fsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "test-access-key:test-secret-key"]
CURL += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]


def slow_link(port: int, latency: float) -> int:
    """Relays to a port on loopback, and holds each reply back for `latency` seconds. Gives its own port."""

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        try:
            while data := await reader.read(1 << 20):
                if delay and data.startswith(b"HTTP/"):
                    await asyncio.sleep(delay)
                writer.write(data)
                await writer.drain()
        except ConnectionError:
            pass
        writer.close()

    async def accept(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(from_client, to_server, 0), carry(from_server, to_client, latency))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(accept, "127.0.0.1", 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


class Bucket:
    def __init__(self, name: str, latency: float) -> None:
        self.name, self.direct = f"{name}-{os.getpid()}", os.environ["TEST_S3"]
        self.endpoint = f"http://127.0.0.1:{slow_link(urlsplit(self.direct).port or 80, latency)}"
        subprocess.run([*CURL, "-X", "PUT", f"{self.direct}/{self.name}"], check=True)

    def upload(self, folder: Path, keys: list[str]) -> None:
        transfers = "".join(f'upload-file = "{folder / key}"\nurl = "{self.direct}/{self.name}/{key}"\n' for key in keys)
        subprocess.run([*CURL, "--config", "-"], input=transfers, text=True, check=True)

    def download(self, keys: list[str]) -> list[str]:
        return [*CURL, *(f"{self.endpoint}/{self.name}/{key}" for key in keys)]

    def settings(self, more: str = "") -> str:
        return (
            f'{{ type = "s3", bucket = "{self.name}", region = "us-east-1", endpoint = "{self.endpoint}", force_path_style = true, '
            f'access_key_id = "test-access-key", secret_access_key = "test-secret-key"{more} }}'
        )


# By the end of the host's name.
REPLIES = {
    "amazonaws.com": (200, ""),
    "oauth2.googleapis.com": (200, '{"access_token":"token","expires_in":3600}'),
    "storage.googleapis.com": (200, "{}"),
    "bigquery.googleapis.com": (200, '{"schema":{"fields":[{"name":"data","type":"JSON"}]}}'),
    "blob.core.windows.net": (201, ""),
    "snowflakecomputing.com": (200, '{"sqlState":"00000"}'),
    "logs.datadoghq.com": (202, "{}"),
    "login.microsoftonline.com": (200, '{"access_token":"token","expires_in":3600}'),
    "ingest.monitor.azure.com": (204, ""),
    "corp.test": (200, '{"code":0}'),
}


def sink(folder: Path, latency: float) -> str:
    """A proxy on loopback that ends TLS itself, discards each body and answers with success. Gives the network settings."""
    folder.mkdir(exist_ok=True)
    names = ",".join(f"DNS:{name},DNS:*.{name}" for name in [*REPLIES, "us-east-1.amazonaws.com"])
    certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    for options in (
        "-subj /CN=bench-ca -keyout ca.key -out ca.pem",
        f"-subj /CN=sink -keyout sink.key -out sink.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName={names}",
    ):
        subprocess.run([*certificate, *options.split()], cwd=folder, check=True, stderr=subprocess.DEVNULL)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "sink.pem", folder / "sink.key")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_CONNECT(self) -> None:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.request = tls.wrap_socket(self.request, server_side=True)
            self.setup()

        def discard(self) -> None:
            left, buffer = int(self.headers["content-length"] or 0), memoryview(bytearray(1 << 16))
            while left and (count := self.rfile.readinto(buffer[:left])):
                left -= count
            time.sleep(latency)
            status, body = next(reply for name, reply in REPLIES.items() if self.headers["host"].endswith(name))
            self.wfile.write(f'HTTP/1.1 {status} OK\r\netag: "0"\r\ncontent-length: {len(body)}\r\n\r\n{body}'.encode())

        do_GET = do_POST = do_PUT = discard

    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f'[network]\nproxy = "http://127.0.0.1:{server.server_port}"\nca_file = "{folder}/ca.pem"\n'
