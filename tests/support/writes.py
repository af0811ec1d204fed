"""Steps in before each write that Python makes to the disk."""

import os
import sys
from contextlib import contextmanager
from unittest import mock

_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.chmod", "os.fsync"}
_watchers = []


def _hook(event, arguments):
    writes = event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and _watchers:
        watcher = _watchers.pop()  # its own writes do not count
        try:
            watcher(event, arguments[0])
        finally:
            _watchers.append(watcher)


sys.addaudithook(_hook)


@contextmanager
def before_each_write(folder, action):
    """Call `action(event)` before anything in `folder` is created, flushed, moved or removed."""

    def watcher(event, path):
        if event == "os.fsync" or (not isinstance(path, int) and str(folder) in os.fsdecode(path)):
            action(event)

    _watchers.append(watcher)
    try:
        with mock.patch("os.fsync", lambda descriptor: _hook("os.fsync", [descriptor])):
            yield
    finally:
        _watchers.pop()
