"""A company's day on two replicas and PostgreSQL, behind a load balancer.

Three people in two roles sign in and see their own tools and mailboxes. A new config rolls out under load, one
person is revoked in mid-call, and an auditor finds who searched for what. Each replica and the administrator have
a folder of their own, and share only the database and the keys.
"""

import asyncio
import json
import shutil
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx2
from common import postgres
from common.fleet import IBAN
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from company.balancer import Balancer, balancer, is_ready
from company.mailbox import CLIENT_KEY, Browser, Mailbox, mailbox, provider_client
from company.provider import Provider, provider
from company.support import Gateway, Json, Reply, await_that, expect

PEOPLE = {"ana": ["finance"], "ben": ["finance"], "cai": ["interns"]}
BANK = Path(__file__).resolve().parents[1] / "common/bank.py"
POLICY = '@id("finance") permit (principal, action, resource) when { principal.groups.contains("finance") };'
CONFIG = f"""
[[servers]]
name = "bank"
command = {json.dumps(sys.executable)}
args = {json.dumps(["-IS", str(BANK)])}

[roles.finance]
groups = ["finance"]
tools = ["bank.*", "mail.*"]
budget = 100000
budget_window = "24h"

[roles.intern]
groups = ["interns"]
tools = ["mail.search", "mail.slow_search"]

[store]
url = "${{DATABASE_URL}}"
deployment = "company"

[policy]
file = "policy.cedar"

[registries.payees]
values = {{ supplier = "{IBAN}" }}
owner = "everyone"
normalize = "iban"

[defaults]
passthrough = ["bank.balance", "mail.search", "mail.slow_search"]

[[tools]]
server = "bank"
tool = "pay"
budget_param = "amount"
closed = true
params.iban = {{ critical = true, sources = ["registry:payees"], normalize = "iban" }}
params.amount = {{ type = "integer" }}
params.reference = {{}}
"""
# How many calls each replica must serve on its new config before the next step of the rollout.
CALLS_BETWEEN_STEPS = 10


@dataclass
class Company:
    # Its address is the balancer's, and its folder is the administrator's. It is never started.
    front: Gateway
    replicas: list[Gateway]
    balancer: Balancer
    provider: Provider
    mail: Mailbox
    tokens: dict[str, str]

    def sign_in(self, name: str) -> str:
        return self.provider.sign_in(name, self.front.url)

    def pay(self, token: str, amount: int, reference: str) -> Reply:
        return self.front.call(token, "pay", iban=IBAN, amount=amount, reference=reference)

    def lines(self, *command: str) -> list[Json]:
        return [json.loads(line) for line in self.front.cli(*command, "--json").splitlines()]


def has_run(reply: Reply) -> bool:
    return (
        reply.status == 200
        and "content" in (result := reply.json().get("result", {}))
        and not result.get("isError")
    )


def deploy(admin: Gateway, replica: Gateway) -> None:
    """Ships what the config's repository holds."""
    for name in ("intentplane.toml", "intentplane.toml.sig", "policy.cedar"):
        shutil.copy(admin.folder / name, replica.folder)


def start_company(programs: Path, folder: Path, stack: ExitStack) -> Company:
    database = stack.enter_context(postgres.running({"fsync": "off"})).url
    passphrase = folder / "passphrase"
    passphrase.write_text("a fictional passphrase of the administrator")
    admin = Gateway(
        programs, folder / "admin", DATABASE_URL=database, INTENTPLANE_PASSPHRASE_FILE=str(passphrase)
    )
    flags = ["--behind-proxy", "--drain-delay", "2s"]
    replicas = [Gateway(programs, folder / name, *flags, DATABASE_URL=database) for name in ("east", "west")]
    idp = stack.enter_context(provider(folder, PEOPLE, [provider_client(admin.url)]))
    # The mailbox stops first, which ends any call that a replica's drain would wait for.
    running_replicas = stack.enter_context(ExitStack())
    mail = stack.enter_context(mailbox(folder))

    admin.config.write_text(idp.identity(admin.url) + CLIENT_KEY + mail.entry() + CONFIG)
    (admin.folder / "policy.cedar").write_text(POLICY)
    admin.cli("store", "status")
    admin.cli("approvers", "enrol", "root", "--new-passphrase-file", str(passphrase))
    admin.cli("approvals", "sign-config")
    expect("warning" not in (report := admin.cli("check", "--signed")), report)
    for replica in replicas:
        replica.state.mkdir(mode=0o700)
        shutil.copytree(admin.state / "keys", replica.state / "keys")
        deploy(admin, replica)
        running_replicas.enter_context(replica)
    await_that(lambda: all(is_ready(replica.port) for replica in replicas), "both replicas are ready")
    front = stack.enter_context(balancer(admin.port, [replica.port for replica in replicas]))
    return Company(admin, replicas, front, idp, mail, {name: idp.sign_in(name, admin.url) for name in PEOPLE})


async def list_and_search(url: str, token: str, query: str) -> tuple[list[str], str]:
    """With the official client."""
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=90) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        tools = sorted(tool.name for tool in (await client.list_tools()).tools)
        return tools, (await client.call_tool("search", {"query": query})).model_dump_json()


