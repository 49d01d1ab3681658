"""The ways in which a series can belong to one namespace, as label matchers. No series of another namespace passes."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from inquest.settings.sources import NAMESPACE_LABELS, SCRAPE_NAMESPACE_LABELS, SourceSettings
from inquest.sources.feeds import RECENT, TARGET
from inquest.sources.scope import escape, quote

JOBS = ("exported_job", "job")


class Selector(NamedTuple):
    matchers: tuple[str, ...]
    pod: str | None = None
    """The label for the pod that the series are about. None where it would be a collector's."""
    join: str = ""
    """PromQL that follows a vector, and keeps or drops series by what `target_info` says of their process."""
    adopted: bool = False
    """The series name no namespace, and are read on the administrator's word."""
    unplaced: bool = False
    """The series name no namespace, and must not be read."""
    ambiguous: bool = False
    """They are unplaced because `target_info` gives their process this namespace and another one too."""
    collected: bool = False
    """The namespace is a collector's, which other namespaces may send to as well."""


class Selectors(NamedTuple):
    settings: SourceSettings
    namespace: str
    target_info: bool
    """Whether OpenTelemetry's `target_info` exists, which has each process's resource attributes."""
    jobs: Collection[str]
    """The jobs that scrape the namespace's pods."""

    def of(
        self, labels: set[str], candidates: Sequence[str], *, relayed: bool = False, own: bool = False
    ) -> list[Selector]:
        """The selectors for a metric that has these labels. `own` means that pods expose it about themselves."""
        existing = [label for label in candidates if label in labels]
        selectors = []
        for index, label in enumerate(existing):
            matchers = (f"{label}={quote(self.namespace)}", *_blank(existing[:index]))
            selector = Selector(matchers, NAMESPACE_LABELS.get(label))
            scraped = label in SCRAPE_NAMESPACE_LABELS
            if label == "service_namespace" or (relayed and scraped):
                selectors.append(selector._replace(join=self._not_theirs(), collected=scraped and "pod" in labels))
            elif own and scraped:
                selectors += self._scraped(selector, labels)
            else:
                selectors.append(selector)
        selectors += self._unnamed(labels, existing, relayed)
        return [selector._replace(matchers=(*selector.matchers, *self.cluster(labels))) for selector in selectors]

    def cluster(self, labels: set[str]) -> list[str]:
        name, label = self.settings.cluster.name, self.settings.cluster.label
        return [f"{label}={quote(name)}"] if name and label in labels else []

    def _scraped(self, selector: Selector, labels: set[str]) -> list[Selector]:
        """Tells a pod's own series from those that it exposes for others, which keep a job of their own."""
        selectors, direct = [], selector.matchers
        if "exported_job" in labels:
            selectors.append(Selector((*direct, 'exported_job!=""'), join=self._not_theirs()))
            direct += ('exported_job=""',)
        if self.jobs and self.target_info:
            jobs = quote("|".join(["", *map(escape, sorted(self.jobs))]))
            selectors.append(Selector((*direct, f"job!~{jobs}"), join=self._not_theirs()))
            direct += (f"job=~{jobs}",)
        return [selector._replace(matchers=direct), *selectors]

    def _unnamed(self, labels: set[str], existing: Sequence[str], relayed: bool) -> list[Selector]:
        """For series whose labels name no namespace, or only that of the collector that was scraped."""
        blank = _blank(label for label in existing if label != "namespace")
        elsewhere, nowhere = [f"namespace!={quote(self.namespace)}"], ['namespace=""']
        if "namespace" not in existing:
            elsewhere = nowhere = []
        selectors, ours, others = [], quote(f"{self.namespace}/.+"), list[str]()
        # OTLP writes service.namespace and service.name into one label.
        for job in (label for label in JOBS if label in labels):
            collector = elsewhere if relayed or job == "exported_job" else nowhere
            selectors.append(Selector((f"{job}=~{ours}", *others, *blank, *collector), join=self._not_theirs()))
            others.append(f"{job}!~{ours}")
        rest = (*blank, *others, *(elsewhere if relayed else nowhere))
        if self.target_info:
            unseen = (*blank, *elsewhere, *(others if relayed or not elsewhere else []))
            here = f" and {_info(f'k8s_namespace_name={quote(self.namespace)}')}"
            selectors.append(Selector(unseen, join=here + self._not_theirs()))
            selectors.append(Selector(unseen, join=f"{here} and {self._theirs()}", unplaced=True, ambiguous=True))
        unknown = f" unless {_info('k8s_namespace_name!=' + quote(''))}" if self.target_info else ""
        adopted = self.settings.prometheus.namespace in (self.namespace, "*")
        return [*selectors, Selector(rest, join=unknown, adopted=adopted, unplaced=not adopted)]

    def _not_theirs(self) -> str:
        return f" unless {self._theirs()}" if self.target_info else ""

    def _theirs(self) -> str:
        return _info(f'k8s_namespace_name!={quote(self.namespace)},k8s_namespace_name!=""')


def _info(matchers: str) -> str:
    return f"on ({TARGET}) last_over_time(target_info{{{matchers}}}[{RECENT}])"


def _blank(labels: Iterable[str]) -> list[str]:
    return [f'{label}=""' for label in labels]
