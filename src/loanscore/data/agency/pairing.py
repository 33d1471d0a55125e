"""Decides which files belong together, by the loans that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import PurePath

import polars as pl

from loanscore.data.agency.naming import data_set_in_name
from loanscore.data.agency.parts import StoredFile
from loanscore.errors import InputError

NEARLY_ALL = 0.9


class MissingHalfError(InputError):
    """Payment histories came without their origination file."""


@dataclass
class Pair:
    """Either half may have been split into several files."""

    originations: list[StoredFile]
    histories: list[StoredFile] = field(default_factory=list)

    @property
    def files(self) -> list[StoredFile]:
        return list({_hash(f): f for f in self.originations + self.histories}.values())


def pair_files(new: Sequence[StoredFile], stored: Sequence[Pair], given: set[str]) -> list[Pair]:
    """The new files in pairs, completed from the lake where a half is there already.

    `given` has the hashes of all the files in the user's paths, new or not.
    """
    pairs = [Pair([f], [f]) for f in new if _is_single(f)]
    originations = [f for f in new if not f.record.holds("performance")]
    histories = [f for f in new if not f.record.holds("origination")]
    # The latest come first, and so win ties.
    halves = [p for p in reversed(stored) if not _is_single(p.originations[0])]
    candidates = originations + [f for pair in halves for f in pair.originations]
    waiting = {_hash(f) for pair in halves if not pair.histories for f in pair.originations}

    for history in histories:
        matches = _originations_of(history, candidates, given, waiting)
        _add(pairs, matches or [_unsound_partner(history, candidates)], history)
    for pair in halves:
        # A stored performance file that now comes with another origination file.
        if given.isdisjoint(map(_hash, pair.originations)):
            for history in (f for f in pair.histories if _hash(f) in given):
                if matches := _originations_of(history, originations, given, waiting):
                    _add(pairs, matches, history)
    for pair in pairs:
        for earlier in halves:
            _absorb(pair, earlier)
    paired = {_hash(f) for pair in pairs for f in pair.originations}
    return pairs + [Pair([f]) for f in originations if _hash(f) not in paired]


def _originations_of(
    history: StoredFile, candidates: Sequence[StoredFile], given: set[str], waiting: set[str]
) -> list[StoredFile]:
    """The best match, then any further parts of it that hold more of the loans."""
    wanted = history.loan_ids("spells")
    options = [(f, f.loan_ids("origination")) for f in candidates if _may_pair(f, history, wanted)]

    def rank(option: tuple[StoredFile, pl.Series]) -> tuple[float, ...]:
        file, ids = option
        shared = _count_shared(wanted, ids)
        here, there = file.record.location, history.record.location
        return (
            shared > 0,
            _hash(file) in given,
            round(shared / (len(wanted) + len(ids) - shared), 1),
            _hash(file) in waiting,
            file.record.layout.endswith("r47") == history.record.layout.endswith("r47"),
            len(set(PurePath(here).parents) & set(PurePath(there).parents)),
            SequenceMatcher(None, here, there).ratio(),
        )

    chosen, covered = [], pl.Series(dtype=pl.String)
    for file, ids in sorted(options, key=rank, reverse=True) if len(options) > 1 else options:
        is_rival = _count_shared(ids, covered) > (1 - NEARLY_ALL) * min(len(ids), len(covered))
        if not is_rival and _count_shared(wanted, ids):
            chosen.append(file)
            covered.append(ids)
    return sorted(chosen, key=lambda f: f.record.id_range or ())


def _may_pair(origination: StoredFile, history: StoredFile, wanted: pl.Series) -> bool:
    if origination.record.agency != history.record.agency or not origination.record.id_range:
        return False
    named = {data_set_in_name(f.record) for f in (origination, history)} - {None}
    low, high = origination.record.id_range
    return len(named) < 2 and ((wanted >= low) & (wanted <= high)).any()


def _add(pairs: list[Pair], originations: list[StoredFile], history: StoredFile) -> None:
    """Join every pair of which `history` is a further part, or else start one."""
    joined = Pair(originations, [history])
    for pair in list(pairs):
        if _absorb(joined, pair):
            pairs.remove(pair)
    pairs.append(joined)


def _absorb(pair: Pair, earlier: Pair) -> bool:
    """Take in the files of `earlier`, if `pair` continues it."""
    known = set(map(_hash, earlier.originations))
    further = [f for f in pair.originations if _hash(f) not in known]
    if len(further) == len(pair.originations):
        return False
    if any(_are_rivals(a, b) for a in pair.histories for b in earlier.histories):
        return False
    pair.originations = earlier.originations + further
    pair.histories = earlier.histories + pair.histories
    return True


def _are_rivals(one: StoredFile, other: StoredFile) -> bool:
    """Two releases tell the same histories from the same start; two parts of one do not."""
    first, second = (
        f.scan("spells").group_by("loan_id").agg(pl.min("first_month")).collect()
        for f in (one, other)
    )
    shared = first.join(second, on=["loan_id", "first_month"], how="semi")
    return 2 * len(shared) > min(len(first), len(second))


def _unsound_partner(history: StoredFile, candidates: Sequence[StoredFile]) -> StoredFile:
    """A file with no sound row shares no loans. It is paired anyway, for the gates to explain."""
    for file in candidates:
        is_unsound = not (file.record.rows_kept and history.record.rows_kept)
        if is_unsound and file.record.agency == history.record.agency:
            return file
    raise MissingHalfError(
        f"{history.record.name} is a performance file, and no origination file with its loans was "
        "given or is in the workspace. Give both files of the same period."
    )


def _count_shared(ids: pl.Series, others: pl.Series) -> int:
    return int(ids.is_in(others.implode()).sum())


def _is_single(file: StoredFile) -> bool:
    return file.record.holds("origination") and file.record.holds("performance")


def _hash(file: StoredFile) -> str:
    return file.record.content_hash
