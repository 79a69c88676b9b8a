"""The learning process. Its initial request is the source of the base model."""

import queue

from app.preloading import preload_module
from app.workers.learning.messages import ErrorEvent, Request
from app.workers.threads import lower_process_priority
from model.errors import BoxwrightError
from model.worker_process import ParentConnection

# Lazy, so that the process exits with its parent even during the seconds that importing torch takes.
lazy from app.workers.learning.server import LearningServer


def main() -> None:
    lower_process_priority()
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    connection = ParentConnection(requests.put)
    preload_module("app.workers.learning.server")
    try:
        server = LearningServer(connection.request, connection.send_message)
    except BoxwrightError as error:
        connection.send_message(ErrorEvent(str(error)))
        return
    while True:
        # Requests take priority over training. Without work, the process blocks until the next request.
        if not requests.empty() or not server.run_next_task():
            server.handle_request(requests.get())


if __name__ == "__main__":
    main()
