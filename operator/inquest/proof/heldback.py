"""The data after the cut, read from the sources by the verifier itself and handed to nobody."""

from collections.abc import Collection

from inquest.analysis import thresholds as th
from inquest.analysis.episodes import COARSE
from inquest.analysis.measures import Measures
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.kube import Cluster
from inquest.proof.cut import Cut


class HeldBack:
    def __init__(self, source: Source, cut: Cut, cluster: Cluster, past: Measures, focus: Collection[str] | None):
        self.read_at = source.now()
        self.limit = cut.time + max(th.MAX_FRESH, 3 * cut.step)
        asked = Window(cut.time, max(min(self.read_at, self.limit), cut.time))
        evidence = source.read(asked, focus=focus).during(asked) if asked.seconds else Evidence()
        self.measures = Measures(evidence, cluster, past)

        end = max((covered.window.end for covered in evidence.coverage), default=cut.time)
        self.seconds = end - cut.time
        """How much there is."""
        self.whole = Window(cut.time, end)
        self.window = Window(cut.time, cut.ended) if cut.ended and cut.time < cut.ended < end else self.whole
        """The part in which the symptom lasts."""
        self._coarse = cut.step >= COARSE

    @property
    def tail(self) -> Window:
        return Window(self.whole.end - self.whole.seconds / 3, self.whole.end)

    @property
    def looks(self) -> list[Window]:
        """The window, then its first half, quarter and eighth: a fault may end soon after the cut."""
        start, seconds = self.window.start, self.window.seconds
        shortest = th.MIN_FRESH if self._coarse else 2 * th.MIN_FRESH
        parts = [Window(start, start + seconds / part) for part in (2, 4, 8) if seconds / part >= shortest]
        return [look for look in dict.fromkeys([self.window, self.whole, *parts]) if look.seconds >= th.MIN_FRESH]
