"""Stand a model at a younger age, for loans that have not finished its window."""

from pathlib import Path

from loanscore.errors import InputError
from loanscore.scorecard.younger_age import at_age
from loanscore.tasks.stage import stage


@stage("model at age")
def model_at_age(model: Path, age: int, table: Path | None, draft: Path) -> Path:
    if table:
        raise InputError(f"--age needs payment histories, and {table.name} has only a target.")
    return at_age(model, age).save(draft / "model.json")
