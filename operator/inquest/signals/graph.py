"""Who calls whom."""

from collections.abc import Callable, Iterable


class CallGraph:
    def __init__(self, edges: Iterable[tuple[str, str]]) -> None:
        self.edges = frozenset((caller, callee) for caller, callee in edges if caller and callee and caller != callee)
        self._callees: dict[str, list[str]] = {}
        self._callers: dict[str, list[str]] = {}
        for caller, callee in sorted(self.edges):
            self._callees.setdefault(caller, []).append(callee)
            self._callers.setdefault(callee, []).append(caller)

    def __contains__(self, service: object) -> bool:
        return service in self._callees or service in self._callers

    def callees(self, service: str) -> list[str]:
        return self._callees.get(service, [])

    def callers(self, service: str) -> list[str]:
        return self._callers.get(service, [])

    def below(self, service: str, through: Callable[[str], bool] = lambda _: True) -> dict[str, str]:
        """What the service depends on, nearest first, each with the caller by which it was reached."""
        return _walk(service, self.callees, through)

    def above(self, service: str) -> dict[str, str]:
        """What depends on the service, nearest first."""
        return _walk(service, self.callers, lambda _: True)

    def path(self, culprit: str, symptom: str, through: Callable[[str], bool]) -> list[str]:
        """The shortest way from the culprit up to the symptom, over services that pass `through` if there is one."""
        for reached in (self.below(symptom, through), self.below(symptom)):
            if culprit in reached:
                path = [culprit]
                while path[-1] != symptom:
                    path.append(reached[path[-1]])
                return path
        return []


def _walk(start: str, neighbours: Callable[[str], list[str]], through: Callable[[str], bool]) -> dict[str, str]:
    reached: dict[str, str] = {}
    queue = [start]
    for service in queue:
        for neighbour in neighbours(service):
            if neighbour != start and neighbour not in reached:
                reached[neighbour] = service
                if through(neighbour):
                    queue.append(neighbour)
    return reached
