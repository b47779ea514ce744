"""Someone at the console, in Chromium."""

from pathlib import Path
from typing import Literal

from office import Office
from playwright.sync_api import Browser, Page, ViewportSize, expect

TIMEOUT_MS = 60_000
DESK, PHONE = ViewportSize(width=1280, height=800), ViewportSize(width=390, height=844)
HOSTILE = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>\u202egnp.exe' + "W" * 300


class Person:
    """Someone with a browser and a passkey of their own."""

    def __init__(self, browser: Browser, screenshots: Path | None, *, on_phone: bool = False) -> None:
        self.page: Page = browser.new_page(viewport=PHONE if on_phone else DESK, locale="en-GB")
        self.page.set_default_timeout(TIMEOUT_MS)
        self.screenshots = screenshots
        self.faults: list[str] = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda line: self.faults.append(line.text) if "Policy" in line.text else None)
        devtools = self.page.context.new_cdp_session(self.page)
        devtools.send("WebAuthn.enable")
        abilities = dict.fromkeys(["hasResidentKey", "hasUserVerification", "isUserVerified"], True)
        options = {"protocol": "ctap2", "transport": "internal", **abilities}
        devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})

    def press(self, name: str, role: Literal["button", "link", "checkbox"] = "button") -> None:
        """By keyboard alone, so that whatever the stories use is known to be within its reach."""
        target = self.page.locator("dialog, body:not(:has(dialog))").get_by_role(role, name=name).first
        expect(target).to_be_visible()
        for _ in range(200):
            if target.evaluate("node => node === document.activeElement"):
                self.page.keyboard.press("Space" if role == "checkbox" else "Enter")
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {name}")

    def sees(self, *texts: str, within: str = "main") -> None:
        for text in texts:
            expect(self.page.locator(within)).to_contain_text(text)

    def visits(self, url: str) -> None:
        self.page.goto(url)

    def opens(self, section: str) -> None:
        self.press(section, "link")
        self.sees(section, within="h1")

    def joins(self, link: str) -> None:
        self.page.goto(link)
        self.press("Create a passkey")
        self.sees("Approvals", within="h1")

    def signs(self, label: str = "Approve") -> None:
        with self.page.expect_response("**/requests/sign") as answer:
            self.press(label)
        assert answer.value.json()["faults"] == [], answer.value.text()
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def confirms(self, label: str, *texts: str) -> None:
        """Reads the open question and says yes. The page then asks the passkey, if the act needs it."""
        self.sees(label, *texts, within="dialog")
        self.press(label)
        expect(self.page.locator("dialog")).to_have_count(0)

    def looks(self, name: str) -> None:
        """Checks what must hold of every view, and saves a picture of this one."""
        assert not self.faults, self.faults
        assert self.page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), (
            f"{name} is too wide"
        )
        planted = "() => window.ran ?? document.querySelector(':is(main, dialog) :is(img, script)')"
        assert self.page.evaluate(planted) is None
        assert "\u202e" not in self.page.content()
        if self.screenshots:
            self.page.locator("#notice").evaluate("notice => notice.replaceChildren()")
            self.page.screenshot(path=self.screenshots / f"{name}.png")


def invite(office: Office, name: str, *terms: str) -> list[str]:
    return ["approvers", "enrol", name, "--passkey", "--url", office.url, *terms]
