"""A host is not blamed for the calls of a workload that is itself set up wrongly."""

from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from tests.agent.sketch import START, causes, inquire, snapshot, table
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
    manifest = Manifest(
        format=1, namespace="shop", start=moment(START + now - 500), end=moment(START + now), spec=Spec()
    )
    evidence = Evidence(logs=table("logs", logs), objects=snapshot(world, now))
    assert causes(inquire(Recording(manifest, evidence)).finish()) == {("cart", "WrongDnsPolicy")}
