"""An alert storm: `python -m bench.storm`.

Every namespace has one incident, whose alerts come in shuffled groups while the real agent investigates. Messages
leave on a fixed schedule, and each is timed from when it was due, so a slow answer cannot hide the ones behind it.
"""

import argparse
import asyncio
import random
import statistics
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import datetime, timedelta

import aiohttp

from bench.estate import CHAIN, Estate, estate, finished, report, worked
from lab.servers import Operator, wait_for
from lab.servers.kubernetes import Object

TARGET_P99 = 0.25
RULES = ("HighErrorRate", "HighLatency", "KubePodNotReady", "ErrorBudgetBurn")


def alerts_of(site: Estate, namespace: str, count: int, chance: random.Random) -> list[Object]:
    def alert(number: int) -> Object:
        start = datetime.fromisoformat(site.noticed) + timedelta(seconds=chance.uniform(0, 60))
        labels = {"alertname": chance.choice(RULES), "namespace": namespace, "instance": f"10.0.0.{number}"}
        return {
            "status": "firing",
            "labels": labels | {"service": CHAIN[0], "severity": "critical"},
            "annotations": {"summary": f"{chance.randrange(100)}% of requests fail"},
            "startsAt": start.isoformat(),
            "fingerprint": f"{chance.getrandbits(64):016x}",
        }

    return [alert(number) for number in range(count)]


async def send(replicas: list[Operator], messages: list[list[Object]], seconds: float) -> list[tuple[int, float]]:
    async def post(number: int, alerts: list[Object]) -> tuple[int, float]:
        due, replica = began + number * seconds / len(messages), replicas[number % len(replicas)]
        await asyncio.sleep(due - time.monotonic())
        headers = {"Authorization": f"Bearer {replica.token}"}
        async with session.post(replica.webhook, json={"version": "4", "alerts": alerts}, headers=headers) as answer:
            await answer.read()
            return answer.status, time.monotonic() - due

    async with aiohttp.ClientSession() as session:
        began = time.monotonic() + 1
        return await asyncio.gather(*(post(*each) for each in enumerate(messages)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=5000)
    parser.add_argument("--namespaces", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--group", type=int, default=5, help="alerts in one message")
    parser.add_argument("--replicas", type=int, default=1)
    options, chance = parser.parse_args(), random.Random(0)

    with estate(options.namespaces) as site, ExitStack() as stack:
        replicas = [stack.enter_context(site.operator()) for _ in range(options.replicas)]
        messages = []
        for namespace in site.culprits:
            alerts = alerts_of(site, namespace, options.alerts // options.namespaces, chance)
            messages += [alerts[start : start + options.group] for start in range(0, len(alerts), options.group)]
        chance.shuffle(messages)
        answers = asyncio.run(send(replicas, messages, options.seconds))
        wait_for(lambda: all(map(finished, site.investigations())), "the verdicts", timeout=1800, every=3)
        made = site.investigations()

    ledgers: dict[str, list[str]] = defaultdict(list)
    for each in made:
        for rule in each["status"]["triggers"]["alerts"]:
            ledgers[each["metadata"]["namespace"]] += rule["firing"].split()
    accepted = [alert for alerts, (code, _) in zip(messages, answers, strict=True) if code == 200 for alert in alerts]
    accounted = sum(ledgers[alert["labels"]["namespace"]].count(alert["fingerprint"]) == 1 for alert in accepted)
    percentiles = statistics.quantiles([seconds for _, seconds in answers], n=100, method="inclusive")
    sent, outcomes = sum(map(len, messages)), Counter(map(site.judge, made))
    figures = {
        "alerts sent": f"{sent} in {len(messages)} messages over {options.seconds:g} s",
        "answers": dict(Counter(code for code, _ in answers)),
        "accepted alerts in a ledger, once": f"{accounted} of {len(accepted)}",
        "Investigations": f"{len(made)} in {len(ledgers)} namespaces",
        **outcomes,
        "webhook p50, p99": f"{percentiles[49] * 1000:.0f} ms, {percentiles[98] * 1000:.0f} ms",
    }
    whole = accounted == sent and len(made) == len(ledgers) == options.namespaces
    report(figures, whole and worked(outcomes) and percentiles[98] < TARGET_P99)


if __name__ == "__main__":
    main()
