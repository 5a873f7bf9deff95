"""Running searches on an evaluator.

A search is a generator that yields new requests, if it has any, and is sent the next answer to one of its
own. So one thread can interleave any number of searches, and of generations within a search: while one waits
for its slowest trial, the others keep the workers busy.
"""

from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from evo_workers import Evaluator, Reply, Request, Workload


class Answer(NamedTuple):
    """A reply, and how many workers there were. Their number may serve to estimate times, and no more."""

    reply: Reply
    workers: int


T = TypeVar("T")
Steps = Generator[Sequence[Request], Answer, T]


@dataclass(eq=False)
class Strand(Generic[T]):
    """Steps that were started in an `Overlap`."""

    steps: Steps[T]
    ending: Exception | None = None  # a StopIteration with what they returned, or what they raised


class Overlap:
    """Several strands of steps within one search. Waiting for one advances them all."""

    def __init__(self) -> None:
        self._waiting: dict[Request, Strand[Any]] = {}
        self._unsent: list[Request] = []
        self._cpu_seconds = 0.0

    def start(self, steps: Steps[T]) -> Strand[T]:
        """Return a new strand, whose first requests go out with the next wait."""
        strand = Strand(steps)
        self._advance(strand, None)
        return strand

    def wait(self, strand: Strand[T]) -> Steps[T]:
        """Return what a strand returns, or raise what it raises."""
        while strand.ending is None:
            unsent, self._unsent = self._unsent, []
            answer = yield unsent
            self._cpu_seconds += answer.reply.cpu_seconds
            if waiter := self._waiting.pop(answer.reply.request, None):
                self._advance(waiter, answer)
        if isinstance(strand.ending, StopIteration):
            return cast(T, strand.ending.value)
        raise strand.ending

    def take_cpu_seconds(self) -> float:
        """Return the workers' CPU time for the answers since the last call."""
        seconds, self._cpu_seconds = self._cpu_seconds, 0.0
        return seconds

    def _advance(self, strand: Strand[Any], answer: Answer | None) -> None:
        try:
            requests = strand.steps.send(cast(Answer, answer))
        except Exception as ending:  # an error counts only if the search gets as far as this strand
            strand.ending = ending
        else:
            self._waiting |= dict.fromkeys(requests, strand)
            self._unsent += requests


def drive(searches: Iterable[Steps[T]], pool: AbstractContextManager[Evaluator]) -> list[T]:
    """Return what the searches return, in the order in which they end."""
    pending, outcomes = iter(searches), []
    waiting: dict[Request, Steps[T]] = {}
    # They hold locks, which a kept traceback would otherwise keep too.
    unfinished: dict[Steps[T], set[Workload]] = {}
    stack = ExitStack()
    evaluator = cache(lambda: stack.enter_context(pool))

    def advance(search: Steps[T], answer: Answer | None) -> None:
        workloads = unfinished.setdefault(search, set())
        try:
            requests = search.send(cast(Answer, answer))
        except StopIteration as end:
            outcomes.append(end.value)
            for request in [request for request in waiting if waiting[request] is search]:
                del waiting[request]
            for workload in unfinished.pop(search):
                evaluator().release(workload)
        else:
            for request in requests:
                waiting[request] = search
                workloads.add(request.workload)
                evaluator().submit(request)

    def has_room() -> bool:
        """For a few more searches than workers, so that none idles while the driver breeds or writes."""
        return not unfinished or len(unfinished) <= evaluator().workers * 5 // 4

    def abandon() -> None:
        with ExitStack() as closing:  # all of them, even if one raises
            for search in unfinished:
                closing.callback(search.close)

    with stack:
        stack.callback(abandon)
        while True:
            while has_room() and (search := next(pending, None)):
                advance(search, None)
            if not waiting:
                return outcomes
            for reply in evaluator().collect():
                if search := waiting.pop(reply.request, None):
                    advance(search, Answer(reply, evaluator().workers))
