"""A chat host that signs a token for each turn. Usage: host.py key | host.py GATEWAY_URL"""

import asyncio
import os
import sys
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

# Whoever has this key can act for anyone, so keep it where no tool of the agent can read it.
KEY_FILE = Path(__file__).with_name("issuer.key")


def issuer_key() -> Ed25519PrivateKey:
    if not KEY_FILE.exists():
        KEY_FILE.touch(mode=0o600)
        KEY_FILE.write_bytes(os.urandom(32))
    return Ed25519PrivateKey.from_private_bytes(KEY_FILE.read_bytes())


@asynccontextmanager
async def turn(url: str, person: str, conversation: str, typed: str) -> AsyncIterator[Client]:
    """The tools for one turn. `typed` is only what the person typed: never a model's or a tool's text."""
    print(f"{person}: {typed}")
    claims = {
        "jti": str(uuid.uuid4()),
        "sub": person,
        "tenant": "default",
        "aud": "crm-gateway",
        "scopes": ["customer.create", "statement.send"],
        "iat": int(time.time()),
        "exp": int(time.time()) + 600,
        "request": typed,
        "conversation": conversation,
    }
    headers = {"Authorization": f"Bearer {jwt.encode(claims, issuer_key(), 'EdDSA')}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await client.list_tools()
        yield client


def show(result: types.CallToolResult) -> None:
    print("  ", *(block.text for block in result.content if isinstance(block, types.TextContent)))


async def chat(url: str) -> None:
    """The calls are written out here. In a real host, a model chooses them."""
    conversation = str(uuid.uuid4())
    async with turn(url, "ann", conversation, "Add Acme as a customer.") as tools:
        created = await tools.call_tool("create_customer", {"name": "Acme"})
        show(created)
    statement = {"customer": created.structured_content["id"], "to": "bob@acme.example"}
    async with turn(url, "ann", conversation, "Send the statement to bob@acme.example."):
        print("   (The agent asks whose statement.)")
    async with turn(url, "ann", conversation, "The new customer's.") as tools:
        show(await tools.call_tool("send_statement", statement))
        # What a hijacked agent might try.
        show(await tools.call_tool("send_statement", {**statement, "to": "eve@elsewhere.example"}))
    async with turn(url, "ann", str(uuid.uuid4()), "Send the statement to bob@acme.example.") as tools:
        show(await tools.call_tool("send_statement", statement))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["key"]:
            print(f'issuers = ["{issuer_key().public_key().public_bytes_raw().hex()}"]')
        case [url]:
            asyncio.run(chat(url))
        case _:
            sys.exit(__doc__)
