"""Trouble that is no fault, for which nobody may be blamed."""

from lab.demo.shop import container, deployment, service
from lab.demo.topology import ADD_TO_CART, PAGES, PAY
from lab.servers import wait_for
from lab.shop.switches import SWITCHES, Switch
from tests.e2e.stage import incident

SLOWNESS = 4
"""These shops take about half a second for a page, which a busy machine cannot double."""


@incident
def healthy(stage):
    stage.open(stage.shop(*PAGES, slowness=SLOWNESS))
    return stage.ask()


def test_a_healthy_shop_is_inconclusive(healthy):
    assert healthy.end in (("Inconclusive", "NoAnomaly"), ("Inconclusive", "NoImpact"))
    assert not [gap for gap in healthy.gaps.splitlines() if "Loki" not in gap]
    assert not healthy.causes


@incident
def blip(stage):
    shop = stage.shop(PAY, slowness=SLOWNESS)
    stage.open(shop)
    shop.switch(SWITCHES["paymentFailure"])
    wait_for(lambda: shop.logged("payment", "Invalid token") >= 6, "four seconds of failures", every=0.05)
    shop.switch(Switch("payment"))
    return stage.ask()


def test_a_blip_that_is_gone_from_the_fresh_window_is_not_confirmed(blip):
    assert blip.end == ("Inconclusive", "NotReproduced")
    assert not blip.causes


@incident
def dead_collector(stage):
    collector = stage.site.add_collector("collector.tracing")
    stage.open(stage.shop(ADD_TO_CART, collector="collector.tracing", slowness=SLOWNESS))
    collector.stop()
    return stage.ask()


def test_nobody_is_blamed_for_a_dead_trace_collector(dead_collector):
    assert dead_collector.end == ("Inconclusive", "MissingData")
    assert not dead_collector.causes
    assert dead_collector.gaps


@incident
def odd_objects(stage):
    shop = stage.shop(ADD_TO_CART)
    odd = "mainframe", "unmanaged", "mail", "retired"
    addresses = [{"name": f"{name.upper()}_ADDR", "value": f"{name}:8080"} for name in odd]
    shop.workloads["cart"]["spec"]["template"]["spec"]["containers"][0]["env"] += addresses
    shop.workloads["retired"] = deployment("retired", container("retired"), replicas=0)
    without_target = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "mainframe", "labels": {"kubernetes.io/service-name": "mainframe"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.7"]}],
        "ports": [{"name": "http", "port": 8080}],
    }
    mail = service("mail", type="ExternalName", externalName="smtp.mail.example")
    shop.apply(service("mainframe"), without_target, service("unmanaged"), mail)
    stage.open(shop)
    shop.switch(Switch("inventory", errors=1, message="reservation {id} failed: index out of range"))
    return stage.ask()


def test_services_without_pods_by_design_are_not_even_suspected(odd_objects):
    assert odd_objects.causes == {"inventory": "Errors"}
    assert not odd_objects.suspects.keys() & {"mainframe", "unmanaged", "mail", "retired"}
