"""Running searches on an evaluator.

A search is a generator that yields a request and is sent the results. So one thread can interleave any
number of them, and while one waits at the end of its generation, the others keep the workers busy.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from typing import TypeVar

from evo.config import ExecutionSettings
from evo_workers import Evaluator, PoolEvent, Request, open_evaluator

T = TypeVar("T")
Steps = Generator[Request, Sequence[object], T]


def evaluator_for(
    execution: ExecutionSettings, on_event: Callable[[PoolEvent], None]
) -> AbstractContextManager[Evaluator]:
    options = execution.model_dump(include={"workers", "address", "genome_timeout"})
    return open_evaluator(execution.backend, on_event=on_event, **options)


def drive(searches: Iterable[Steps[T]], pool: AbstractContextManager[Evaluator]) -> list[T]:
    """What the searches return, in the order in which they end. A trainer's error is raised in its search.

    The pool is opened at the first request, so a refusal or a finished run starts no cluster.
    """
    pending, outcomes = iter(searches), []
    waiting: dict[Request, Steps[T]] = {}
    unfinished: set[Steps[T]] = set()  # they hold locks, which a kept traceback would otherwise keep too
    stack = ExitStack()
    evaluator = cache(lambda: stack.enter_context(pool))

    def advance(search: Steps[T], last: Request | None, step: Callable[[], Request]) -> None:
        unfinished.add(search)
        try:
            request = step()
        except StopIteration as end:
            unfinished.remove(search)
            outcomes.append(end.value)
            if last is not None:
                evaluator().release(last.workload)
        else:
            waiting[request] = search
            evaluator().submit(request)

    def has_room() -> bool:
        """For a few more searches than workers, so that none idles while the driver breeds or writes."""
        return not waiting or len(waiting) <= evaluator().workers * 5 // 4

    def abandon() -> None:
        with ExitStack() as closing:  # all of them, even if one raises
            for search in unfinished:
                closing.callback(search.close)

    with stack:
        stack.callback(abandon)
        while True:
            while has_room() and (search := next(pending, None)):
                advance(search, None, search.__next__)
            if not waiting:
                return outcomes
            for reply in evaluator().collect():
                search = waiting.pop(reply.request)
                answer = (
                    partial(search.throw, reply.error) if reply.error else partial(search.send, reply.results)
                )
                advance(search, reply.request, answer)
