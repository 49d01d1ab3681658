"""What `inquest doctor` says about the user's runbooks."""

from collections.abc import Iterator

from inquest.runbooks import Library
from inquest.runbooks.page import Runbook


def loaded(library: Library) -> Iterator[str]:
    """One line for each page."""
    for page in library.own:
        where = f", only for {', '.join(page.services)}" if page.services else ""
        yield f"{page.path}: {_purpose(page)}{where}; steps: {len(page.items)}"


def _purpose(page: Runbook) -> str:
    if not (fault := page.defines):
        return f"for {', '.join(page.faults)}" if page.faults else "for any fault that fits its words"
    signs = [f"the log pattern '{pattern}'" for pattern in fault.text]
    for sign in fault.signals:
        bounds = [f"{way} {at:g}" for way, at in (("above", sign.above), ("below", sign.below)) if at is not None]
        signs.append(f"{sign.metric} {bounds[0] if bounds else 'rising'}")
    return f"defines {fault.fault}, by {' or '.join(signs)}"
