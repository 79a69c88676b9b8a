"""A worker pool whose queue is replaced, not extended, by each new set of requests."""

import threading
from collections.abc import Callable, Hashable, Iterable

from app.workers import threads
from app.workers.dispatcher import MainThreadDispatcher


class LatestRequestWorker[Request: Hashable, Result]:
    """Runs `handler` on background threads for the most recent list of requests, in order.

    `on_result` receives each request, with its result or exception, on the GUI thread.
    """

    def __init__(
        self,
        name: str,
        handler: Callable[[Request], Result],
        on_result: Callable[[Request, Result | Exception], None],
        thread_count: int = 1,
        niceness: int = threads.DEFAULT_NICENESS,
    ) -> None:
        self._handler = handler
        self._on_result = on_result
        self._dispatcher = MainThreadDispatcher()
        self._condition = threading.Condition()
        self._queue: list[Request] = []
        self._in_flight: set[Request] = set()
        self._is_closed = False
        for _ in range(thread_count):
            threads.start_thread(name, self._process_requests, niceness)

    def replace_requests(self, requests: Iterable[Request]) -> None:
        """Replace the queue with `requests`, skipping duplicates and those already in flight."""
        with self._condition:
            self._queue = [request for request in dict.fromkeys(requests) if request not in self._in_flight]
            self._condition.notify(len(self._queue))

    def close(self) -> None:
        """Stop the threads without joining them, and drop undelivered results."""
        self._dispatcher.close()
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    def _process_requests(self) -> None:
        # One call per request, so that an idle thread holds no reference to its last image.
        while self._process_next_request():
            pass

    def _process_next_request(self) -> bool:
        """Wait for a request and handle it. Return False once the worker is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._is_closed)
            if self._is_closed:
                return False
            request = self._queue.pop(0)
            self._in_flight.add(request)
        result = threads.call_catching(lambda: self._handler(request))
        self._dispatcher.dispatch(lambda: self._deliver_result(request, result))
        return True

    def _deliver_result(self, request: Request, result: Result | Exception) -> None:
        with self._condition:
            self._in_flight.discard(request)
        self._on_result(request, result)
