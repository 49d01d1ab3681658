"""Log lines, in each service's own format: those of requests, and those that a process writes by itself."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from inquest.evidence.tables import conform
from lab.shop.switches import STALL_EVERY
from lab.shop.topology import PORT
from lab.simulator.columns import hexadecimal, of_pods, render, times
from lab.simulator.sampling import Sample
from lab.simulator.world import Floats, Ints, Pod, Workload, World

_FORMATS = {
    "plain": "{time} LEVEL MESSAGE",
    "logfmt": 'time={time} level=level_ msg="MESSAGE"',
    "json": '{{"time": "{time}", "level": "level_", "msg": "MESSAGE"}}',
}
_ROUTINE = ("cache lookup for key {id} took {n} ms", "session {id} refreshed", "pool has {n} idle connections")


class Journal:
    """Collects lines as arrays, and renders all those of one template at once."""

    def __init__(self, world: World) -> None:
        self.world, self.lines = world, 0
        self._written: dict[str, list[tuple[Floats, Ints, Ints]]] = defaultdict(list)

    def write(self, workload: Workload, level: str, message: str, time: Floats, pod: Ints, trace: Ints) -> None:
        if len(time) and not workload.outside:
            template = _FORMATS[workload.service.logs].replace("LEVEL", level).replace("level_", level.lower())
            self._written[template.replace("MESSAGE", message)].append((time, pod, trace))
            self.lines += len(time)

    def table(self, sample: Sample, at_least: int, *, traced: bool) -> pa.Table:
        """Lines carry a trace's ID only where the services are `traced`."""
        for workload in self.world.inside:
            for pod in workload.pods:
                self._life(workload, pod)
        self._chatter(at_least - self.lines)
        batches, lines = [], []
        for template, rows in self._written.items():
            time, pods, trace = (np.concatenate(column) for column in zip(*rows, strict=True))
            kept = sample.keeps(time, trace)
            batches.append((time[kept], pods[kept], trace[kept]))
            lines.append(render(self.world, self.world.rng, template, time[kept]))
        time, pods, trace = (np.concatenate(column) for column in zip(*batches, strict=True))
        order = np.argsort(time)
        columns = {
            "time": times(self.world, time[order]),
            "trace_id": hexadecimal(trace[order] * traced, 32),
            "line": pa.concat_arrays(lines).take(order),
        }
        return conform("logs", pa.table(columns | of_pods(self.world, pods[order])))

    def _life(self, workload: Workload, pod: Pod) -> None:
        """What a process says when it starts, stops, collects garbage or reloads its settings."""
        world = self.world

        def say(level: str, message: str, at: Floats | list[float]) -> None:
            time = np.asarray(at, float)
            time = time[(time > world.start) & (time < world.end)]
            if len(time := time[pod.age(time) >= 0] if len(time) else time):
                self.write(workload, level, message, time, np.full(len(time), pod.index), np.zeros(len(time), np.int64))

        starts = np.array([pod.started, *(crash.restarted for crash in pod.crashes)])
        say("INFO", f"starting {workload.name} {pod.revision.tag}", starts + 0.2)
        say("INFO", f"listening on :{PORT}", starts + 1.5)
        say("INFO", "received SIGTERM, shutting down", [pod.deleted - 0.01])
        say("INFO", "reloaded /etc/shop/settings.json", [workload.config_edited])
        failed = [crash.at - 0.1 for crash in pod.crashes if crash.reason == "Error"]
        say("ERROR", "cannot open /var/reports/template.csv: no such file or directory", failed)
        if workload.service.collects_garbage:
            usual = np.arange(world.start, world.end, STALL_EVERY)
            for effect in workload.effects:
                if stall := effect.switch.stall:
                    forced, usual = np.arange(effect.start, world.end, STALL_EVERY), usual[~effect.on(usual)]
                    pause = f"Pause Full (System.gc()) 4{{n}}M->1{{n}}M(96M) {stall * 1000:.0f}.{{n}}ms"
                    say("INFO", f"[gc] {pause}", forced[effect.on(forced)] + stall)
            say("INFO", "[gc] Pause Young (Normal) (G1 Evacuation Pause) 4{n}M->1{n}M(96M) 3.{n}ms", usual)

    def _chatter(self, count: int) -> None:
        world = self.world
        share = -(-count // sum(workload.replicas for workload in world.inside))
        for workload in world.inside if count > 0 else ():
            for pod in workload.pods:
                time = world.rng.uniform(world.start, world.end, share)
                for turn, message in enumerate(_ROUTINE):
                    said = time[turn :: len(_ROUTINE)]
                    said = said[pod.age(said) >= 0]
                    none = np.zeros(len(said), np.int64)
                    self.write(workload, "DEBUG", message, said, none + pod.index, none)
