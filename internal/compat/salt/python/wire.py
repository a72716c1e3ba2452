"""Calls between Python and trueup."""
import collections.abc
import json
import os
import threading
import traceback

PAIRS = "\0pairs"


class Failure(Exception):
    """A call to trueup has failed."""


class Wire:
    """One side of the pipes. It answers trueup's calls while it waits for an answer of its own."""

    def open(self, calls, answers, operations):
        for pipe in calls, answers:
            os.set_inheritable(pipe.fileno(), False)
        self.calls, self.answers, self.operations = calls, answers, operations
        self.lock = threading.RLock()

    def call(self, operation, **args):
        with self.lock:  # the tree's code may have threads
            self.send({"call": operation, "args": args})
            return self.wait()

    def wait(self):
        for line in self.calls:
            message = json.loads(line, object_hook=from_pairs)
            if "raise" in message:
                raise Failure(message["raise"])
            if "return" in message:
                return message["return"]
            self.answer(message)
        os._exit(0)

    def answer(self, message):
        try:
            self.send({"return": self.operations[message["call"]](**message["args"])})
        except (Exception, SystemExit) as error:
            self.send({"raise": describe(error)})

    def send(self, message):
        self.answers.write(json.dumps(plain(message), allow_nan=False) + "\n")
        self.answers.flush()


def from_pairs(item):
    if PAIRS in item:
        return {tuple(key) if isinstance(key, list) else key: value for key, value in item[PAIRS]}
    return item


def plain(value):
    """Returns a value as JSON has it. An object of any other class becomes its text."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, collections.abc.Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: plain(item) for key, item in value.items()}
        return {PAIRS: [[plain(key), plain(item)] for key, item in value.items()]}
    if isinstance(value, (list, tuple, collections.abc.Set, collections.abc.ValuesView, collections.abc.Iterator, range)):
        return [plain(item) for item in value]
    return str(value)


# The files of the tree, by their paths, with their names in it.
tree_files = {}


def describe(error):
    """Words an exception, with the last line of the tree that it has passed."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in tree_files]
    text = "%s: %s" % (type(error).__name__, error)
    if frames:
        return "%s:%d: %s" % (tree_files[frames[-1].filename], frames[-1].lineno, text)
    return text


wire = Wire()
