"""Score the agent on labelled sets of recordings that other people published.

    python -m bench.public [--misses] [--rename] [--check] FOLDER...

A set is a folder of recordings with a `labels.jsonl`; a folder of sets will do too. The agent runs in this process
with default settings, so with rules alone. It never sees a label.
"""

import argparse
import hashlib
import json
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Recording
from inquest.evidence.tables import TABLES, TELEMETRY
from inquest.faults import Fault
from inquest.kube import Cluster
from inquest.resource.diagnosis import Diagnosis
from inquest.settings import Settings

# Each source's fault, and the one name of ours that counts as right for it. PetShop labels symptoms, not faults.
FAULTS = {
    "containerd_unavailable": Fault.CONTAINER_RUNTIME_DOWN,
    "cpu_capacity_mismatch": Fault.INSUFFICIENT_CPU,
    "db_connection_exhaustion": Fault.CONNECTIONS_EXHAUSTED,
    "db_read_only": Fault.DATABASE_READ_ONLY,
    "deployment_zero_replicas": Fault.SCALED_TO_ZERO,
    "gateway_misroute": Fault.WRONG_ROUTE,
    "image_registry_dns_failure": Fault.REGISTRY_UNREACHABLE,
    "incorrect_image_reference": Fault.IMAGE_NOT_FOUND,
    "kube_proxy_unavailable": Fault.KUBE_PROXY_DOWN,
    "kube_scheduler_unavailable": Fault.SCHEDULER_DOWN,
    "kubelet_unavailable": Fault.KUBELET_DOWN,
    "liveness_probe_incorrect_port": Fault.LIVENESS_PROBE_WRONG_PORT,
    "liveness_probe_incorrect_protocol": Fault.LIVENESS_PROBE_WRONG_PROTOCOL,
    "liveness_probe_incorrect_timing": Fault.LIVENESS_PROBE_TOO_EARLY,
    "memory_capacity_mismatch": Fault.INSUFFICIENT_MEMORY,
    "missing_image_pull_secret": Fault.IMAGE_PULL_UNAUTHORIZED,
    "missing_secret_binding": Fault.MISSING_SECRET,
    "missing_service_account": Fault.MISSING_SERVICE_ACCOUNT,
    "mysql_invalid_credentials": Fault.CREDENTIALS_REJECTED,
    "mysql_invalid_port": Fault.WRONG_DATABASE_ADDRESS,
    "namespace_cpu_quota_exceeded": Fault.CPU_QUOTA_EXCEEDED,
    "namespace_memory_quota_exceeded": Fault.MEMORY_QUOTA_EXCEEDED,
    "namespace_pod_quota_exceeded": Fault.POD_QUOTA_EXCEEDED,
    "namespace_service_quota_exceeded": Fault.SERVICE_QUOTA_EXCEEDED,
    "namespace_storage_quota_exceeded": Fault.STORAGE_QUOTA_EXCEEDED,
    "node_affinity_mismatch": Fault.NODE_AFFINITY_MISMATCH,
    "node_cordon_mismatch": Fault.NODE_CORDONED,
    "node_network_delay": Fault.NETWORK_DELAY,
    "node_network_packet_loss": Fault.PACKET_LOSS,
    "node_selector_mismatch": Fault.NODE_SELECTOR_MISMATCH,
    "oom_killed": Fault.OUT_OF_MEMORY,
    "pod_anti_affinity_conflict": Fault.POD_AFFINITY_CONFLICT,
    "pod_cpu_overload": Fault.CPU_SATURATION,
    "pod_network_delay": Fault.NETWORK_DELAY,
    "pv_binding_occupied": Fault.VOLUME_ALREADY_BOUND,
    "pvc_access_mode_mismatch": Fault.ACCESS_MODE_MISMATCH,
    "pvc_capacity_mismatch": Fault.VOLUME_TOO_SMALL,
    "pvc_selector_mismatch": Fault.VOLUME_SELECTOR_MISMATCH,
    "pvc_storage_class_mismatch": Fault.STORAGE_CLASS_MISMATCH,
    "readiness_probe_incorrect_port": Fault.READINESS_PROBE_WRONG_PORT,
    "readiness_probe_incorrect_protocol": Fault.READINESS_PROBE_WRONG_PROTOCOL,
    "service_dns_resolution_failure": Fault.WRONG_DNS_POLICY,
    "service_env_var_address_mismatch": Fault.WRONG_ADDRESS,
    "service_port_mapping_mismatch": Fault.WRONG_TARGET_PORT,
    "service_protocol_mismatch": Fault.WRONG_PROTOCOL,
    "service_selector_mismatch": Fault.SELECTOR_MATCHES_NO_PODS,
    "service_sidecar_port_conflict": Fault.PORT_CONFLICT,
    "taint_toleration_mismatch": Fault.UNTOLERATED_TAINT,
    "volume_mount_permission_denied": Fault.PERMISSION_DENIED,
    "cpu_consumed": Fault.CPU_SATURATION,
    "cpu_contention": Fault.CPU_SATURATION,
    "exception": Fault.BEHAVIOUR_CHANGE,
    "return": Fault.BEHAVIOUR_CHANGE,
    "network_delay": Fault.NETWORK_DELAY,
}
MERGES = {
    Fault.NETWORK_DELAY: "one fault; the culprit, a node or a service, tells them apart",
    Fault.CPU_SATURATION: "the recordings show the pod's CPU, not which of its processes uses it",
    Fault.BEHAVIOUR_CHANGE: "the spans have no status, so both show only as a path that ends early",
}
# The least shares of incidents, for the sets whose names start so. No set may have a wrong confirmation.
FLOORS = {
    "opsbench-boutique": {"top1": 0.97, "both": 0.93},
    "opsbench-trainticket": {"top1": 0.92, "both": 0.60},
    "nezha": {"top1": 0.72, "right": 0.25},
    "petshop": {"top1": 0.80},
}


