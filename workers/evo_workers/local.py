"""The evaluator that works on the caller's machine, one task at a time."""

from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING

from evo_workers.contract import Reply, Request, TrainerError, Workload
from evo_workers.runner import Done, Runner
from evo_workers.watchdog import Watchdog

if TYPE_CHECKING:
    from evo_workers.child import Child


class LocalEvaluator:
    """Answers requests in the order they came: in this process, or in a `child` that can be ended."""

    def __init__(self, cpus: int = 1, watchdog: Watchdog | None = None, child: "Child | None" = None) -> None:
        self._cpus, self._watchdog, self._child = cpus, watchdog or Watchdog(), child
        self._requests: deque[Request] = deque()
        self._runners: dict[Workload, Runner] = {}

    @property
    def workers(self) -> int:
        return 1

    def submit(self, request: Request) -> None:
        self._requests.append(request)

    def collect(self) -> list[Reply]:
        if not self._requests:
            return []
        request, done = self._requests.popleft(), list[Done]()

        def awaited() -> str:
            return str(request.tasks[min(len(done), len(request.tasks) - 1)])

        try:
            with self._watchdog.waiting_for(awaited), closing(self._run(request)) as running:
                for position, each in enumerate(running):
                    done.append(each)
                    self._watchdog.note_progress()
                    if request.on_result:
                        request.on_result(position, each.result, each.seconds)
        except TrainerError as error:
            return [Reply(request, (), error)]
        results, seconds, cpu_seconds = zip(*done, strict=True)
        return [Reply(request, list(results), None, sum(cpu_seconds), seconds)]

    def release(self, workload: Workload) -> None:
        self._runners.pop(workload, None)
        self._requests = deque(request for request in self._requests if request.workload is not workload)

    def _run(self, request: Request) -> Generator[Done, None, None]:
        if self._child:
            return self._child.run(request)
        if request.workload not in self._runners:
            self._runners[request.workload] = Runner(request.workload, self._cpus)
        return self._runners[request.workload].run(request.tasks, request.independent)
