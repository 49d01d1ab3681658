"""Where the state and telemetry each point at something, only one of them is the cause."""

import json

from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from tests.agent.sketch import END, ONSET, SERVICES, START, STEP, Trouble, causes, inquire, record, snapshot, table
from tests.kube.world import NOW, World

LOOKUP = "ERROR dial tcp: lookup rates.finance.svc on 192.0.2.1:53: read udp 10.1.0.4:4321->192.0.2.1:53: i/o timeout"
CALL = "ERROR dial tcp rates.finance.svc:443: i/o timeout"


def test_a_host_that_only_a_caller_with_a_wrong_name_server_cannot_reach_is_no_second_cause():
    world, now = World(), NOW - START
    world.roll(age=200, spec={"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}})
    logs = [
        {"time": time, "service": "cart", "line": "INFO served" if time < now - 195 else CALL if time % 20 else LOOKUP}
        for time in range(now - 500, now, 2)
    ]
    logs[10]["line"] = CALL  # So the address is not a new one, which would point at the caller by itself.
    manifest = Manifest(
        format=1, namespace="shop", start=moment(START + now - 500), end=moment(START + now), spec=Spec()
    )
    evidence = Evidence(logs=table("logs", logs), objects=snapshot(world, now))
    assert causes(inquire(Recording(manifest, evidence)).finish()) == {("cart", "WrongDnsPolicy")}


def test_the_client_that_holds_a_full_databases_connections_is_the_culprit():
    world = World()
    for name in SERVICES:
        world.app(name)
    full = Trouble(query_error="too many clients already", logs="ERROR pq: sorry, too many clients already")
    recording = record({"billing": full}, database=True, world=world)
    held = [
        {"time": time, "service": "db", "metric": "db_client_connections", "labels": json.dumps({"user": user})}
        | {"value": 90 if user == "search" and time > ONSET else 3}
        for time in range(STEP, END + 1, STEP)
        for user in ("search", "billing")
    ]
    recording.evidence += Evidence(metrics=table("metrics", held))
    inquiry = inquire(recording)
    assert "ConnectionsExhausted" in {finding.fault for finding in inquiry.look()["view"].context.findings}
    assert causes(inquiry.finish()) == {("search", "ConnectionsExhausted")}