@dataclass(frozen=True)
class Case:
    folder: Path
    culprit: str | None
    """None for a healthy recording."""
    fault: str | None

    def open(self) -> Recording:
        return Recording.open(self.folder)


def sets(folders: Iterable[Path]) -> list[Path]:
    found = (labels for folder in folders for labels in [folder / "labels.jsonl", *folder.glob("*/labels.jsonl")])
    return sorted({labels.parent for labels in found if labels.exists()})


def cases(folder: Path) -> list[Case]:
    rows = map(json.loads, (folder / "labels.jsonl").read_text().splitlines())
    return [Case(folder / row["case"], row["culprit"], row["fault"]) for row in rows]


def investigate(recording: Recording) -> Diagnosis:
    return Inquiry(recording.manifest.spec, recording, Settings()).finish()


def judge(case: Case, diagnosis: Diagnosis) -> Counter[str]:
    """Causes rank before suspects. `right` is confirmed with the culprit alone; `wrong` confirms anything else."""
    first = next(iter([*diagnosis.causes, *diagnosis.suspects]), None)
    confirmed = {cause.name for cause in diagnosis.causes}
    top1 = first is not None and first.name == case.culprit
    return Counter(
        cases=1,
        incidents=int(case.culprit is not None),
        named=int(case.fault in FAULTS),
        top1=int(top1),
        both=int(top1 and first is not None and first.fault == FAULTS.get(case.fault or "")),
        right=int(confirmed == {case.culprit}),
        wrong=int(bool(confirmed - {case.culprit})),
    )


def renamed(case: Case, recording: Recording) -> tuple[Case, Recording]:
    """The same incident with every service's name scrambled wherever it stands as a word, in objects and logs too."""
    evidence = recording.evidence
    columns = [*(evidence.table(name)["service"] for name in TELEMETRY), *evidence.calls.select([0, 1]).columns]
    names = {name for column in columns for name in pc.unique(column).to_pylist() if name}
    names |= Cluster(recording.state(), recording.namespace).services
    word = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?![^\W_])")

    def scramble(text: str) -> str:
        return word.sub(lambda found: "a" + hashlib.sha256(found[1].encode()).hexdigest()[:9], text)

    def rewrite(table: pa.Table) -> pa.Table:
        for index, name in enumerate(table.column_names):
            if name in ("service", "pod", "peer", "caller", "callee", "operation", "line", "name", "body", "labels"):
                values = pc.unique(table[name]).drop_null()
                new = pa.array(map(scramble, values.to_pylist()), pa.string())
                table = table.set_column(index, name, new.take(pc.index_in(table[name], values)))
        return table

    spec = recording.manifest.spec
    spec = spec.model_copy(
        update={key: scramble(text) for key in ("service", "symptom") if (text := getattr(spec, key))}
    )
    evidence = replace(evidence, **{name: rewrite(evidence.table(name)) for name in TABLES})
    recording = Recording(recording.manifest.model_copy(update={"spec": spec}), evidence, case.folder)
    return replace(case, culprit=case.culprit and scramble(case.culprit)), recording


