"""Inquest's own metrics. No label holds a namespace or anything from an alert, so they are bounded and tell nothing.

Series that alert rules use start at zero, because `increase` misses the first step of one that appears later.
"""

from prometheus_client import Counter, Gauge, Histogram

from inquest.resource.diagnosis import Phase, Reason
from inquest.resource.recovery import Outcome

WEBHOOK_REQUESTS = Counter("inquest_webhook_requests", "Posts to /alerts, by HTTP status.", ["code"])
WEBHOOK_SECONDS = Histogram("inquest_webhook_seconds", "Time to answer a post to /alerts.")
ALERTS = Counter("inquest_alerts", "Alerts received, resends included.", ["outcome", "reason"])
FINISHED = Counter("inquest_investigations", "Runs that ended.", ["phase", "reason"])
RUN_SECONDS = Histogram(
    "inquest_investigation_seconds",
    "Time from taking a run up to its end.",
    buckets=(0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600),
)
OUTCOMES = Counter("inquest_outcomes", "Confirmed incidents that were followed to an end.", ["outcome"])
RUNS = Gauge("inquest_runs", "Runs that this replica is busy with.", ["state"])
TAKEOVERS = Counter("inquest_takeovers", "Runs taken over from a replica that fell silent.")
NOTIFICATIONS = Counter("inquest_notifications", "Attempts to announce a verdict.", ["outcome"])
API_ERRORS = Counter("inquest_api_errors", "Requests to the API server that failed.")
EVENTS_DROPPED = Counter("inquest_events_dropped", "Events that could not be posted.")
WATCH_LAG = Gauge("inquest_watch_lag_seconds", "For how long the watch has been missing changes.")

for _code in (200, 400, 401, 413, 422, 503):
    WEBHOOK_REQUESTS.labels(_code)
for _outcome in ("sent", "retried", "abandoned"):
    NOTIFICATIONS.labels(_outcome)
for _outcome in set(Outcome) - {Outcome.FOLLOWING}:
    OUTCOMES.labels(_outcome)
for _state in ("queued", "working", "waiting"):
    RUNS.labels(_state)
for _reason in (Reason.DEADLINE_EXCEEDED, Reason.INVALID_INPUT, Reason.INTERNAL_ERROR):
    FINISHED.labels(Phase.FAILED, _reason)
