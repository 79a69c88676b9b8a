"""The training process: receives a snapshot and options, and sends events, then a result or a failure.

Any later message from the parent is a request to stop.
"""

import os
import threading

from app.preloading import preload_module
from app.workers.threads import lower_process_priority
from app.workers.training.messages import TrainingFailure
from model.errors import OperationCancelledError
from model.worker_process import ParentConnection

# Lazy, so that the process exits with its parent even during the seconds that importing torch takes.
lazy from model.training.train import train


def main() -> None:
    lower_process_priority()
    stop_requested = threading.Event()
    connection = ParentConnection(on_message=lambda _: stop_requested.set())
    snapshot, options = connection.request
    try:
        preload_module("model.training.train")
        connection.send_message(train(snapshot, options, connection.send_message, stop_requested.is_set))
    except OperationCancelledError:
        pass
    except Exception as error:
        connection.send_message(TrainingFailure.from_exception(error, options.output_path))
    os._exit(0)


if __name__ == "__main__":
    main()
