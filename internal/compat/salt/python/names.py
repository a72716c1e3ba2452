"""trueup's own versions of the few names that trees import from Salt."""
import collections
import collections.abc
import contextlib
import copy
import fcntl
import functools
import hashlib
import importlib.util
import io
import ipaddress
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import types
import urllib.parse

from trueup_wire import wire


class SaltException(Exception):
    def __init__(self, message="", info=None):
        super().__init__(message)
        self.message = self.strerror = str(message)
        self.info = info


def never(*_args, **_kwargs):
    return False


def which(name):
    return shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")


def which_bin(names):
    return next(filter(None, map(which, names)), None)


def fopen(path, mode="r", *args, **kwargs):
    if "b" not in mode:
        kwargs.setdefault("encoding", "utf-8")
        kwargs.setdefault("newline", "")
    return open(path, mode, *args, **kwargs)


@contextlib.contextmanager
def flopen(path, mode="r", *args, **kwargs):
    with fopen(path, mode, *args, **kwargs) as file:
        fcntl.flock(file, fcntl.LOCK_EX if set(mode) & set("wa+") else fcntl.LOCK_SH)
        yield file


def mkstemp(*args, close_fd=True, **kwargs):
    descriptor, path = tempfile.mkstemp(*args, **kwargs)
    if not close_fd:
        return descriptor, path
    os.close(descriptor)
    return path


@contextlib.contextmanager
def set_umask(mask):
    former = None if mask is None else os.umask(mask)
    try:
        yield
    finally:
        if former is not None:
            os.umask(former)


def safe_rm(path):
    with contextlib.suppress(OSError):
        os.remove(path)


