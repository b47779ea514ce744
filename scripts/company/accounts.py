"""People link their own mailboxes through two replicas, with a real provider and a real OAuth-protected server."""

import asyncio
import html
import logging
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitRequestParams, ElicitRequestURLParams, ElicitResult

from company.mailbox import CLIENT_KEY, Browser, Mailbox, link_in, mailbox, provider_client, target_of
from company.provider import AUDIENCE, provider
from company.support import Gateway, expect

LINK_TOOL = "intentplane_link"
TOOLS = '[defaults]\npassthrough = ["mail.search", "mail.slow_search"]\n'


def search(gateway: Gateway, token: str) -> str:
    return gateway.call(token, "search", query="lunch").text


async def search_in_sdk(gateway: Gateway, token: str, browser: Browser, mode: str) -> str:
    """The official client offers the link, and the call goes on once the person has used it."""

    async def open_link(context: Any, params: ElicitRequestParams) -> ElicitResult:
        assert isinstance(params, ElicitRequestURLParams)
        await asyncio.to_thread(lambda: browser.open(target_of(browser.open(params.url))))
        return ElicitResult(action="accept")

    async with httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=90
    ) as http:
        transport = streamable_http_client(gateway.url, http_client=http)
        async with Client(transport, elicitation_callback=open_link, mode=mode) as client:
            expect(
                [tool.name for tool in (await client.list_tools()).tools] == [LINK_TOOL],
                "tools before linking",
            )
            return str((await client.call_tool("search", {"query": "lunch"})).content)


def check_wrong_browser(first: Gateway, ana_token: str, ana: Browser, ben: Browser) -> None:
    """Neither Ana's link nor a step from the middle of her sign-in works for Ben."""
    link = link_in(search(first, ana_token))
    expect("ana" not in link.partition("?")[2], f"{link} names its person")
    page = ben.open(link)
    expect(page.status == 403 and "made for somebody else" in page.text, page.text)
    halfway = target_of(ana.open(link))
    expect(ben.open(halfway).status == 400, "Ben's browser finished Ana's sign-in")
    ben.open(link.partition("?")[0])
    expect(ben.open(halfway).status == 400, "Ben's browser finished Ana's sign-in after beginning its own")
    expect(first.tools(ana_token) == [LINK_TOOL] and not ana.mail.seen()["issued"], "an account was linked")


def check_renewal(replicas: list[Gateway], mail: Mailbox, token: str) -> None:
    mail.expire_tokens()
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda replica: search(replica, token), replicas * 3))
    expect(all("In ana's mailbox" in reply for reply in replies), replies)
    expect((mail.seen()["refreshed"], mail.seen()["revoked"]) == (["ana"], []), mail.seen())


def run(programs: Path) -> None:
    # The SDK prints a traceback for a notification that arrives while it closes.
    logging.getLogger("mcp.client.streamable_http").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with mailbox(folder) as mail, provider(folder, clients=[provider_client(AUDIENCE)]) as idp:
            first, second = replicas = [Gateway(programs, folder / "gateway") for _ in range(2)]
            first.config.write_text(idp.identity() + CLIENT_KEY + mail.entry() + TOOLS)
            tokens = {name: idp.sign_in(name) for name in ("ana", "ben", "cai")}
            ana, ben, cai = (Browser(name, idp, mail, replicas) for name in tokens)
            with first, second:
                check_wrong_browser(first, tokens["ana"], ana, ben)
                ana.link(tokens["ana"])
                for browser, mode in ((ben, "legacy"), (cai, "auto")):
                    found = asyncio.run(search_in_sdk(first, tokens[browser.name], browser, mode))
                    expect(f"In {browser.name}'s mailbox" in found.replace("\\", ""), found)
                for name, token in tokens.items():
                    expect(second.tools(token) == ["search", "slow_search"], second.tools(token))
                    expect(f"In {name}'s mailbox" in search(second, token), search(second, token))
                    inbox = second.request(token, "resources/read", uri="mail://inbox").text
                    expect(f"{name}'s inbox" in inbox, inbox)
                check_renewal(replicas, mail, tokens["ana"])

                page = ben.open(f"{AUDIENCE.removesuffix('mcp')}accounts/link/mail")
                ben.open(html.unescape(re.findall(r'action="([^"]+)"', page.text)[0]), form="")
                first.cli("logout", "mail", "--principal", "cai@example.com")
                expect(mail.seen()["revoked"] == ["ben", "cai"], mail.seen()["revoked"])
                for replica in replicas:
                    link_in(search(replica, tokens["ben"]))
                    expect(replica.tools(tokens["cai"]) == [LINK_TOOL], replica.tools(tokens["cai"]))

            seen = mail.seen()
            expect(
                all(call["x_user"] == f"{call['owner']}@example.com" for call in seen["calls"]), seen["calls"]
            )
            expect(
                set(seen["presented"]) <= set(seen["issued"]), "the server got a token that is not its own"
            )
            expect(seen["registrations"] <= len(replicas), "each person registered a client")
            written = b"".join(file.read_bytes() for file in first.folder.rglob("*") if file.is_file())
            expect(not any(token.encode() in written for token in seen["issued"]), "a token is on the disk")
