"""Two replicas on PostgreSQL announce a routed request, and Standard Webhooks' own library checks each event."""

import base64
import json
import secrets
import tempfile
from pathlib import Path

from common import postgres
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from company import payments
from company.support import Gateway, await_that, expect

TABLES = """
[store]
url = "${DATABASE_URL}"
deployment = "payroll"

[approvals.routes.hr]
actions = ["payroll.run"]
approvers = ["hanna"]
webhook = "${HR_WEBHOOK}"
webhook_secret = "${HR_SECRET}"
"""


def verifies(secret: str, headers: dict[str, str], body: bytes) -> bool:
    try:
        Webhook(secret).verify(body, headers)
    except WebhookVerificationError:
        return False
    return True


def run(programs: Path) -> None:
    old, new, other = ("whsec_" + base64.b64encode(secrets.token_bytes(32)).decode() for _ in range(3))
    heard: list[tuple[dict[str, str], bytes]] = []

    def take(_: str, headers: dict[str, str], body: bytes) -> int:
        heard.append((headers, body))
        return 503 if len(heard) == 1 else 200

    with tempfile.TemporaryDirectory() as name, postgres.running() as db, payments.receiver(take) as url:
        folder = Path(name)
        (folder / "words").write_text("four unrelated test words")
        variables = {"DATABASE_URL": db.url, "INTENTPLANE_PASSPHRASE_FILE": "words"}
        # The approver's terminal knows neither the webhook nor its secret.
        terminal = Gateway(programs, folder, **variables)
        variables |= {"HR_WEBHOOK": url, "HR_SECRET": f"{old} {new}"}
        first, second = (Gateway(programs, folder, **variables) for _ in range(2))
        payments.configure(first, TABLES)
        token = payments.token(terminal, "ana@example.com")
        terminal.cli("approvers", "enrol", "hanna", "--new-passphrase-file", "words")
        with second:
            with first:
                told = first.call(token, "pay", amount=2000, reference="<!channel>").text
                expect("it has gone to hr" in told, told)
                await_that(lambda: "took the event" in first.log.read_text(), "the retry has arrived")
            terminal.cli("approvals", "approve", "--all")
            await_that(lambda: len(heard) == 3, "the other replica has sent the answer")
            expect("paid" in second.call(token, "pay", amount=2000, reference="<!channel>").text, "it ran")
            await_that(lambda: not db.query("SELECT request FROM announcements"), "no event is left")

    for headers, body in heard:
        expect(verifies(old, headers, body) and verifies(new, headers, body), headers)
        expect(not verifies(other, headers, body) and not verifies(new, headers, body + b" "), headers)
        expect(b"channel" not in body, body)
    failed, retried, followed = (headers["webhook-id"] for headers, _ in heard)
    expect(failed == retried != followed, "a retry keeps its id, and the answer has its own")
    asked, answered = (json.loads(body) for _, body in heard[1:])
    expect((asked["principal"], asked["reasons"]) == ("ana@example.com", ["large: more than 1,000"]), asked)
    expect(
        (answered["id"], answered["state"], answered["answered_by"]) == (asked["id"], "approved", "hanna"),
        answered,
    )
