"""The design matrix, held compactly and multiplied in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from loanscore.measures.threads import in_parallel
from loanscore.models.bases import Entry, Linear
from loanscore.models.terms import Locator, Term, spans
from loanscore.models.variables import Values

_BLOCK_ROWS = 4096
_WIDE_NODES = 48


@dataclass(frozen=True)
class Design:
    """X = [plain | narrow | wide] · table, with the intercept as its first column.

    `plain` holds products of numbers. The others hold each loan's few weights on the nodes of
    curves and levels; `wide` has the terms with so many nodes that dense blocks would be waste.
    """

    plain: np.ndarray
    narrow: sparse.csr_array
    wide: sparse.csr_array
    table: np.ndarray
    shift: np.ndarray
    """What was subtracted from each column to keep the information well conditioned."""

    @classmethod
    def of(
        cls, terms: Sequence[Term], values: Values, rows: int, *, centre: bool = False
    ) -> "Design":
        loans, places = Locator(values), spans(terms)
        width = places[-1].stop if places else 1
        groups: list[list[tuple[Term, slice]]] = [[], [], []]
        for term, place in zip(terms, places, strict=True):
            is_plain = all(isinstance(basis, Linear) for basis in term.bases)
            groups[0 if is_plain else 1 + (len(term.table) > _WIDE_NODES)].append((term, place))

        plain, shift = np.ones((1 + len(groups[0]), rows)), np.zeros(width)
        for column, (term, place) in zip(plain[1:], groups[0], strict=True):
            column[:] = loans.entries(term.bases)[0].weight
            if centre:
                shift[place] = column.mean()
                column -= shift[place]
        tables = [np.eye(1, width)]
        for term, place in (pair for group in groups for pair in group):
            tables.append(np.pad(term.table, ((0, 0), (place.start, width - place.stop))))
        narrow, wide = (_node_weights([t for t, _ in group], loans, rows) for group in groups[1:])
        return cls(plain.T, narrow, wide, np.vstack(tables), shift)

    @classmethod
    def of_columns(cls, columns: Sequence[np.ndarray], rows: int) -> "Design":
        terms = [Term(bases=(Linear(variable=str(number)),)) for number in range(len(columns))]
        return cls.of(terms, {str(number): x for number, x in enumerate(columns)}, rows)

    @property
    def rows(self) -> int:
        return len(self.plain)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def uncentring(self) -> np.ndarray:
        """The matrix that turns these columns' coefficients into those of the terms."""
        matrix = np.eye(self.width)
        matrix[0] -= self.shift
        return matrix

    def uncentred(self) -> "Design":
        """The terms' own columns."""
        table = self.table.copy()
        table[0] += self.shift
        return replace(self, table=table, shift=np.zeros(self.width))

    def keeping(self, kept: np.ndarray) -> "Design":
        return replace(self, table=self.table[:, kept], shift=self.shift[kept])

    def taking(self, rows: np.ndarray | slice) -> "Design":
        return replace(self, plain=self.plain[rows], narrow=self.narrow[rows], wide=self.wide[rows])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """X β, for a vector or a matrix β."""
        ends = np.cumsum([self.plain.shape[1], self.narrow.shape[1]])
        plain, narrow, wide = np.split(self.table @ coefficients, ends)
        result = self.plain @ plain
        for weights, at_nodes in ((self.narrow, narrow), (self.wide, wide)):
            if len(at_nodes):
                result += weights @ at_nodes
        return result

    def project(self, residual: np.ndarray) -> np.ndarray:
        """X′ r, for a vector or a matrix r."""
        parts = [
            part.T @ residual for part in (self.plain, self.narrow, self.wide) if part.shape[1]
        ]
        return self.table.T @ np.concatenate(parts)

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """X′ diag(weight) X, for weights that are not negative."""
        root, plain = np.sqrt(weight), self.plain.shape[1]

        def of_block(rows: slice) -> np.ndarray:
            block = self.plain[rows] * root[rows, None]
            if self.narrow.shape[1]:
                nodes = self.narrow[rows]
                nodes.data *= np.repeat(root[rows], np.diff(nodes.indptr))
                block = np.hstack([block, nodes.toarray()])
            return block.T @ block

        inner = np.zeros((plain + self.narrow.shape[1],) * 2)
        for part in in_parallel(of_block, list(self._block_rows())):
            inner += part
        if self.wide.shape[1]:
            weighted = (sparse.diags_array(weight) @ self.wide).T.tocsr()
            cross = np.hstack([weighted @ self.plain, (weighted @ self.narrow).toarray()])
            inner = np.block([[inner, cross.T], [cross, (weighted @ self.wide).toarray()]])
        return self.table.T @ inner @ self.table

    def group_sums(self, residual: np.ndarray, group: np.ndarray) -> np.ndarray:
        """X′ r within each group, one row a group."""
        members = sparse.csr_array((residual, (group, np.arange(self.rows))))
        parts = [members @ self.plain, *((members @ p).toarray() for p in (self.narrow, self.wide))]
        return np.hstack(parts) @ self.table

    def row_variances(self, covariance: np.ndarray) -> np.ndarray:
        """The diagonal of X V X′."""
        return np.concatenate([((x @ covariance) * x).sum(axis=1) for _, x in self.blocks()])

    def cross(self, other: "Design", weight: np.ndarray) -> np.ndarray:
        """X′ diag(weight) Z, for another design Z of the same loans."""
        total = np.zeros((self.width, other.width))
        for rows, block in other.blocks():
            total += self.taking(rows).project(block * weight[rows, None])
        return total

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """X itself, some rows at a time."""
        return ((rows, self.taking(rows).times(np.eye(self.width))) for rows in self._block_rows())

    def _block_rows(self) -> Iterator[slice]:
        return (slice(start, start + _BLOCK_ROWS) for start in range(0, self.rows, _BLOCK_ROWS))


def dense_columns(terms: Sequence[Term], values: Values, rows: int) -> np.ndarray:
    """A few terms' columns as one array, with no intercept."""
    design = Design.of(terms, values, rows)
    return design.times(np.eye(design.width)[:, 1:])


def _node_weights(terms: Sequence[Term], loans: Locator, rows: int) -> sparse.csr_array:
    entries, nodes = [], 0
    for term in terms:
        entries += [(nodes, entry) for entry in loans.entries(term.bases)]
        nodes += len(term.table)
    node = np.empty((len(entries), rows), np.int32)
    weight = np.empty((len(entries), rows))
    entry: Entry
    for slot, (first, entry) in enumerate(entries):
        node[slot], weight[slot] = first + entry.node, entry.weight
    starts = np.arange(rows + 1, dtype=np.int32 if node.size < 2**31 else np.int64) * len(entries)
    return sparse.csr_array((weight.T.ravel(), node.T.ravel(), starts), shape=(rows, nodes))
