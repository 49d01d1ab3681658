"""One replica follows 200 incidents: `python -m bench.following`.

Each incident has failing requests in Prometheus, and none of them ends. Each shop is investigated once, and its verdict
is copied. The servers themselves count the requests, and memory is the resident set. The report says how many of the
incidents also have objects to watch.
"""

import argparse
import re
import threading
import time
from collections import Counter
from itertools import cycle

from bench.estate import CHAIN, SCRAPE, Estate, estate, finished, metric, report
from lab.servers import wait_for
from lab.servers.kubernetes import Object
from lab.servers.process import http

SHOPS = 4
MOST_MIB = 250
CALLS = {"__name__": "traces_span_metrics_calls_total", "span_kind": "SPAN_KIND_SERVER"}


def keep_failing(site: Estate, over: threading.Event) -> None:
    """The counters start again, which Prometheus takes for a restart."""
    for number in range(10**6):
        site.prometheus.write(
            (
                CALLS | {"k8s_namespace_name": namespace, "service_name": name, "status_code": f"STATUS_CODE_{code}"},
                [(time.time(), number * (2 if code == "ERROR" else 1))],
            )
            for namespace, culprit in site.culprits.items()
            for name in CHAIN
            for code in ("UNSET", "ERROR")
            if code == "UNSET" or CHAIN.index(name) <= CHAIN.index(str(culprit))
        )
        if over.wait(SCRAPE):
            return


def copy_verdicts(site: Estate, total: int) -> None:
    originals = site.investigations()
    for number, original in zip(range(len(originals), total), cycle(originals)):
        path = f"/apis/inquest.dev/v1alpha1/namespaces/{original['metadata']['namespace']}/investigations"
        made = site.cluster.request("POST", path, original | {"metadata": {"name": f"run-{number}"}})
        status = {name: value for name, value in original["status"].items() if name != "recovery"}
        site.cluster.request("PUT", f"{path}/run-{number}/status", made | {"status": status})


def looked_at(investigation: Object) -> bool:
    status = investigation["status"]
    return "watch" not in status["work"] or "message" in status.get("recovery", {})


def requests(site: Estate) -> Counter[str]:
    def total(text: str, series: str) -> int:
        return round(sum(map(float, re.findall(rf"^{series}\S* (\S+)$", text, re.MULTILINE))))

    api = site.cluster.kubectl("get", "--raw", "/metrics")
    prometheus = http.get(f"{site.prometheus.url}/metrics").text
    return Counter(
        {
            "Prometheus": total(prometheus, r'prometheus_http_requests_total\S*handler="/api/v1/(?!write)'),
            "Kubernetes": total(api, r'apiserver_request_total\S*scope="namespace"\S*verb="LIST"'),
            "status": total(api, r'apiserver_request_total\S*resource="investigations"'),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=3)
    options, over = parser.parse_args(), threading.Event()

    with estate(SHOPS) as site, site.operator() as operator:
        feeder = threading.Thread(target=keep_failing, args=(site, over), daemon=True)
        feeder.start()
        for namespace, culprit in site.culprits.items():
            wrong = {"spec": {"selector": {"app": "nothing"}}}
            site.cluster.request("PATCH", f"/api/v1/namespaces/{namespace}/services/{culprit}", wrong)
            site.investigate(namespace, "run")
        wait_for(lambda: all(map(finished, site.investigations())), "the verdicts", timeout=600, every=2)
        operator.stop(grace=30)
        copy_verdicts(site, options.incidents)
        operator.start()
        wait_for(lambda: all(map(looked_at, site.investigations())), "the first looks", timeout=600, every=5)
        before, began, readings = requests(site), time.monotonic(), []
        while time.monotonic() < began + 60 * options.minutes:
            readings.append(metric(operator, "process_resident_memory_bytes") / 2**20)
            time.sleep(2)
        made, minutes = requests(site) - before, (time.monotonic() - began) / 60
        statuses = [each["status"] for each in site.investigations()]
        over.set()
        feeder.join()

    followed = [each for each in statuses if "nextLook" in each.get("recovery", {}).get("work", {})]
    each = {name: made[name] / max(len(followed), 1) / minutes for name in ("Prometheus", "Kubernetes", "status")}
    figures = {
        "followed": f"{len(followed)} of {options.incidents}",
        "of them, with objects to watch": sum("objects" in status["work"]["watch"] for status in followed),
        "they say": dict(Counter(status["recovery"].get("message") for status in followed)),
        "memory, at most": f"{max(readings):.0f} MiB",
        **{f"requests an incident a minute: {name}": f"{rate:.2f}" for name, rate in each.items()},
    }
    cheap = 0 < each["Prometheus"] <= 1 and each["Kubernetes"] <= 1
    measured = sum(status["recovery"].get("message") == "The symptom goes on." for status in followed)
    report(figures, measured == options.incidents and max(readings) < MOST_MIB and cheap)


if __name__ == "__main__":
    main()
