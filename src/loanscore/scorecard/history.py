"""What a model file records of how the model came to be."""

from loanscore.conf.data import LabelSettings
from loanscore.conf.modelling import Preset
from loanscore.models.findings import Search
from loanscore.models.plain import Plain
from loanscore.models.variables import Shape


class Prior(Plain):
    """What was expected of a variable, and the words for it."""

    label: str
    sign: int
    shape: Shape | None
    """The part of the expectation that the fit had to obey."""
    expectation: str
    reason: str
    missing_reason: str
    proxy_for: str
    step: float | None
    field: str | None
    """The canonical field that it holds."""


class LeftOut(Plain):
    """A column that was never offered to the search."""

    column: str
    cause: str
    """In a word, such as timing, preset, prohibited, id, constant or leak."""
    reason: str


class Specification(Plain):
    priors: dict[str, Prior]
    """For every candidate, kept or not."""
    formula: str | None = None
    scale_formula: str | None = None
    left_out: tuple[LeftOut, ...] = ()
    search: Search | None = None
    rows_dropped: int = 0
    """Rows that `fit` left out because a value was missing."""


class Level(Plain):
    """What sets the overall level of the PDs."""

    bad_rate: float
    vintages: tuple[str, ...] = ()
    """The vintages whose bad rate it is. None, if the loans are undated or the rate was given."""
    recalibrated_from: str | None = None
    for_indeterminates: float = 0
    """What was added to the fitted intercept, since such loans count as not bad."""
    shift: float = 0
    """What recalibration added to the fitted log-odds."""


class Provenance(Plain):
    """Enough to tell whether two models were built from the same things."""

    data_hashes: dict[str, str]
    """By file name."""
    settings_hash: str
    code_hash: str
    version: str
    is_synthetic: bool
    label: LabelSettings | None
    """The definition of bad, for a model built on agency files."""
    full_window_months: int | None = None
    """The model's own window, where `label` has been cut short to grade young loans."""
    preset: Preset
    agencies: tuple[str, ...] = ()


class AcceptanceBand(Plain):
    """Applications by their PD under the known-good/bad model. Counts are weighted."""

    highest_pd: float
    accepts: float
    rejects: float
    known_bad_rate: float | None
    inferred_bad_rate: float | None

    @property
    def acceptance_rate(self) -> float:
        return self.accepts / (self.accepts + self.rejects)


class Swap(Plain):
    share: float
    bad_rate: float | None
    """Known for booked loans, and inferred for rejects."""


class Multiplier(Plain):
    """The final model if rejects have `odds` times the odds of booked loans that look the same."""

    odds: float
    reject_bad_rate: float | None
    bad_rate: float
    mean_pd_of_booked: float
    swapped_in: Swap
    swapped_out: Swap
    """Against the known-good/bad model, when each approves as many as were booked."""
    coefficients: tuple[float, ...]


class RejectFindings(Plain):
    odds: float
    rejects: int
    acceptance_rate: float
    known_bad_rate: float
    rejects_mean_pd: float
    """Under the known-good/bad model."""
    known_coefficients: tuple[float, ...]
    bands: tuple[AcceptanceBand, ...]
    multipliers: tuple[Multiplier, ...]

    @property
    def rejects_look_safer(self) -> bool:
        return self.rejects_mean_pd < self.known_bad_rate