def each_has_their_own_tools_and_mailbox(company: Company) -> None:
    of_finance = ["balance", "pay", "search", "slow_search"]
    for name, query, tools in (
        ("ana", "lunch", of_finance),
        ("ben", "Merger with Example Ltd", of_finance),
        ("cai", "the merger", ["search", "slow_search"]),
    ):
        token = company.tokens[name]
        Browser(name, company.provider, company.mail, [company.front]).link(token)
        listed, found = asyncio.run(list_and_search(company.front.url, token, query))
        expect(listed == tools and f"In {name}'s mailbox" in found, (name, listed, found))
        inbox = company.front.request(token, "resources/read", uri="mail://inbox").text
        expect((f"{name}'s inbox" in inbox) == (name != "cai"), inbox)
    refused = company.pay(company.tokens["cai"], 1, "pocket money").text
    expect("no role of `cai@example.com` covers `bank.pay`" in refused, refused)
    expect(has_run(paid := company.pay(company.tokens["ana"], 60_000, "rent")), paid.text)


def keep_calling(company: Company, name: str, is_over: threading.Event) -> int:
    """Ben pays, and the others search. Gives the number of calls, none of which failed."""
    made, token = 0, company.tokens[name]
    while not is_over.is_set():
        if name == "ben":
            reply = company.pay(token, 1, f"stamp {made}")
        else:
            reply = company.front.call(token, "search", query="the weather")
            expect(f"In {name}'s mailbox" in reply.text, reply.text)
        expect(has_run(reply), reply.text)
        made += 1
    return made


def a_new_config_rolls_out_under_load(company: Company) -> None:
    admin, served, is_over = company.front, company.balancer.connections, threading.Event()
    admin.config.write_text(
        admin.config.read_text().replace('tools = ["mail.', 'tools = ["bank.balance", "mail.')
    )
    admin.cli("approvals", "sign-config")
    with ThreadPoolExecutor() as pool:
        callers = {name: pool.submit(keep_calling, company, name, is_over) for name in PEOPLE}

        def await_calls() -> None:
            wanted = served + Counter({replica.port: CALLS_BETWEEN_STEPS for replica in company.replicas})
            await_that(
                lambda: served >= wanted or any(it.done() for it in callers.values()), "both replicas serve"
            )

        try:
            for number, replica in enumerate(company.replicas):
                await_calls()
                replica.stop()
                expect(replica.process and replica.process.returncode == 0, "a replica did not drain")
                deploy(admin, replica)
                replica.start()
                await_calls()
                is_updated = ["balance" in it.tools(company.tokens["cai"]) for it in company.replicas]
                expect(is_updated == [True, number == 1], is_updated)
            admin.cli("approvals", "withdraw", "--earlier")
            await_calls()
        finally:
            is_over.set()
        made = {name: caller.result() for name, caller in callers.items()}

    receipts = [it["data"] for it in company.lines("receipts", "list", "-n", "100000")]
    outcomes = Counter(it["outcome"] for it in receipts if it["kind"] == "outcome")
    expect(outcomes == {"done": made["ben"] + 1}, (made, outcomes))
    # Neither the restarts, the new config nor a new token has given Ana back what she spent.
    for _ in company.replicas:
        refused = company.pay(company.sign_in("ana"), 40_001, "more rent").text
        expect("40,000 is left" in refused, refused)
    print(f"story: {sum(made.values())} calls during the rollout, and none failed")


def one_person_is_revoked_in_mid_call(company: Company) -> None:
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(
            company.front.call, company.tokens["cai"], "slow_search", query="merger", seconds=600
        )
        await_that(
            lambda: slow.done() or any(it["tool"] == "slow_search" for it in company.mail.seen()["calls"]),
            "the search has reached the mailbox",
        )
        [report] = company.lines("mandate", "revoke", "--principal", "Cai@Example.com")
        expect(report["state"] == "revoked", report)
        expect(
            "was revoked" in slow.result().text and "archive" not in slow.result().text, slow.result().text
        )
    reached = len(company.mail.seen()["calls"])
    for replica in company.replicas:
        for token in (company.tokens["cai"], company.sign_in("cai")):
            reply = replica.call(token, "search", query="anything")
            expect(reply.status == 401 and "was revoked" in reply.text, reply)
    expect(len(company.mail.seen()["calls"]) == reached, "a revoked person's call reached the mailbox")
    expect(has_run(reply := company.front.call(company.tokens["ben"], "search", query="lunch")), reply.text)


def an_auditor_finds_who_searched(company: Company) -> None:
    found = company.lines("receipts", "search", "merger")
    expect(
        [(call["principal"], call["tenant"], call["tool"]) for call in found]
        == [
            ("ben@example.com", "default", "mail.search"),
            ("cai@example.com", "default", "mail.search"),
            ("cai@example.com", "default", "mail.slow_search"),
        ],
        found,
    )
    refused = company.lines("receipts", "search", "blocked", "--principal", "cai@example.com")
    expect([call["tool"] for call in refused][-2:] == ["mail.resources/read", "bank.pay"], refused)
    company.front.cli("receipts", "verify")


def run(programs: Path) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        company = start_company(programs, Path(name), stack)
        each_has_their_own_tools_and_mailbox(company)
        a_new_config_rolls_out_under_load(company)
        one_person_is_revoked_in_mid_call(company)
        an_auditor_finds_who_searched(company)
        expect(
            all(it["x_user"] == f"{it['owner']}@example.com" for it in company.mail.seen()["calls"]), "X-User"
        )
