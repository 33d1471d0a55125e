"""Names for runs that say what they worked on."""

from collections.abc import Callable, Sequence

from prefect.runtime import flow_run


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:2]) + f" and {len(names) - 2} more" * (len(names) > 2)


def named_for_input(verb: str) -> Callable[[], str]:
    """As in "build sample_2005.zip", or "validate 2007Q1 at 12 months"."""

    def name() -> str:
        given = flow_run.parameters
        vintages = verb in ("build", "validate") and given["settings"].sample.vintages
        names = [path.name for path in given["paths"]] or (vintages and vintages.split(","))
        age = f" at {given['age']} months" if given.get("age") else ""
        return f"{verb} {listed(names or ['the lake'])}{age}"

    return name
