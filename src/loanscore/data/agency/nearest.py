"""Says how rows differ from the agency layout that they most resemble. It quotes no cell."""

import re
from collections import Counter

from loanscore.data.agency.headers import Rows, misplaced
from loanscore.schemas.canonical import LOAN_ID_PATTERNS
from loanscore.schemas.layout import Layout, layouts

MIN_ID_CHARACTERS = 9
MAX_WIDTH_GAP = 3
MAX_DIFFERENCES = 3


def nearest_layout(headers: Rows, rows: Rows) -> str:
    """A sentence to append, or nothing if they resemble none. The rows have one width."""
    columns, found = list(zip(*rows, strict=True)), []
    for layout in layouts().values():
        gaps = [abs(len(columns) - width) for width in layout.widths]
        if not gaps or min(gaps) > MAX_WIDTH_GAP:
            continue
        for position, column in enumerate(columns, 1):
            if 2 * sum(_is_id(cell, layout) for cell in column) > len(rows):
                differences = _differences(headers, rows, layout, position)
                distance = abs(position - layout.id_position), len(differences)
                found.append((distance, layout.title, differences))
    if not found:
        return ""
    _, title, differences = min(found)
    but = f", but {'; '.join(differences[:MAX_DIFFERENCES])}" if differences else ""
    return f" It resembles {title}{but}."


def _is_id(cell: str, layout: Layout) -> bool:
    is_long = len(cell) >= MIN_ID_CHARACTERS
    return is_long and bool(re.fullmatch(LOAN_ID_PATTERNS[layout.agency], cell))


def _differences(headers: Rows, rows: Rows, layout: Layout, id_position: int) -> list[str]:
    width, least, most = len(rows[0]), min(layout.widths), max(layout.widths)
    found = []
    if width not in layout.widths:
        widths = least if least == most else f"{least} to {most}"
        found.append(f"that has {widths} fields")
    held = misplaced(headers, layout)
    if id_position != layout.id_position:
        held = {id_position: "loan_id"} | held
    found += [
        f"field {position} holds {name} in place of {layout.fields.get(position, 'nothing')}"
        for position, name in held.items()
    ]
    misfits = Counter(position for row in rows for position in layout.misfits(row))
    for position in sorted(misfits.keys() - held.keys()):
        if 4 * misfits[position] > len(rows):
            is_filled = any(row[position - 1] for row in rows)
            state = "does not have the form of" if is_filled else "is empty in place of"
            found.append(f"field {position} {state} {layout.fields[position]}")
    return found
