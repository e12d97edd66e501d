"""Rests in two threads. With the argument "held", the main one keeps the GIL."""
import ctypes, sys, threading, time


def rows():
    yield from (
        rest(n)  # mark: generator
        for n in range(3)
    )


def rest(_):
    print("ready", flush=True)
    library = ctypes.PyDLL(None) if sys.argv[1] == "held" else ctypes.CDLL(None)
    secret = "a value that must not be shown"
    library.pause()  # mark: main


def größe():
    started.set()
    time.sleep(3600)  # mark: thread


started = threading.Event()
threading.Thread(target=größe, daemon=True).start()
started.wait()
time.sleep(0.1)
list(rows())  # mark: module
