"""Investigations among dying replicas and restarting servers: `python -m bench.chaos`.

Work arrives in waves. Each wave is followed by a blow while its runs are in flight, so that a fast machine gets as
many as a slow one. At the end every version of every Investigation is read back from etcd, so a verdict that was
written and then replaced cannot escape.
"""

import argparse
import json
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack

from bench.estate import INVESTIGATIONS, Estate, estate, finished, report, worked
from inquest.controller.stored import Stored
from lab.servers import Operator, Server, wait_for
from lab.servers.kubernetes import Object

SHOPS = 5
KILLS = 12


def history(site: Estate, flags: list[str], since: str, until: int) -> list[Object]:
    """Without its watch cache, the API server replays changes straight from etcd."""
    flags.append("--watch-cache=false")
    site.cluster.restart()
    versions = []
    with site.cluster.api.stream("GET", INVESTIGATIONS, params={"watch": "true", "resourceVersion": since}) as watch:
        for line in watch.raise_for_status().iter_lines():
            versions.append(json.loads(line)["object"])
            if _revision(versions[-1]) >= until:
                break
    return versions


def _revision(investigation: Object) -> int:
    return int(investigation["metadata"]["resourceVersion"])


def strike(site: Estate, victim: Server, chance: random.Random) -> None:
    def in_flight() -> bool:
        everything = site.investigations()
        return any("claim" in each.get("status", {}).get("workflow", {}) for each in everything) or all(
            map(finished, everything)
        )

    wait_for(in_flight, "a run to start")
    time.sleep(chance.uniform(0, 0.5))
    print(f"SIGKILL: {victim.name} on port {victim.port}", flush=True)
    victim.stop()
    time.sleep(chance.uniform(0, 3))
    victim.start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--investigations", type=int, default=200)
    parser.add_argument("--replicas", type=int, default=3)
    parser.add_argument("--kills", type=int, default=KILLS, help="of replicas")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, flags = random.Random(options.seed), ["--etcd-compaction-interval=0"]

    with estate(SHOPS, durable=True, flags=flags) as site, ExitStack() as stack:
        replicas: list[Operator] = [stack.enter_context(site.operator()) for _ in range(options.replicas)]
        since, began = site.cluster.get(INVESTIGATIONS)["metadata"]["resourceVersion"], time.monotonic()
        victims = [site.cluster, *site.stores, *chance.choices(replicas, k=options.kills)]
        chance.shuffle(victims)
        for wave, victim in enumerate(victims):
            for number in range(wave, options.investigations, len(victims)):
                site.investigate(chance.choice(list(site.culprits)), f"run-{number}")
            strike(site, victim, chance)
        wait_for(lambda: all(map(finished, site.investigations())), "every run to end", timeout=3600, every=3)
        seconds = time.monotonic() - began
        crashed = sum(replica.stop(grace=30) != 0 for replica in replicas)
        ends = site.investigations()
        versions = history(site, flags, since, max(map(_revision, ends)))

    verdicts: dict[str, set[str]] = defaultdict(set)
    for version in versions:
        if finished(version) or version["metadata"]["uid"] in verdicts:
            # Following an incident goes on after its verdict, and writes the rest of the status.
            verdict = Stored(version).diagnosis, version["status"]["workflow"].get("finishedAt")
            verdicts[version["metadata"]["uid"]].add(json.dumps(verdict, sort_keys=True))
    once = sum(len(each) == 1 for each in verdicts.values())
    explained = sum(bool(each["status"].get("reason") and each["status"].get("summary")) for each in ends)
    outcomes = Counter(map(site.judge, ends))
    figures = {
        "killed": dict(Counter(victim.name for victim in victims)),
        "explained ends": f"{explained} of {options.investigations}, in {seconds:.0f} s",
        "with exactly one verdict": f"{once}, by {len(versions)} stored versions",
        "takeovers": sum(each["status"]["workflow"].get("takeovers", 0) for each in ends),
        "replicas that did not exit cleanly": crashed,
        **dict(sorted(outcomes.items())),
        "confirmed wrongly": outcomes["WRONG"],
    }
    report(figures, explained == once == options.investigations and worked(outcomes) and not crashed)


if __name__ == "__main__":
    main()
