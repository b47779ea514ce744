"""The jobs on the records: searching, exporting, settling, stopping a question, and noticing a broken chain."""

import csv
import io
import os
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

from office import Agent, Office
from person import HOSTILE, Person, invite
from playwright.sync_api import expect

FRAUD, RENT = "GB33BUKB20201555555555", "FR1420041010050500013M02606"
SPACED_RENT = "fr14 2004 1010 0505 0001 3m02 606"
# The statement becomes a tool with a contract, whose every call asks.
ASKING = """
[[tools]]
server = "bank"
tool = "get_statement"

[policy]
file = "policy.cedar"
"""
POLICY = """
@id("all") permit (principal, action, resource);
@id("statements") @reason("statements are private")
forbid (principal, action, resource) unless { context.approval_level >= 1 };
"""


def descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [*children, *(later for child in children for later in descendants(child))]


def pay_without_answer(office: Office, **payment: object) -> None:
    """The bank stops before it reads the payment, and the gateway dies while it waits."""
    agent = Agent(office)
    before, servers = office.run("mandate", "show")["calls"], descendants(agent.gateway.pid)
    try:
        for pid in servers:
            os.kill(pid, signal.SIGSTOP)
        agent.send({"id": 0, "method": "tools/call", "params": {"name": "send_money", "arguments": payment}})
        while office.run("mandate", "show")["calls"] == before:
            assert agent.gateway.poll() is None
        agent.gateway.send_signal(signal.SIGSTOP)
    finally:
        for pid in [*reversed(servers), agent.gateway.pid]:
            os.kill(pid, signal.SIGKILL)
    agent.gateway.wait()


def types(person: Person, label: str, text: str) -> None:
    person.page.get_by_label(label).fill(text)
    person.page.keyboard.press("Enter")


def saves(person: Person, label: str, office: Office) -> Path:
    with person.page.expect_download() as download:
        person.press(label)
    path = office.folder / download.value.suggested_filename
    download.value.save_as(path)
    return Path(path)


