"""For `people`: an MCP server, its OAuth and an identity provider, each as quick as Python makes it.

The real ones would take minutes for thousands of people. It signs in whoever a request's `name` says.
Its arguments are a port and the provider's private key.
"""

import asyncio
import json
import secrets
import sys
import time
from typing import Any, cast
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from jwt.algorithms import ECAlgorithm

Json = dict[str, Any]

PORT = int(sys.argv[1])
ORIGIN = f"http://127.0.0.1:{PORT}"
KEY = cast(EllipticCurvePrivateKey, load_pem_private_key(sys.argv[2].encode(), None))
PUBLIC = ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
ENDPOINTS = {f"{name}_endpoint": f"{ORIGIN}/{name}" for name in ("authorization", "token", "registration")}
METADATA = {"issuer": ORIGIN, "jwks_uri": f"{ORIGIN}/keys", **ENDPOINTS}
DOCUMENTS: dict[str, Json] = {
    "/.well-known/openid-configuration": METADATA,
    "/.well-known/oauth-authorization-server": METADATA,
    "/.well-known/oauth-protected-resource/mcp": {
        "resource": f"{ORIGIN}/mcp",
        "authorization_servers": [ORIGIN],
    },
    "/keys": {"keys": [PUBLIC]},
    "/registration": {"client_id": "registered"},
}
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
# A list of the size that real servers have, since the gateway reads it for each person.
TOOLS = [
    {"name": name, "description": "Finds something. " * 30, "inputSchema": SCHEMA}
    for name in ["search", *(f"tool_{number}" for number in range(19))]
]
RESULTS: dict[str, Json] = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": True}}},
    "tools/list": {"tools": TOOLS},
    "ping": {},
}


def response(status: int, document: object = None, headers: str = "") -> bytes:
    body = "" if document is None else json.dumps(document)
    head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    return f"{head}{headers}\r\n{body}".encode()


def tokens(form: dict[str, str]) -> Json:
    """The script makes the code itself, of a name and perhaps a nonce."""
    name, _, nonce = form["code"].partition(":")
    if not nonce:
        return {"access_token": name, "refresh_token": "unused", "expires_in": 3600}
    now = int(time.time())
    claims = {"iss": ORIGIN, "aud": "gateway", "sub": name, "nonce": nonce, "iat": now, "exp": now + 3600}
    return {"id_token": jwt.encode(claims, KEY, "ES256")}


def mcp(message: Json, headers: dict[str, str]) -> bytes:
    if "id" not in message:
        return response(202)
    reply, method = {"jsonrpc": "2.0", "id": message["id"]}, message["method"]
    if method == "tools/call":
        text = f"for {headers.get('authorization', 'anybody')}."
        return response(200, reply | {"result": {"content": [{"type": "text", "text": text}]}})
    if method not in RESULTS:
        return response(200, reply | {"error": {"code": -32601, "message": "unknown method"}})
    return response(200, reply | {"result": RESULTS[method]}, f"Mcp-Session-Id: {secrets.token_hex(8)}\r\n")


def answer(method: str, path: str, headers: dict[str, str], body: bytes) -> bytes:
    if path in DOCUMENTS:
        return response(200, DOCUMENTS[path])
    if path == "/token":
        return response(200, tokens(dict(parse_qsl(body.decode()))))
    if path == "/mcp" and method == "GET":
        return b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    return mcp(json.loads(body), headers) if path == "/mcp" and method == "POST" else response(404)


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            method, path, _ = first.split(" ")
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            writer.write(answer(method, path, headers, body))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main() -> None:
    await (await asyncio.start_server(converse, "127.0.0.1", PORT, backlog=4096)).serve_forever()


asyncio.run(main())
