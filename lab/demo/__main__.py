"""`make demo`: breaks a running shop, and has the operator find out why. Progress goes to stderr."""

import argparse
import contextlib
import signal
import sys
import time

from lab.demo.shop import Shop
from lab.demo.site import Site
from lab.servers import ROOT, tool, wait_for

PROGRAMS = "etcd", "kube-apiserver", "kubectl", "prometheus", "jaeger-all-in-one"
NAMESPACE, NAME = "shop", "frontend-errors"
BASELINE = 35
"""Seconds of health: some fifteen scrapes, once Prometheus has found its targets."""
UNNOTICED = 15
"""Seconds from the fault to the Investigation."""
PATIENCE = 360
"""Seconds. Longer than the operator waits for fresh data."""

_began = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - _began:3.0f} s] {text}", file=sys.stderr, flush=True)


def follow(site: Site) -> str:
    """Shows the Investigation's Events as they come, and returns its last phase."""
    shown = set()

    def finished() -> str | None:
        if site.operator.process and site.operator.process.popen.poll() is not None:
            sys.exit(f"The operator stopped:\n{site.operator.output()}")
        investigation = site.cluster.get(f"/apis/inquest.dev/v1alpha1/namespaces/{NAMESPACE}/investigations/{NAME}")
        events = site.cluster.get(f"/api/v1/namespaces/{NAMESPACE}/events", fieldSelector=f"involvedObject.name={NAME}")
        for event in sorted(events["items"], key=lambda event: int(event["metadata"]["resourceVersion"])):
            if event["metadata"]["uid"] not in shown:
                shown.add(event["metadata"]["uid"])
                say(f"  {event['reason']}: {event['message']}")
        phase: str | None = investigation.get("status", {}).get("phase")
        return phase if phase in ("Confirmed", "Inconclusive", "Failed") else None

    return wait_for(finished, "a verdict", timeout=PATIENCE, every=0.5)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab.demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave everything running until Ctrl-C")
    keep = parser.parse_args().keep
    for program in PROGRAMS:
        tool(program)
    say("Starting etcd, kube-apiserver, the controller manager, Prometheus, Jaeger and the operator.")
    with Site() as site:
        shop = Shop(site, NAMESPACE)
        say(f"Opening the shop: {', '.join(shop.workloads)}.")
        say("Each is a real process, registered as a Pod. The kubelet and kube-proxy are played.")
        shop.open()
        shop.let_shoppers_in()
        site.operator.start()
        say(f"The shop is healthy, though currency logs errors all day. Letting it run for {BASELINE} s.")
        time.sleep(BASELINE)
        shop.break_selector("inventory")
        say(f"Service inventory now selects no pods. It logs nothing; cart does. Nobody notices for {UNNOTICED} s.")
        time.sleep(UNNOTICED)
        say("kubectl apply -f investigation.yaml")
        site.cluster.kubectl("apply", "-f", ROOT / "investigation.yaml")
        phase = follow(site)
        say(f"kubectl describe investigation {NAME} -n {NAMESPACE}\n")
        print(site.cluster.kubectl("describe", "investigation", NAME, "-n", NAMESPACE), flush=True)
        if keep:
            say(f"Prometheus is at {site.prometheus.url}, and Jaeger at {site.jaeger.url}. Ctrl-C stops everything.")
            say(f"In another shell: export KUBECONFIG={site.cluster.kubeconfig} PATH={tool('kubectl').parent}:$PATH")
            with contextlib.suppress(KeyboardInterrupt):
                signal.pause()
    return 0 if phase == "Confirmed" else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
