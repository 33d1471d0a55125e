"""What a header, added to an agency's file, says of the order of its columns."""

from loanscore.schemas.fields import name_key, recognise
from loanscore.schemas.layout import Layout

Rows = list[list[str]]


def named_columns(header: list[str], rows: Rows, layout: Layout) -> list[str] | None:
    """Each column's field, if the header names all of the layout's, and adds only empty ones."""
    if sum(map(bool, map(str.strip, header))) not in layout.widths:
        return None
    own = {name_key(name): name for name in layout.fields.values()}
    names = [own.get(name_key(title)) or _field(title) for title in header]
    found = [name for name, title in zip(names, header, strict=True) if title.strip()]
    if set(found) != set(usual := layout.names(len(found))):
        return None
    whole = [row for row in rows if len(row) == len(header)]
    if any(row[place] for row in whole for place, name in enumerate(names) if not name):
        return None
    if 4 * sum(layout.fits([row[names.index(n)] for n in usual]) for row in whole) < len(rows):
        return None
    return [name or f"empty_{place}" for place, name in enumerate(names, 1)]


def misplaced(headers: Rows, layout: Layout) -> dict[int, str]:
    """The fields that a header puts where the layout has others, by position."""
    if layout.holds != ("origination",):  # Only these fields have usual names.
        return {}
    return {
        position: name
        for header in headers
        if len(header) in layout.widths
        for position, name in enumerate(map(_field, header), start=1)
        if name and name != layout.fields[position]
    }


def _field(title: str) -> str:
    field = recognise(title)
    return field.name if field else ""