def rm_rf(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.remove(path)


def to_str(text, encoding=None, errors="strict"):
    if isinstance(text, (bytes, bytearray)):
        return text.decode(encoding or "utf-8", errors)
    if not isinstance(text, str):
        raise TypeError("expected str or bytes, not %s" % type(text).__name__)
    return text


def to_bytes(text, encoding=None, errors="strict"):
    return bytes(text) if isinstance(text, (bytes, bytearray)) else text.encode(encoding or "utf-8", errors)


def decode(data, **_options):
    if isinstance(data, collections.abc.Mapping):
        return {decode(key): decode(value) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return type(data)(map(decode, data))
    return to_str(data) if isinstance(data, bytes) else data


def update(dest, upd, recursive_update=True, merge_lists=False):
    for key, new in upd.items():
        old = dest.get(key)
        if recursive_update and isinstance(old, collections.abc.Mapping) and isinstance(new, collections.abc.Mapping):
            new = update(old, new, merge_lists=merge_lists)
        elif merge_lists and isinstance(old, list) and isinstance(new, list):
            new = copy.deepcopy(old) + [item for item in new if item not in old]
        dest[key] = new
    return dest


def traverse(data, key, default=None, delimiter=":"):
    found = wire.call("traverse", data=data, key=key, delimiter=delimiter)
    return found[0] if found else default


def compare_dicts(old=None, new=None):
    old, new = old or {}, new or {}
    keys = [key for key in {**new, **old} if key not in old or key not in new or old[key] != new[key]]
    return {key: {"old": old.get(key, ""), "new": new.get(key, "")} for key in keys}


def is_true(value=None):
    if isinstance(value, str):
        try:
            return float(value) > 0
        except ValueError:
            return value.lower() == "true"
    return value > 0 if isinstance(value, (int, float)) else bool(value)


def load_yaml(stream, *_args, **_options):
    return wire.call("load_yaml", text=stream.read() if hasattr(stream, "read") else stream)


def dump_yaml(data, stream=None, **options):
    text = call_function("slsutil.serialize", "yaml", data, **{"allow_unicode": True, **options}) + "\n"
    if stream is None:
        return text
    stream.write(text)
    return None


@functools.total_ordering
class LooseVersion:
    def __init__(self, text):
        self.vstring = str(text)
        self.version = [int(part) if part.isdigit() else part for part in re.findall(r"\d+|[^\d.]+", self.vstring)]

    def key(self):
        return [(isinstance(part, str), part) for part in self.version]

    def __eq__(self, other):
        return self.key() == LooseVersion(other).key()

    def __lt__(self, other):
        return self.key() < LooseVersion(other).key()

    def __str__(self):
        return self.vstring


def version_cmp(first, second, **_options):
    return (LooseVersion(first) > second) - (LooseVersion(first) < second)


def compare_versions(ver1="", oper="==", ver2="", **_options):
    return version_cmp(ver1, ver2) in {"<": [-1], "<=": [-1, 0], "==": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1]}[oper]


def memoize(function):
    results = {}

    @functools.wraps(function)
    def remembering(*args, **kwargs):
        key = repr((args, sorted(kwargs.items())))
        if key not in results:
            results[key] = function(*args, **kwargs)
        return results[key]

    return remembering


def needs_program(*names):
    def decorate(function):
        @functools.wraps(function)
        def checking(*args, **kwargs):
            if not which_bin(names):
                raise EXCEPTIONS["CommandNotFoundError"]("%s is not installed" % " or ".join(names))
            return function(*args, **kwargs)

        return checking

    return decorate


def file_hash(path, form="sha256", **_options):
    with open(path, "rb") as file:
        return hashlib.new(form, file.read()).hexdigest()


def mac2eui64(mac, prefix=None):
    digits = re.sub(r"[.:-]", "", mac)
    number = int(digits[:6] + "fffe" + digits[6:], 16) | 1 << 57
    if prefix is None:
        return ":".join(re.findall("....", "%016x" % number))
    try:
        network = ipaddress.ip_network(prefix, strict=False)
        return "%s/%d" % (network[number], network.prefixlen)
    except (ValueError, IndexError):
        return None


def functions(*names):
    """Returns a module of Salt's that only has the execution functions of those names."""
    return {name.split(".")[1]: functools.partial(call_function, name) for name in names}


def call_function(*args, **kwargs):
    return wire.call("function", name=args[0], args=args[1:], kwargs=kwargs)


EXCEPTIONS = {name: type(name, (SaltException,), {}) for name in """
    ArgumentValueError CommandExecutionError CommandNotFoundError MinionError SaltClientError SaltConfigurationError
    SaltCloudConfigError SaltInvocationError SaltRenderError SaltRunnerError TimeoutError""".split()}
EXCEPTIONS["SaltInvocationError"] = type("SaltInvocationError", (SaltException, TypeError), {})

PLATFORM = dict.fromkeys(["is_" + name for name in "aix darwin freebsd junos netbsd openbsd proxy smartos sunos windows".split()], never)
PLATFORM["is_linux"] = lambda: True

COMMANDS = functions("cmd.run", "cmd.run_all", "cmd.run_stdout", "cmd.retcode", "cmd.shell", "cmd.which", "cmd.has_exec")
YAML = {"safe_load": load_yaml, "load": load_yaml, "safe_dump": dump_yaml, "dump": dump_yaml, "YAMLError": SaltException}

MODULES = {
    "salt": {},
    "salt.exceptions": {"SaltException": SaltException, **EXCEPTIONS},
    "salt._compat": {"ipaddress": ipaddress},
    "salt.serializers": {},
    "salt.serializers.json": {"serialize": json.dumps, "deserialize": json.loads},
    "salt.serializers.yaml": {"serialize": functools.partial(call_function, "slsutil.serialize", "yaml"), "deserialize": load_yaml},
    "salt.defaults": {"DEFAULT_TARGET_DELIM": ":"},
    "salt.modules": {},
    "salt.modules.cmdmod": {**COMMANDS, "_run_quiet": COMMANDS["run_stdout"], "_run_all_quiet": COMMANDS["run_all"], "_retcode_quiet": COMMANDS["retcode"]},
    "salt.utils": {"which": which, "which_bin": which_bin, "fopen": fopen, "is_true": is_true, "traverse_dict_and_list": traverse, **PLATFORM},
    "salt.utils.args": {"clean_kwargs": lambda **kwargs: {key: value for key, value in kwargs.items() if not key.startswith("__")}, "shlex_split": shlex.split},
    "salt.utils.data": {"traverse_dict_and_list": traverse, "traverse_dict": traverse, "decode": decode, "compare_dicts": compare_dicts, "is_true": is_true},
    "salt.utils.decorators": {"memoize": memoize, "which": needs_program},
    "salt.utils.decorators.path": {"which": needs_program, "which_bin": lambda names: needs_program(*names)},
    "salt.utils.dictupdate": {"update": update, "merge": functools.partial(call_function, "slsutil.merge")},
    "salt.utils.files": {"fopen": fopen, "flopen": flopen, "mkstemp": mkstemp, "set_umask": set_umask, "safe_rm": safe_rm, "rm_rf": rm_rf},
    "salt.utils.hashutils": {
        "get_hash": file_hash,
        **functions(*["hashutil." + name for name in "md5_digest sha256_digest sha512_digest base64_b64encode base64_b64decode".split()]),
    },
    "salt.utils.json": {"loads": json.loads, "load": json.load, "dumps": json.dumps, "dump": json.dump},
    "salt.utils.network": {"mac2eui64": mac2eui64},
    "salt.utils.odict": {"OrderedDict": collections.OrderedDict},
    "salt.utils.path": {"which": which, "which_bin": which_bin, "join": lambda *parts: os.path.normpath("/".join(parts)), "os_walk": os.walk},
    "salt.utils.platform": PLATFORM,
    "salt.utils.stringutils": {"to_str": to_str, "to_unicode": to_str, "to_bytes": to_bytes},
    "salt.utils.versions": {"LooseVersion": LooseVersion, "version_cmp": version_cmp, "compare": compare_versions},
    "salt.utils.yaml": YAML,
    "salt.ext": {},
    "salt.ext.six": {
        "PY2": False, "PY3": True, "string_types": (str,), "integer_types": (int,), "text_type": str, "binary_type": bytes, "StringIO": io.StringIO,
        "iteritems": lambda d: iter(d.items()), "iterkeys": iter, "itervalues": lambda d: iter(d.values()),
    },
    "salt.ext.six.moves": {"range": range, "zip": zip, "map": map, "filter": filter, "shlex_quote": shlex.quote, "StringIO": io.StringIO},
    "salt.ext.six.moves.urllib": {},
    "salt.ext.six.moves.urllib.parse": vars(urllib.parse),
}


def install():
    """Makes those modules the only ones of Salt's that can be imported, even if Salt is installed."""
    modules = dict(MODULES)
    if importlib.util.find_spec("yaml") is None:  # a tree may count on PyYAML, since Salt brings it
        modules["yaml"] = YAML
    for name, members in modules.items():
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update((key, value) for key, value in members.items() if not key.startswith("__"))
        module.__path__ = []
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, module)


def exists(name):
    """Reports whether a dotted name is one of those modules, or lies within a member of one."""
    parts = name.split(".")
    length = max(n for n in range(1, len(parts) + 1) if ".".join(parts[:n]) in MODULES)
    return length == len(parts) or parts[length] in MODULES[".".join(parts[:length])]
