"""Limits on what is put before a person."""

from limits.probe import between, limit
from limits.rig import KIB, MIB, Home

STEP_UP = "when { context.approval_level >= 1 }"


def referred(home: Home, texts: list[str]) -> str | None:
    """The first refusal that is not a place in the approvers' queue."""
    home.configure("[approvals]\nstep_up = 'approver'", STEP_UP)
    with home.gateway() as gateway:
        answers = (gateway.call("pay", text=text) or "it ran unasked" for text in texts)
        return next((answer for answer in answers if "is waiting as request" not in answer), None)


def signed(home: Home, passphrase: str, *arguments: str) -> str | None:
    """Runs a command whose last option takes a file with the passphrase."""
    file = home.write("passphrase", passphrase)
    return home.complaint("intentplane", *arguments, str(file))


@limit(8 * KIB, "too long to show")
def question_bytes(home: Home, size: int) -> str | None:
    home.configure(clauses=STEP_UP)
    with home.gateway() as gateway:
        # Long enough to fill the summary line.
        gateway.call("pay", text="x" * KIB)
        wording = len(gateway.questions[0].encode()) - KIB
        return gateway.call("pay", text="x" * (size - wording))


@between(MIB // 2 - KIB, MIB // 2, "over 1 MiB")
def operation_bytes(home: Home, size: int) -> str | None:
    """The size is that of one argument; an operation holds it twice, as it is sent and as it is shown."""
    return referred(home, ["x" * size])


@limit(1000, "1000 requests are waiting", is_slow=True)
def waiting_requests(home: Home, count: int) -> str | None:
    return referred(home, [str(at) for at in range(count)])


@between(12, 11, "at least 12 characters")
def passphrase_characters(home: Home, count: int) -> str | None:
    home.configure()
    return signed(home, "é" * count, "approvers", "enrol", "ada", "--new-passphrase-file")


@limit(4096, "at most 4096 bytes")
def added_value_bytes(home: Home, size: int) -> str | None:
    home.configure("[registries.r]\nvalues = ['a']\naddable = true")
    passphrase = "four words are enough"
    signed(home, passphrase, "approvers", "enrol", "ada", "--new-passphrase-file")
    return signed(
        home, passphrase, "approvals", "trust", "--registry", "r", "--value", "x" * size, "--passphrase-file"
    )
