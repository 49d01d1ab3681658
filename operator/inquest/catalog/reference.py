"""Writes the table of faults into the manual: `python -m inquest.catalog.reference docs/faults.md`."""

import re
import sys
from pathlib import Path

from inquest.catalog.mechanisms import vocabulary


def updated(manual: str) -> str:
    rows = "".join(
        f"| `{fault}` | {term.meaning} | [{term.runbook}](../runbooks/{term.runbook}.md) |\n"
        for fault, term in vocabulary().items()
    )
    return re.sub(r"(?m)(?:^\| `\w+` \| .+ \| \[.+\n)+", lambda _: rows, manual, count=1)


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(updated(page.read_text()))
