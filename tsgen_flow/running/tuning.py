"""Settings for a process that is tsgen-flow's alone. Apply them before importing numpy or Arrow."""

import gc
import os
import sys


def under_bytewax_run() -> bool:
    main = getattr(sys.modules["__main__"], "__spec__", None)
    return bool(main and main.name == "bytewax.run")


def tune_process() -> None:
    # numpy's idle BLAS threads would spin for a while, and nothing here needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps about 15 MB for each writer's thread, and is no faster here.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports make many objects and no garbage, and a full collection makes paced rows late.
    gc.set_threshold(50_000)
