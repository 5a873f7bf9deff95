"""A driver with this on its path rests after each generation, so that an endless run leaves the CPUs free."""

import logging
import time


def rest(record):
    time.sleep(1 if str(record.msg).startswith("Generation") else 0)
    return True


logging.getLogger("evo").addFilter(rest)
