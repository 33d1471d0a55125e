"""Read a report as a person would."""

import html
import re
from pathlib import Path


def text_of(page):
    source = page if isinstance(page, str) and "<html" in page else Path(page).read_text("utf-8")
    inline_removed = re.sub(
        r"<style.*?</style>|</?(b|i|code|a|sub|sup)\b[^>]*>", "", source, flags=re.S
    )
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", inline_removed)).split())
