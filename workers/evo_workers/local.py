"""The evaluator that works in the caller's own process."""

from collections import deque

from evo_workers.contract import Reply, Request, TrainerError, Workload
from evo_workers.trainer import Trainer


class LocalEvaluator:
    """Answers requests in the order they came, each as one batch."""

    def __init__(self, cpus: int = 1) -> None:
        self._cpus = cpus
        self._requests: deque[Request] = deque()
        self._trainers: dict[Workload, Trainer] = {}

    @property
    def workers(self) -> int:
        return 1

    def submit(self, request: Request) -> None:
        self._requests.append(request)

    def collect(self) -> list[Reply]:
        if not self._requests:
            return []
        request = self._requests.popleft()
        if request.workload not in self._trainers:
            self._trainers[request.workload] = Trainer(request.workload, self._cpus)
        try:
            results, cpu_seconds = self._trainers[request.workload].run(request.operation, request.items)
        except TrainerError as error:
            return [Reply(request, (), error)]
        return [Reply(request, results, cpu_seconds=cpu_seconds)]

    def release(self, workload: Workload) -> None:
        self._trainers.pop(workload, None)
        self._requests = deque(request for request in self._requests if request.workload is not workload)
