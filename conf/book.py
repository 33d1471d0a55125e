"""Settings for a lender's own book: what the columns and codes of its files mean."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from loanscore.conf.section import Section

ServicingField = Literal[
    "loan_id",
    "month",
    "delinquency",
    "exit_code",
    "forbearance",
    "modification",
    "balance_usd",
    "current_rate_pct",
    "balance_at_removal_usd",
    "actual_loss_usd",
]
Status = Literal[0, 30, 60, 90, 120, 150, 180, "property_taken", "unknown"]
Exit = Literal[
    "open",
    "paid_off",
    "repurchased",
    "sold_performing",
    "foreclosure_sale",
    "short_sale",
    "charged_off",
    "property_sold",
    "sold_delinquent",
]


class BookSettings(Section):
    """A lender's origination table and monthly servicing extracts; see docs/own-book.md."""

    origination: dict[str, str] = Field(default_factory=dict)
    """By field, your origination table's column, as in { loan_id = "Account", fico = "Bureau" }."""
    extra_columns: tuple[str, ...] = ()
    """Further origination columns to offer the model. Each must be known at application."""
    months_to_first_payment: int | None = Field(None, ge=0, le=12)
    """The months from origination to the first payment, if the table has no date for it."""
    servicing: dict[ServicingField, str] = Field(default_factory=dict)
    """By field, your extracts' column. Without `month`, the file's name must give the month."""
    delinquency_unit: Literal["days", "months", "codes"] | None = None
    """What a number in the delinquency column counts. With `codes`, each must be in `statuses`."""
    statuses: dict[str, Status] = Field(default_factory=dict)
    """Your delinquency codes, each with its days past due, "property_taken" or "unknown"."""
    exit_codes: dict[str, Exit] = Field(default_factory=dict)
    """Your exit codes, each with its meaning, as in { PIF = "paid_off", CO = "charged_off" }."""
    codes: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By field, your codes and loanscore's, as in { occupancy = { Owner = "P" } }."""
    multiply: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By field, a factor to loanscore's unit, as in { ltv_pct = 100 }."""
    lost_months: tuple[Annotated[str, Field(pattern=r"^\d{4}-\d\d$")], ...] = ()
    """Months whose extract will never come, as in "2020-03". They count as having no event."""

    @property
    def is_mapped(self) -> bool:
        return bool(self.origination)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.origination or self.servicing):
            return self
        start = "first_payment" if self.months_to_first_payment is None else "origination"
        needed = {
            "origination": {"loan_id", f"{start}_month"} - set(self.origination),
            "servicing": {"loan_id", "delinquency", "exit_code"} - set(self.servicing),
        }
        for table, absent in needed.items():
            if absent:
                raise ValueError(f"book.{table} needs a column for {' and '.join(sorted(absent))}")
        if self.delinquency_unit is None:
            raise ValueError('set delinquency_unit to "days", "months" or "codes"')
        if self.months_to_first_payment is not None and "first_payment_month" in self.origination:
            raise ValueError("give first_payment_month or months_to_first_payment, not both")
        for name in sorted({*self.codes, *self.multiply} - {*self.origination, *self.servicing}):
            raise ValueError(f"{name} has codes or a factor, but no column")
        for name in sorted({"delinquency", "exit_code"} & {*self.codes, *self.multiply}):
            raise ValueError(f"{name} takes its meaning from statuses and exit_codes alone")
        return self
