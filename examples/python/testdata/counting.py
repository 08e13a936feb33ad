"""Runs worker.py with a model that counts its runs and the sessions' threads. The names of its inputs tell it what to do."""

import itertools
import sys
import threading

import numpy as np

sys.path.insert(0, ".")
import worker

runs = itertools.count(1)


def model(inputs):
    run = next(runs)
    if "wait" in inputs:
        print("waiting", flush=True)
        sys.stdin.readline()
    if "fail" in inputs:
        raise RuntimeError("a secret")
    if "huge" in inputs:
        return {"huge": np.zeros(64 << 20, np.uint8)}
    if "transpose" in inputs:
        return {"transpose": inputs["transpose"].T}
    sessions = sum(thread.name.endswith("(run)") for thread in threading.enumerate())
    return {"run": np.array(run, np.int64), "sessions": np.array(sessions, np.int64)}


worker.serve("tcp://127.0.0.1:0", model)
