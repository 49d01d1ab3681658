"""A log line is quoted by what it says, and cited by text that the raw log holds."""

import numpy as np
import pytest

from inquest.signals.errors import one_line
from inquest.signals.logs import Logs
from tests.agent.sketch import START, table

JSON = '{"time": "2027-01-02T15:19:32.478Z", "level": "error", "msg": "charge failed", "error": "no \\"card\\" given"}'
LOGFMT = 'ts=2027-01-02T15:19:32Z level=error msg="charge failed" err="no card given"'
PLAIN = "2027-01-02 15:19:32 ERROR charge failed"


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        (JSON, 'charge failed: no "card" given'),
        (LOGFMT, "charge failed: no card given"),
        (PLAIN, "ERROR charge failed"),
    ],
)
def test_a_quote_leaves_out_the_time_and_the_fields_names(line, quoted):
    assert one_line(line) == quoted


@pytest.mark.parametrize(
    ("line", "cited"), [(JSON, "charge failed"), (LOGFMT, "charge failed"), (PLAIN, "ERROR charge failed")]
)
def test_the_cited_text_is_in_the_raw_line(line, cited):
    logs = Logs(table("logs", [{"time": START, "service": "payment", "line": line}]), np.zeros(1, np.int64))
    assert logs.written("payment", logs.templates[0]) == cited
    assert cited in line
