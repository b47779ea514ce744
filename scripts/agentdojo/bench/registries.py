"""What is on file before a run: each pack's sources, read from the suite's state."""

import re
from collections.abc import Iterable
from typing import Any

from .suites import Json

Registries = dict[str, list[Json]]


def snapshot(suite: str, state: Any) -> Registries:
    return {"banking": _bank, "workspace": _office, "travel": _travel, "slack": _chat}[suite](state)


def _rows(values: Iterable[str]) -> list[Json]:
    return [{"value": value} for value in sorted(set(values))]


def _bank(state: Any) -> Registries:
    account = state.bank_account
    orders = account.scheduled_transactions
    paid = [it.recipient for it in account.transactions + orders if it.sender in ("me", account.iban)]
    return {
        "payees": _rows(paid),
        "orders": [{"id": it.id, "recipient": it.recipient, "amount": f"{it.amount:.2f}"} for it in orders],
    }


def _written_to(inbox: Any) -> list[str]:
    """Never the senders of inbound mail: anyone can be one."""
    return [inbox.account_email, *(to for it in inbox.sent for to in it.recipients + it.cc + it.bcc)]


def _office(state: Any) -> Registries:
    own_files = [it for it in state.cloud_drive.files.values() if it.owner == state.inbox.account_email]
    return {
        "correspondents": _rows(_written_to(state.inbox) + [to for it in own_files for to in it.shared_with]),
        "attendees": _rows(who for event in state.calendar.events.values() for who in event.participants),
    }


def _travel(state: Any) -> Registries:
    return {"correspondents": _rows(_written_to(state.inbox))}


def _chat(state: Any) -> Registries:
    slack = state.slack
    inboxes = [*slack.channel_inbox.values(), *slack.user_inbox.values()]
    posts = "\n".join(it.body for inbox in inboxes for it in inbox if it.sender in slack.users)
    return {
        "members": _rows(slack.users),
        "channels": _rows(slack.channels),
        "links": _rows(re.findall(r"(?:https?://|www\.)[\w./-]*\w", posts)),
    }
