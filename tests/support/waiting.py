import time


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
