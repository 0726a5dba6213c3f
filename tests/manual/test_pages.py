"""The manual's links lead somewhere, and its options are those of the commands."""

import re
from pathlib import Path

from scanner.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = {
    page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", PAGES[page.resolve()])
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options(command):
    """Return each option's spellings, those of subcommands too."""
    own = [{*param.opts, *param.secondary_opts} for param in command.params]
    inner = [it for each in getattr(command, "commands", {}).values() for it in options(each)]
    return [names for names in own + inner if any(map(OPTION.match, names))]


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, text in PAGES.items()
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text)
        if not (target := page.parent / path if path else page).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[ROOT / "README.md"]))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_option_is_named():
    named = set(OPTION.findall("".join(PAGES.values())))
    assert not [it for command in COMMANDS.values() for it in options(command) if not it & named]


def test_the_commands_shown_take_their_options():
    text = "".join(PAGES.values()).replace("\\\n", "")
    shown = re.findall(r"(?<![\w-])tfbs-scan (\S+)([^`#|\n]*)", text)
    assert len(shown) > 40
    for first, rest in shown:
        known = set().union(*options(COMMANDS.get(first, COMMANDS["scan"])))
        assert set(OPTION.findall(f"{first} {rest}")) <= known, first + rest
