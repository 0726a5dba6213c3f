"""Run a program, and print its wall seconds, peak megabytes and CPU seconds.

python benchmarks/meter.py PROGRAM [ARGUMENT…]

A child's peak memory starts from its parent's, so a process this small must be the parent.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)
    sys.exit(status)
