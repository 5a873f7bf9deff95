"""Every Python that the tests start runs this first."""

import atexit
import gc
import os

# The tests start hundreds, and each would spend a fifth of its short life on looking for garbage.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

if "EVO_TEST_UNHURRIED" in os.environ:  # so that an endless run leaves the CPUs free
    import logging
    import time

    def rest_after_a_generation(record):
        time.sleep(1 if str(record.msg).startswith("Generation") else 0)
        return True

    logging.getLogger("evo").addFilter(rest_after_a_generation)
