"""Rests 3,000 calls deep, beside 1,100 threads."""
import sys, threading, time

sys.setrecursionlimit(4000)
threading.stack_size(1 << 18)
never = threading.Event()


def descend(depth):
    if depth:
        return descend(depth - 1)
    print("ready", flush=True)
    time.sleep(3600)  # mark: inner


for _ in range(1100):
    threading.Thread(target=never.wait, daemon=True).start()
descend(3000)  # mark: outer
