"""An approver signs in through npm's `oidc-provider`, and still needs their passkey to sign."""

from company.provider import provider
from office import Office
from person import Person, invite


def logs_in(person: Person, address: str, name: str) -> None:
    person.page.goto(address)
    person.press("Sign in with 127.0.0.1")
    person.page.get_by_label("Name").fill(name)
    person.press("Sign in")


def through_provider(office: Office, ana: Person, other: Person) -> None:
    client = {"client_id": "console", "client_secret": "made up: +/%", "redirect_uris": [f"{office.url}/"]}
    with provider(office.folder.parent, clients=[client]) as idp:
        with (office.folder / "intentplane.toml").open("a") as config:
            config.write(f'\n{idp.identity()}client_id = "console"\nclient_secret = "made up: +/%"\n')
        ana.joins(office.run(*invite(office, "ana@example.com"))["link"])
        ana.sees("Sign the config")
        ana.signs()
        ana.press("Sign out")
        ana.sees("Sign in with 127.0.0.1")
        ana.looks("sign-in-with-provider")

        logs_in(other, office.url, "cai")
        other.sees("cai@example.com is not an approver", within="#notice")
        other.sees("Approvers sign in")

        logs_in(ana, f"{office.url}/#/receipts", "ana")
        ana.sees("Receipts", within="h1")
        ana.sees("ana@example.com", within="#who")
        assert "code=" not in ana.page.url
        enrolment = office.start("intentplane", *invite(office, "ben@example.com"))
        ana.opens("Approvals")
        ana.sees("Enrol ben@example.com")
        ana.signs()
        assert enrolment.wait() == 0
