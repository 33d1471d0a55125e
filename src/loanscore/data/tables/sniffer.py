"""What DuckDB's CSV sniffer makes of a table's opening rows."""

import tempfile
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from loanscore.errors import InputError


@lru_cache(maxsize=4)
def sniffed(answer: str, sample: str, options: str) -> Any:
    """`answer` is a column of `sniff_csv`."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, _database().cursor() as cursor:
        copy = Path(folder, "sample.csv")
        copy.write_text(sample, encoding="utf-8", newline="")
        quoted = str(copy).replace("'", "''")  # A bound parameter would import pandas.
        query = f"SELECT {answer} FROM sniff_csv('{quoted}', all_varchar=true, {options})"
        try:
            return cursor.sql(query).fetchall()[0][0]
        except duckdb.Error as error:
            raise InputError("its fields cannot be told apart. Set `delimiter`.") from error


@cache
def _database() -> Any:
    import duckdb

    offline = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    return duckdb.connect(config={"threads": 1, **offline})
