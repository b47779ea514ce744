"""Whether links lead somewhere, and the files, functions and tests that pages name exist."""

import re
from collections.abc import Iterator

from .pages import ROOT, Page, files

PAGES_THAT_NAME_CODE = ["SECURITY.md", "docs/architecture.md", "src/README.md"]
PATH = r"(?:src|crates|tests|scripts|packs|policies|examples|\.ci)(?:/[\w./-]*)?"
NAMES_IN_FILE = re.compile(r"((?:`[\w:]+`\s+and\s+)*`[\w:]+`)\s+in\s+`([\w./-]+\.rs)`")
TEST = re.compile(r"#\[(?:tokio::)?test\b[^\n]*\n(?:\s*#\[[^\n]*\n)*\s*(?:async )?fn (\w+)")


def anchors(page: Page) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.prose(), re.MULTILINE)
    labels = (re.sub(r"\]\([^)]*\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w -]", "", label).replace(" ", "-") for label in labels}


def broken_links(page: Page) -> Iterator[str]:
    without_code = re.sub(r"`[^`]+`", "", page.prose())
    for link in re.findall(r"\]\(([^)\s]+)\)", without_code):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = ((ROOT / page.name).parent / path).resolve() if path else ROOT / page.name
        if not target.exists():
            yield f"{page.name}: the link {link} leads to no file"
        elif anchor and anchor not in anchors(Page.read(target)):
            yield f"{page.name}: the link {link} leads to no heading"


def defines(source: str, name: str) -> bool:
    owner, _, item = name.rpartition("::")
    has_owner = not owner or re.search(rf"\bimpl\b[^{{]*\b{owner}\b", source)
    return bool(has_owner and re.search(rf"\b(?:fn|struct|enum|trait) {item}\b", source))


def missing_code() -> Iterator[str]:
    tests = {name for path in files("*.rs") for name in TEST.findall(path.read_text(encoding="utf-8"))}
    for page in (Page.read(ROOT / name) for name in PAGES_THAT_NAME_CODE):
        for span in page.code_spans():
            if re.fullmatch(PATH, span) and not (ROOT / span).exists():
                yield f"{page.name}: there is no {span}"
        for names, file in NAMES_IN_FILE.findall(page.prose()):
            source = (ROOT / file).read_text(encoding="utf-8") if (ROOT / file).is_file() else ""
            for name in re.findall(r"`([^`]+)`", names):
                if not defines(source, name):
                    yield f"{page.name}: {file} does not define {name}"
        for listed in re.findall(r"- Tests: ((?:`\w+`[,.]\s*)+)", page.prose()):
            for name in re.findall(r"\w+", listed):
                if name not in tests:
                    yield f"{page.name}: there is no test {name}"
