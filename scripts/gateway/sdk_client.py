"""Makes the calls in CALLS with the official Python SDK, and prints the results. Argument: its `mode`."""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


async def confirm(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"confirm": True})


async def main() -> None:
    target = json.loads(os.environ["TARGET"])
    server: Any
    if isinstance(target, list):
        server = StdioServerParameters(command=target[0], args=target[1:])
    else:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, timeout=60)
        server = streamable_http_client(target, http_client=http)
    async with Client(server, mode=sys.argv[1], elicitation_callback=confirm) as client:
        await client.list_tools()
        for call in json.loads(os.environ["CALLS"]):
            print((await client.call_tool(call["name"], call["arguments"])).model_dump_json())


asyncio.run(main())
