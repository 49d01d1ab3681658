"""What each twist of a scenario does to the shop and to the world."""

from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from lab.shop.topology import Call, Route, Service, Topology
from lab.simulator.catalogue import UNKNOWN_METRIC, Change, Twist
from lab.simulator.world import NEVER, Burn, World

MEMORY_STEP = (95, 334)
"""MiB before and after, under a limit that leaves room."""
ROOMY_LIMIT = 512
CPU_STEP = (0.03, 0.4)
"""Cores before and after."""
METRIC_STEP = (10.0, 550_000.0)
ROLLOUT_LEAD = (20.0, 90.0)
"""The range of seconds by which an innocent rollout precedes the onset."""
WARM_UP = (120.0, 300.0)
"""The range of seconds for which a new replica computes, as a JVM's compiler does."""
WARM_UP_CPU = (0.7, 0.95)
"""The range of shares of its CPU limit that it then uses."""
RESPONSE = 150.0
"""The most seconds before the alert in which somebody, or an autoscaler, adds a replica."""
RETIRED = ("reviews.starlist.example", "banners.adworks.example")
_HOSTED = "GET /v1/items"


def prepare(shop: Topology, twists: Iterable[Twist]) -> Topology:
    """The shop as it has to have been all along."""
    shop = dict(shop)
    for twist in twists:
        service = shop[twist.target]
        if twist.change == Change.MEMORY_STEP:
            shop[twist.target] = replace(service, memory=MEMORY_STEP[0], memory_limit=ROOMY_LIMIT)
        if twist.change == Change.RETIRE_HOSTS:
            calling = {
                name: replace(route, calls=(*route.calls, Call(host, _HOSTED)))
                for (name, route), host in zip(service.routes.items(), RETIRED, strict=False)
            }
            shop[twist.target] = replace(service, routes={**service.routes, **calling})
    return shop


def perform(world: World, twist: Twist, noticed: float) -> None:
    target, rng = world.workloads[twist.target], world.rng
    match twist.change:
        case Change.MEMORY_STEP:
            target.memory_step = MEMORY_STEP[1] - MEMORY_STEP[0]
        case Change.CPU_STEP:
            for pod in target.pods:
                pod.burns += [Burn(-NEVER, 0, CPU_STEP[0]), Burn(0, NEVER, CPU_STEP[1])]
        case Change.UNKNOWN_METRIC:
            target.gauges[UNKNOWN_METRIC] = METRIC_STEP
        case Change.NETWORK_DELAY:
            target.network_delay = twist.amount
        case Change.EARLIER_ROLLOUT:
            world.roll_out(target, -rng.uniform(*ROLLOUT_LEAD), surge=True, tag="1.4.3")
        case Change.SCALE_UP:
            pod = world.scale_up(target, noticed - rng.uniform(0.3, 0.8) * min(noticed, RESPONSE))
            cores = pod.revision.cpu_limit * rng.uniform(*WARM_UP_CPU)
            pod.burns.append(Burn(pod.started, pod.started + rng.uniform(*WARM_UP), cores))
        case Change.RETIRE_HOSTS:
            for host in RETIRED:
                world.deploy(host, Service({_HOSTED: Route(0.02)}), outside=True).retired = 0
        case _:
            assert_never(twist.change)