def score(
    chosen: Iterable[Case],
    agent: Callable[[Recording], Diagnosis] = investigate,
    *,
    rename: bool = False,
    misses: bool = False,
) -> Counter[str]:
    tally: Counter[str] = Counter()
    for original in chosen:
        case, recording = renamed(original, original.open()) if rename else (original, original.open())
        began = time.process_time()
        diagnosis = agent(recording)
        result = judge(case, diagnosis)
        tally.update(result, milliseconds=round(1000 * (time.process_time() - began)))
        if misses and (result["wrong"] or result["top1"] < result["incidents"] or result["both"] < result["named"]):
            ranking = [f"{one.name} {one.fault}" for one in [*diagnosis.causes, *diagnosis.suspects][:2]]
            miss = "WRONG" if result["wrong"] else "fault" if result["top1"] else "culprit"
            print(f"  {miss:7} {case.folder.name}: {case.fault} in {case.culprit}; {diagnosis.phase} {ranking}")
    return tally


def row(name: str, tally: Counter[str]) -> str:
    def share(key: str, of: str) -> str:
        return f"{tally[key] / tally[of]:6.1%}" if tally[of] else "     -"

    return (
        f"{name:21} n {tally['cases']:3}  top-1 {share('top1', 'incidents')}  both right {share('both', 'named')}  "
        f"confirmed rightly {share('right', 'incidents')}  wrongly {tally['wrong']}  "
        f"{tally['milliseconds'] / max(tally['cases'], 1):4.0f} ms of CPU a case"
    )


def merges(chosen: Iterable[Case]) -> list[str]:
    """The source's faults that share one name of ours, with the reason."""
    shared = defaultdict(set)
    for case in chosen:
        if case.fault in FAULTS:
            shared[FAULTS[case.fault]].add(case.fault)
    return [
        f"{' and '.join(sorted(theirs))} are {ours}: {MERGES[ours]}"
        for ours, theirs in shared.items()
        if theirs - {min(theirs)}
    ]


def shortfalls(tallies: dict[str, Counter[str]]) -> list[str]:
    found = [f"{name}: {tally['wrong']} confirmed wrongly" for name, tally in tallies.items() if tally["wrong"]]
    for prefix, floors in FLOORS.items():
        total = sum((tally for name, tally in tallies.items() if name.startswith(prefix)), Counter[str]())
        found += [
            f"{prefix}: {key} is {total[key] / total['incidents']:.1%}, below {floor:.0%}"
            for key, floor in floors.items()
            if total[key] < floor * total["incidents"]
        ]
    return found


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="list each miss")
    parser.add_argument("--rename", action="store_true", help="scramble the services' names first")
    parser.add_argument("--check", action="store_true", help="exit with 1 below a floor; pass if no set is there")
    parser.add_argument("--fault", default="", help="only the cases whose fault matches this regular expression")
    options = parser.parse_args(arguments)
    if not (found := sets(options.folders)):
        print("No labelled set is there, so nothing was scored.")
        return 0 if options.check else 1
    tallies = {}
    for folder in found:
        if chosen := [case for case in cases(folder) if re.search(options.fault, case.fault or "")]:
            tallies[folder.name] = score(chosen, rename=options.rename, misses=options.misses)
            print(row(folder.name, tallies[folder.name]), *merges(chosen), sep="\n    merged: ", flush=True)
    print(row("all", sum(tallies.values(), Counter[str]())))
    failures = shortfalls(tallies) if options.check else []
    sys.stderr.writelines(f"{failure}\n" for failure in failures)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
