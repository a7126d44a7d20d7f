"""The model's card, from Markdown to HTML that fetches nothing."""

from markdown_it import MarkdownIt
from markupsafe import Markup

from care.report.wording import visible
from care.store.run import RunFolder

_LONGEST_CARD = 60_000
_HEADING_DEPTH = 2


def model_card(run: RunFolder) -> Markup | None:
    if run.model_card.stat() is None:
        return None
    source = run.model_card.read_bytes().decode("utf-8-sig", "replace")
    if len(source) > _LONGEST_CARD:
        source = f"{source[:_LONGEST_CARD]}\n\n*The rest is in {run.model_card.name}.*"
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = markdown.parse(visible(source))
    for token in tokens:
        if token.type.startswith("heading_"):
            token.tag = f"h{min(int(token.tag[1]) + _HEADING_DEPTH, 6)}"
        for child in token.children or ():
            # A relative link pointed beside the card, and leads nowhere from here.
            if child.type == "link_open" and not str(child.attrs["href"]).startswith(("https://", "http://")):
                child.attrs = {}
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))
