"""Events, by the object that they are about. They outlive it, but only by an hour."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from whywait._systems.kubernetes.api.core import Event
from whywait._systems.kubernetes.api.kinds import is_of_use
from whywait._systems.kubernetes.api.objects import Object, Owner

_CREATED = re.compile(r"Created pod: (\S+)")
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")


class Happening(NamedTuple):
    time: int
    reason: str
    message: str


class Binding(NamedTuple):
    """Of a Pod that its Job created."""

    pod: Owner
    time: int
    node: str


class Events:
    def __init__(self, events: Iterable[Event], until: int) -> None:
        """Those after `until` are left out, since no dump shows what became of their objects."""
        self._about: dict[tuple[str, Owner], dict[Happening, None]] = defaultdict(dict)
        for event in sorted(filter(is_of_use, events), key=lambda each: each.order):
            for time in event.times():
                if time is not None and time <= until:
                    self._about[event.namespace, event.about][
                        Happening(time, event.reason, event.message)
                    ] = None
        self._named = defaultdict(list)
        for namespace, about in self._about:
            self._named[namespace, about.kind, about.name].append(about)

    def about(self, subject: Object) -> list[Happening]:
        return self.of(subject.namespace, Owner(kind=subject.kind, name=subject.name, uid=subject.uid))

    def of(self, namespace: str, subject: Owner) -> list[Happening]:
        return sorted(self._about.get((namespace, subject), ()), key=lambda each: each.time)

    def bindings(self, namespace: str, job: Owner) -> list[Binding]:
        names = (found[1] for each in self.of(namespace, job) if (found := _CREATED.fullmatch(each.message)))
        return [
            Binding(pod, each.time, found[1])
            for name in dict.fromkeys(names)
            for pod in self._named.get((namespace, "Pod", name), ())
            for each in self.of(namespace, pod)
            if (found := _ASSIGNED.fullmatch(each.message))
        ]

    def workloads(self) -> dict[str, tuple[int, bool]]:
        """When each Workload was last heard of, and whether it may have run, by its uid."""
        return {
            about.uid: (
                max(each.time for each in happenings),
                any(each.reason not in ("Pending", "CreatedWorkload") for each in happenings),
            )
            for (_, about), happenings in self._about.items()
            if about.kind == "Workload"
        }
