"""The design matrix, made and multiplied a block of loans at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import sparse

from loanscore.measures.threads import blocks_of, in_parallel
from loanscore.models.bases import Linear
from loanscore.models.terms import Locator, Term, spans
from loanscore.models.variables import Values, take

_BLOCK_CELLS, _MOST_ROWS = 3_000_000, 32_768
_WIDE_NODES = 48
_KEPT_BYTES, _KEPT_PLAIN_BYTES = 512 << 20, 48 << 20
"""Blocks beyond this are made again on every pass. Plain numbers are as quick to make as fetch."""


@dataclass(frozen=True)
class Block:
    """Some loans' weights on the nodes: a row for each node, and a column for each loan.

    `plain` holds the terms of few columns, as those columns. The others hold each loan's few
    weights on curves and levels; `wide` has so many nodes that a dense form would be waste.
    """

    rows: slice
    plain: np.ndarray
    narrow: sparse.coo_array | None
    wide: sparse.coo_array | None

    @property
    def parts(self) -> list[np.ndarray | sparse.coo_array]:
        return [part for part in (self.plain, self.narrow, self.wide) if part is not None]

    def times(self, at_nodes: np.ndarray) -> np.ndarray:
        total, first = self.plain.T @ at_nodes[: len(self.plain)], len(self.plain)
        for part in self.parts[1:]:
            total += part.T @ at_nodes[first : first + part.shape[0]]
            first += part.shape[0]
        return total

    def project(self, residual: np.ndarray) -> np.ndarray:
        return np.concatenate([part @ residual for part in self.parts])

    def gram(self, weight: np.ndarray) -> np.ndarray:
        root, plain = np.sqrt(weight), len(self.plain)
        dense = np.empty((plain + (0 if self.narrow is None else self.narrow.shape[0]), len(root)))
        np.multiply(self.plain, root, out=dense[:plain])
        if self.narrow is not None:
            _scaled(self.narrow, root).toarray(out=dense[plain:])
        if self.wide is None:
            return dense @ dense.T
        wide = _scaled(self.wide, root).tocsr()
        cross = wide @ dense.T
        return np.block([[dense @ dense.T, cross.T], [cross, (wide @ wide.T).toarray()]])


def _scaled(weights: sparse.coo_array, by_loan: np.ndarray) -> sparse.coo_array:
    scaled = weights.data.reshape(-1, len(by_loan)) * by_loan
    return sparse.coo_array((scaled.ravel(), weights.coords), shape=weights.shape)


@dataclass(frozen=True)
class Design:
    """X = (the loans' weights on the nodes)′ · table, with the intercept as its first column."""

    numbers: list[tuple[np.ndarray, float]]
    """Each product of plain numbers, and its centre."""
    groups: tuple[list[Term], ...]
    """The other terms: those of few columns, the narrow and the wide."""
    values: Values
    rows: int
    table: np.ndarray
    shift: np.ndarray
    """What was subtracted from each column to keep the information well conditioned."""
    _kept: dict[int, Block] = field(default_factory=dict)

    @classmethod
    def of(
        cls, terms: Sequence[Term], values: Values, rows: int, *, centre: bool = False
    ) -> Design:
        places = spans(terms)
        width = places[-1].stop if places else 1
        groups: tuple[list[Term], ...] = ([], [], [])
        tables: list[list[np.ndarray]] = [[np.eye(1, width)], [], [], []]
        numbers, shift = [], np.zeros(width)
        for term, place in zip(terms, places, strict=True):
            is_few = term.width <= (3 if len(term.bases) == 1 else 12)
            table = np.zeros((term.width if is_few else len(term.table), width))
            table[:, place] = np.eye(term.width) if is_few else term.table
            if all(isinstance(basis, Linear) for basis in term.bases):
                (column,) = Locator(values).columns(term.bases)
                shift[place] = column[:: 1 + rows // 4096].mean() if centre else 0
                numbers.append((column, shift[place.start]))
                tables[0].append(table)
            else:
                group = 0 if is_few else 1 + (len(table) > _WIDE_NODES)
                groups[group].append(term)
                tables[1 + group].append(table)
        used = {name: values[name] for group in groups for t in group for name in t.variables}
        return cls(numbers, groups, used, rows, np.vstack([t for g in tables for t in g]), shift)

    @classmethod
    def of_columns(cls, columns: Sequence[np.ndarray], rows: int) -> Design:
        terms = [Term(bases=(Linear(variable=str(number)),)) for number in range(len(columns))]
        return cls.of(terms, {str(number): x for number, x in enumerate(columns)}, rows)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def uncentring(self) -> np.ndarray:
        """The matrix that turns these columns' coefficients into those of the terms."""
        matrix = np.eye(self.width)
        matrix[0] -= self.shift
        return matrix

    def uncentred(self) -> Design:
        """The terms' own columns."""
        table = self.table.copy()
        table[0] += self.shift
        return replace(self, table=table, shift=np.zeros(self.width))

    def keeping(self, kept: np.ndarray) -> Design:
        return replace(self, table=self.table[:, kept], shift=self.shift[kept])

    def taking(self, rows: np.ndarray) -> Design:
        numbers = [(column[rows], centre) for column, centre in self.numbers]
        values = take(self.values, rows)
        return replace(self, numbers=numbers, values=values, rows=len(rows), _kept={})

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """X β, for a vector or a matrix β."""
        at_nodes, result = self.table @ coefficients, np.empty((self.rows, *coefficients.shape[1:]))
        for rows, part in self.each(lambda block: (block.rows, block.times(at_nodes))):
            result[rows] = part
        return result

    def project(self, residual: np.ndarray) -> np.ndarray:
        """X′ r, for a vector or a matrix r."""
        parts = self.each(lambda block: block.project(residual[block.rows]))
        return self.table.T @ sum(parts, np.zeros((len(self.table), *residual.shape[1:])))

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """X′ diag(weight) X, for weights that are not negative."""
        parts = self.each(lambda block: block.gram(weight[block.rows]))
        return self.table.T @ sum(parts, np.zeros((len(self.table),) * 2)) @ self.table

    def group_sums(self, residual: np.ndarray, group: np.ndarray) -> np.ndarray:
        """X′ r within each group, one row a group."""

        def of_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
            present, member_of = np.unique(group[block.rows], return_inverse=True)
            members = sparse.csr_array(
                (residual[block.rows], (member_of, np.arange(len(member_of))))
            )
            others = ((members @ part.T).toarray() for part in block.parts[1:])
            return present, np.hstack([members @ block.plain.T, *others])

        sums = np.zeros((group.max() + 1, len(self.table)))
        for present, part in self.each(of_block):
            sums[present] += part
        return sums @ self.table

    def row_variances(self, covariance: np.ndarray) -> np.ndarray:
        """The diagonal of X V X′."""
        return np.concatenate([((x @ covariance) * x).sum(axis=1) for _, x in self.blocks()])

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """X itself, some rows at a time."""
        return self.each(lambda block: (block.rows, block.times(self.table)))

    def each[R](self, work: Callable[[Block], R]) -> Iterator[R]:
        """The work's result for every block, in order."""
        blocks = blocks_of(self.rows, min(_BLOCK_CELLS // len(self.table) + 1, _MOST_ROWS))
        return in_parallel(
            lambda rows: work(self._kept.get(rows.start) or self._block(rows)), blocks, self.rows
        )

    def _block(self, rows: slice) -> Block:
        loans, count = Locator(take(self.values, rows)), rows.stop - rows.start
        few, first = [loans.columns(term.bases) for term in self.groups[0]], 1 + len(self.numbers)
        plain = np.empty((first + sum(map(len, few)), count))
        plain[0] = 1
        for centred, (column, centre) in zip(plain[1:], self.numbers, strict=False):
            np.subtract(column[rows], centre, out=centred)
        if few:
            np.concatenate(few, out=plain[first:])
        block = Block(rows, plain, *(_on_nodes(terms, loans, count) for terms in self.groups[1:]))
        row_bytes = (plain.nbytes + 16 * sum(part.size for part in block.parts[1:])) // count
        if rows.stop * row_bytes <= (_KEPT_BYTES if any(self.groups) else _KEPT_PLAIN_BYTES):
            self._kept[rows.start] = block
        return block


def dense_columns(terms: Sequence[Term], values: Values, rows: int) -> np.ndarray:
    """A few terms' columns as one array, with no intercept."""
    loans = Locator(values)
    return np.vstack([np.empty((0, rows)), *(loans.columns(term.bases) for term in terms)]).T


def _on_nodes(terms: Sequence[Term], loans: Locator, rows: int) -> sparse.coo_array | None:
    entries, nodes = [], 0
    for term in terms:
        entries += [(nodes, entry) for entry in loans.entries(term.bases)]
        nodes += prod(basis.nodes for basis in term.bases)
    if not entries:
        return None
    node, weight = np.empty((len(entries), rows), np.int32), np.empty((len(entries), rows))
    for slot, (first, entry) in enumerate(entries):
        node[slot], weight[slot] = first + entry.node, entry.weight
    loan = np.tile(np.arange(rows, dtype=np.int32), len(entries))
    return sparse.coo_array((weight.ravel(), (node.ravel(), loan)), shape=(nodes, rows))
