"""The evaluator that works in the caller's own process."""

from collections import deque
from contextlib import closing

from evo_workers.contract import Reply, Request, TrainerError, Workload
from evo_workers.runner import Runner


class LocalEvaluator:
    """Answers requests in the order they came, each as one batch."""

    def __init__(self, cpus: int = 1) -> None:
        self._cpus = cpus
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
        request = self._requests.popleft()
        if request.workload not in self._runners:
            self._runners[request.workload] = Runner(request.workload, self._cpus)
        done = []
        try:
            with closing(self._runners[request.workload].run(request.tasks, request.independent)) as running:
                for index, each in enumerate(running):
                    done.append(each)
                    if request.on_result:
                        request.on_result(index, each.result, each.seconds)
        except TrainerError as error:
            return [Reply(request, (), error)]
        results, seconds, cpu_seconds = map(list, zip(*done, strict=True))
        return [Reply(request, results, None, sum(cpu_seconds), seconds)]

    def release(self, workload: Workload) -> None:
        self._runners.pop(workload, None)
        self._requests = deque(request for request in self._requests if request.workload is not workload)
