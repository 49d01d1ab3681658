"""What was asked, as the checks need it.

Much that Kubernetes shows is a fault only if somebody asks about it: a suspended CronJob, a budget that allows no
eviction, an autoscaler at its limit. The alert's name and the symptom's words say whether somebody does.
"""

import re
from dataclasses import dataclass

from inquest.resource.spec import Spec


@dataclass(frozen=True)
class Question:
    spec: Spec
    subject: str | None
    """The service or node that it is about."""

    def names(self, kind: str, name: str | None = None) -> bool:
        """Whether it is about an object of this kind, or about this very object."""
        asked = self.spec.subject
        return asked is not None and asked.kind == kind and name in (None, asked.name)

    def mentions(self, words: str) -> bool:
        """Whether the alert's name or the symptom matches the pattern, in any case."""
        return bool(re.search(words, f"{self.spec.alert or ''} {self.spec.symptom or ''}", re.I))

    def about(self, service: str, words: str = "") -> bool:
        """Whether it is about the service, in such words. Words that name no subject are about any service."""
        return (service == self.subject or (bool(words) and self.subject is None)) and self.mentions(words)
