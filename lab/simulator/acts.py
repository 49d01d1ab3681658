"""What each step of a scenario does to the world, and the harmless trouble that every run has."""

from collections.abc import Collection
from typing import assert_never

from lab.shop.scenarios import Act, Step
from lab.shop.switches import SWITCHES, Switch
from lab.shop.topology import LOAD_GENERATOR, PORT, Service, address_variable
from lab.simulator.catalogue import Timed
from lab.simulator.world import NEVER, Effect, Pod, World

SPIKE_EVERY = 240.0
"""Mean seconds between harmless spikes, over the whole shop."""
ROLLOUT_CHANCE = 0.15
"""Share of runs in which a bystander rolls out a harmless revision, at any time, the onset included."""


def perform(world: World, scenario: Timed, step: Step, at: float, intensity: float) -> None:
    if step.act == Act.OLD_CRASH_LOOP:
        world.deploy(step.target, Service({}))
    if step.act == Act.KILL_COLLECTOR:
        world.collector_died = at
        return
    target = world.workloads[step.target]

    def fail(message: str, pod: int | None = None) -> None:
        target.effects.append(Effect(Switch(step.target, errors=1.0, message=message), at, pod=pod))

    match step.act:
        case Act.SWITCH if scenario.grows_for:
            room = target.service.memory_limit * world.rng.uniform(0.8, 0.9) - target.service.memory
            target.creep = room / scenario.grows_for
        case Act.SWITCH:
            end = at + (scenario.heals_after or NEVER)
            target.effects.append(Effect(SWITCHES[step.value].at(intensity), at, end, scenario.bursts))
        case Act.BREAK_SELECTOR:
            target.selector_broken = at
        case Act.BREAK_TARGET_PORT:
            target.port_broken = at
        case Act.SCALE_TO_ZERO:
            target.scaled_to_zero = at
            for pod in target.pods:
                pod.deleted = at
        case Act.BAD_IMAGE:
            for pod in world.roll_out(target, at, tag="1.4.3"):
                pod.started = NEVER
        case Act.BAD_ADDRESS:
            misspelt = {address_variable(step.value): f"{step.value[:-1]}:{PORT}"}
            world.roll_out(target, at, addresses=target.revisions[-1].addresses | misspelt)
        case Act.MEMORY_LIMIT:
            for pod in world.roll_out(target, at, memory_limit=step.amount):
                if pod.memory > step.amount:
                    _crash_for_ever(world, pod, "OOMKilled")
        case Act.CPU_LIMIT:
            world.roll_out(target, at, cpu_limit=step.amount)
        case Act.BREAK_READINESS:
            for pod in world.roll_out(target, at, probe="/ready"):
                pod.passes_probe = False
        case Act.BAD_REPLICA:
            fail("cannot read the local index: input/output error", target.pods[world.rng.integers(3)].index)
        case Act.EXTERNAL_FAILS:
            fail("")
        case Act.BAD_CONFIG:
            target.config_edited = at
            fail("no carrier serves zone {n} for parcel {id}")
        case Act.TRAFFIC:
            world.traffic_changes.append((at, step.amount))
        case Act.ROLLOUT:
            world.roll_out(target, at, surge=True, tag="1.4.3")
        case Act.OLD_CRASH_LOOP:
            _crash_for_ever(world, target.pods[0], "Error")
        case _:
            assert_never(step.act)


def disturb(world: World, spare: Collection[str]) -> None:
    """Add brief spikes anywhere, and sometimes a rollout of a service that is not in `spare`."""
    rng = world.rng
    serving = [workload for workload in world.inside if workload.service.routes and workload.name != LOAD_GENERATOR]
    for _ in range(rng.poisson((world.end - world.start) / SPIKE_EVERY)):
        workload, at = serving[rng.integers(len(serving))], rng.uniform(world.start, world.end)
        spikes = (
            Switch(workload.name, delay=rng.uniform(0.03, 0.3)),
            Switch(workload.name, cpu=rng.uniform(0.01, 0.08)),
            Switch(workload.name, errors=rng.uniform(0.1, 0.4), message="connection pool exhausted, {n} waiting"),
        )
        workload.effects.append(Effect(spikes[rng.integers(len(spikes))], at, at + rng.uniform(2, 8)))
    if rng.random() < ROLLOUT_CHANCE:
        bystanders = [workload for workload in serving if workload.name not in spare]
        at = rng.uniform(world.start, world.end)
        world.roll_out(bystanders[rng.integers(len(bystanders))], at, surge=True, tag="1.4.3")


def _crash_for_ever(world: World, pod: Pod, reason: str) -> None:
    started = pod.started
    while started < world.end:
        pod.crash(started + 1.0, reason)
        started = pod.crashes[-1].restarted
