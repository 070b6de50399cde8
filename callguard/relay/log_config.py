"""The relay's logs as JSON, one object a line."""

import atexit
import logging
import queue
import sys
import time
from logging.handlers import QueueHandler, QueueListener

from pythonjsonlogger.json import JsonFormatter

FORMAT_VERSION = 1
MAX_QUEUED_RECORDS = 10_000


def configure_json_logging() -> None:
    """Log to standard output, which no native library uses, from a thread, so that a slow reader blocks no call."""
    formatter = JsonFormatter(
        ["asctime", "levelname", "name", "message"],
        rename_fields={"asctime": "timestamp", "levelname": "level", "name": "logger"},
        static_fields={"format_version": FORMAT_VERSION},
    )
    formatter.converter = time.gmtime
    formatter.default_time_format, formatter.default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    records: queue.Queue[logging.LogRecord] = queue.Queue(MAX_QUEUED_RECORDS)
    listener = QueueListener(records, logging.StreamHandler(sys.stdout))
    listener.start()
    atexit.register(listener.stop)
    logging.raiseExceptions = False  # A record is dropped if the queue or the disk is full.
    handler = QueueHandler(records)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("callguard").setLevel(logging.INFO)
