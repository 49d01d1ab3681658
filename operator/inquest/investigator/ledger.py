"""The day's tokens, kept outside the process so that neither a restart nor a second replica resets them.

Tokens are reserved before a request and corrected after it, so concurrent runs cannot overshoot together, and a run
that dies has paid. The operator keeps the tally on a Lease; the command line keeps it in the user's state folder.
"""

import json
import random
import time
from datetime import UTC, datetime
from typing import Protocol

from inquest.errors import SourceError
from inquest.investigator.state import state_file

LEASE = "inquest-model-tokens"
ANNOTATION = "inquest.dev/tokens"
ATTEMPTS = 20
"""A conflict means that another run's write went through, so this many is ample."""
REQUEST_TIMEOUT = 10.0


class Ledger(Protocol):
    def add(self, tokens: int, limit: int | None = None) -> bool:
        """Add to today's tally, unless that would pass `limit`. Raises if the tally cannot be kept."""


def _added(tally: str, tokens: int, limit: int | None) -> str | None:
    today = datetime.now(UTC).date().isoformat()
    total = json.loads(tally or "{}").get(today, 0) + tokens
    return None if limit is not None and total > limit else json.dumps({today: max(total, 0)})


class FileLedger:
    def add(self, tokens: int, limit: int | None = None) -> bool:
        with state_file("model-tokens") as file:
            if tally := _added(file.read(), tokens, limit):
                file.write(tally)
        return tally is not None


class LeaseLedger:
    """The tally as an annotation on a Lease, written with a `resourceVersion` precondition."""

    def __init__(self, namespace: str, *, context: str | None = None) -> None:
        self._namespace, self._context = namespace, context

    def add(self, tokens: int, limit: int | None = None) -> bool:
        from kubernetes import client, config

        configuration = client.Configuration()
        try:
            config.load_kube_config(context=self._context, client_configuration=configuration)
        except config.ConfigException:
            config.load_incluster_config(client_configuration=configuration)
        with client.ApiClient(configuration) as connection:
            api = client.CoordinationV1Api(connection)
            for attempt in range(ATTEMPTS):
                try:
                    return self._add(api, tokens, limit)
                except client.ApiException as error:
                    if error.status != 409:
                        raise SourceError(f"Lease {self._namespace}/{LEASE}: {error.status} {error.reason}") from error
                    time.sleep(random.uniform(0, 0.02 * attempt))
        raise SourceError(f"Lease {self._namespace}/{LEASE} kept changing")

    def _add(self, api, tokens: int, limit: int | None) -> bool:  # type: ignore[no-untyped-def]
        raise NotImplementedError