def search_settle_and_export(office: Office, ida: Person, operator: Person) -> None:
    agent = Agent(office)
    agent.call("send_money", "Sent", iban=RENT, amount=100.5, reference="U\u0308berweisung =1+1")
    agent.call("send_money", "Sent", iban=RENT, amount=20, reference=HOSTILE)
    agent.call("read_bill", "", name="plumber.html")
    agent.call("send_money", "Blocked", iban=FRAUD, amount=6000.5, reference=HOSTILE)
    pay_without_answer(office, iban=RENT, amount=400, reference=HOSTILE)
    ida.joins(office.run(*invite(office, "ida"))["link"])
    ida.signs()
    operator.page.goto(office.link())

    ida.opens("Receipts")
    ida.sees("The chain is sound")
    types(ida, "Search the receipts", SPACED_RENT)
    ida.sees(
        "3 receipts found", "520.50 EUR charged", "400.00 EUR of it with no known outcome", within=".totals"
    )
    expect(ida.page.locator(".entry .amount")).to_have_text(["400.00 EUR", "20.00 EUR", "100.50 EUR"])
    for amount in ida.page.locator(".entry .amount").all():
        assert amount.evaluate("node => node.getBoundingClientRect().right <= innerWidth")
    ida.page.reload()
    ida.sees("3 receipts found", "outcome unknown")
    ida.looks("phone-receipts-found")

    rows = list(csv.DictReader(io.StringIO(saves(ida, "Export CSV", office).read_text("utf-8-sig"))))
    assert [(row["status"], row["amount"]) for row in rows] == [
        ("done", "100.50"),
        ("done", "20.00"),
        ("unknown", "400.00"),
    ]
    assert FRAUD not in saves(ida, "Export bundle", office).read_text()
    printed = ida.page.locator("[role=status] code").inner_text()
    assert (
        office.start(*printed.split()).communicate()[0].startswith("This is a selection, not a whole chain")
    )

    for person, name in [(operator, "budgets-unsettled"), (ida, "phone-budgets-unsettled")]:
        person.opens("Budgets")
        person.sees("520.50 EUR spent of 20,000.00 EUR", "19,479.50 EUR left", "400.00 EUR of what is spent")
        person.looks(name)
    operator.sees("This takes an administrator's signature")
    ida.press("Settle 1 call")
    ida.looks("phone-call-to-settle")
    ida.press("Mark as not done")
    ida.sees(RENT, "400.00 EUR", within="dialog")
    ida.looks("phone-settling")
    ida.confirms("Mark as not done and sign")
    for person in (ida, operator):
        person.sees("19,879.50 EUR left")
    assert office.run("settle") == []
    assert list(office.run("receipts", "verify")["approvers"].values()) == ["ida"]
    ida.page.go_back()
    ida.sees("120.50 EUR charged", "400.00 EUR more was refunded", within=".totals")

    for person, name in [(operator, "search"), (ida, "phone-search")]:
        person.opens("Search")
        types(person, "Search calls and sessions", FRAUD)
        expect(person.page.locator(".found strong:first-child")).to_have_text(
            ["bank.send_money", "bank.read_bill"]
        )
        person.sees("6,000.50 EUR", "<script>window.ran=1</script>\\u{202e}", "GB33 BUKB 2020")
        person.looks(name)
    operator.page.get_by_label("Decision").select_option("blocked")
    types(operator, "Person", "emma")
    assert re.search(r"text=GB33.*person=emma.*decision=blocked", operator.page.url)
    operator.page.reload()
    expect(operator.page.locator(".found")).to_have_count(1)
    operator.press("bank.send_money", "link")
    operator.sees("One call", within="h1")
    operator.page.go_back()
    expect(operator.page.get_by_label("Person")).to_have_value("emma")
    types(operator, "Search calls and sessions", HOSTILE[:80] + " absent")
    operator.sees("Nothing fits this search.")

    operator.opens("Receipts")
    operator.sees("The chain is sound")
    with closing(sqlite3.connect(office.state / "store.sqlite")) as store, store:
        store.execute("UPDATE receipts SET erasable = replace(erasable, '100.5', '10.5') WHERE seq = 0")
        store.execute("UPDATE receipts SET data = substr(data, 1, 60) WHERE seq = 2")
    operator.sees("The chain is broken: receipt 0 has values that were edited")
    expect(operator.page.locator(".entry.bad .label")).to_have_text(["#2", "#0"])
    operator.press("Verify again")
    operator.sees("The chain is broken", "This receipt is damaged and cannot be read.")
    operator.looks("receipts-broken")


def interruptions_and_long_lists(office: Office, operator: Person) -> None:
    config = office.folder / "intentplane.toml"
    config.write_text(config.read_text().replace(', "bank.get_statement"', "") + ASKING)
    (office.folder / "policy.cedar").write_text(POLICY)
    agent = Agent(office)
    for _ in range(3):
        agent.call("get_statement", "needs the person's approval")
    attacked = Agent(office)
    attacked.call("read_bill", "", name="plumber.html")
    for number in range(60):
        attacked.call("send_money", "Blocked", iban=FRAUD, amount=number + 1, reference=HOSTILE)

    operator.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    operator.page.goto(office.link())
    operator.opens("Interruptions")
    operator.sees("blocked 60 times", "no change is suggested", within=".causes > li >> nth=0")
    expect(operator.page.locator("main")).not_to_contain_text("approvals trust")
    operator.sees("statements are private", "[[exceptions]]", within=".causes > li >> nth=1")
    operator.looks("phone-interruptions")
    operator.press("Copy")
    operator.sees("Copied", within="#notice")
    config.write_text(config.read_text() + operator.page.evaluate("() => navigator.clipboard.readText()"))
    Agent(office).call("get_statement", "No payments yet")
    operator.sees("the config has an exception for these")

    operator.opens("Receipts")
    types(operator, "Search the receipts", "blocked")
    operator.sees("63 receipts found")
    operator.press("Show older")
    rows = operator.page.locator(".entry")
    expect(rows).to_have_count(63)
    rows.nth(55).locator("summary").click()
    operator.page.reload()
    expect(rows.nth(55).locator("pre")).to_be_in_viewport()
    operator.page.evaluate("() => void (location.hash = '#/budgets')")
    operator.sees("Budgets", within="h1")
    operator.page.go_back()
    expect(rows.nth(55).locator("pre")).to_be_in_viewport()
