"""Loads a tree's _modules, _states, _grains and _utils as Salt does, and calls them for trueup."""
import ast
import collections.abc
import functools
import importlib
import inspect
import logging
import os
import sys
import types

import trueup_imports as imports
import trueup_names as names
from trueup_wire import Failure, describe, tree_files, wire

grains, pillar, opts, context, low = {}, {}, {}, {}, {}


class Functions(collections.abc.Mapping):
    """__salt__, __states__ or __utils__: the tree's own functions, and then trueup's."""

    def __init__(self, kind):
        self.kind = kind
        self.files = []

    def own(self, name):
        for file in self.files:
            if name.split(".")[0] == file.name:
                file.load()
                if name in file.functions:
                    return file.functions[name]
        return None

    def __getitem__(self, name):
        found = self.own(name)
        if found:
            return found
        if self.kind == "utils" and "." in name and names.exists("salt.utils." + name):
            return functools.reduce(getattr, name.split("."), sys.modules["salt.utils"])
        if not wire.call("has", kind=self.kind, name=name):
            raise KeyError("%s is not supported" % name)
        return functools.partial(call_trueup, self.kind, name)

    def __getattr__(self, module):
        if module.startswith("_"):
            raise AttributeError(module)
        return Module(self, module)

    def __iter__(self):
        return iter(wire.call("list", kind=self.kind))

    def __len__(self):
        return len(wire.call("list", kind=self.kind))


class Module:
    """What salt.pillar stands for in salt.pillar.get."""

    def __init__(self, functions, name):
        self._functions, self._name = functions, name

    def __getattr__(self, function):
        return self._functions[self._name + "." + function]


def call_trueup(*args, **kwargs):
    kind, name = args[:2]
    try:
        return wire.call("state" if kind == "states" else "function", name=name, args=args[2:], kwargs=kwargs, test=bool(opts.get("test")))
    except Failure as failure:
        raise names.EXCEPTIONS["CommandExecutionError"](str(failure)) from None


KINDS = {kind: Functions(kind) for kind in ("utils", "modules", "states", "grains")}


def dunders():
    return {
        "__salt__": KINDS["modules"], "__states__": KINDS["states"], "__utils__": KINDS["utils"], "__grains__": grains,
        "__pillar__": pillar, "__opts__": opts, "__context__": context, "__low__": low, "__env__": opts.get("saltenv") or "base",
    }


class File:
    """One of the tree's modules. One that cannot be loaded is tried again, since a state may install what it needs."""

    def __init__(self, path, shown):
        self.path, self.shown = path, shown
        self.package = os.path.dirname(path) if os.path.basename(path) == "__init__.py" else None
        self.name = os.path.basename(self.package or path[:-3])
        self.functions, self.problem = {}, None
        self.is_loading = self.declines = False
        self.syntax = ast.parse("")
        tree_files[path] = shown
        try:
            with open(path, "rb") as file:
                self.syntax = ast.parse(file.read(), path)
        except (SyntaxError, ValueError) as error:
            self.problem = "%s:%s: %s" % (shown, getattr(error, "lineno", 1), getattr(error, "msg", error))
        self.is_broken = self.problem is not None
        self.unsupported = imports.unsupported(self.syntax)
        for node in self.syntax.body:
            if isinstance(node, ast.Assign) and imports.dotted(node.targets[0]) == "__virtualname__":
                self.name = getattr(node.value, "value", None) or getattr(node.value, "s", self.name)

    def load(self):
        if self.functions or self.is_loading or self.is_broken or self.unsupported:
            return
        self.is_loading = True
        importlib.invalidate_caches()
        try:
            self.problem = self.run()
        except (Exception, SystemExit) as error:
            self.problem = describe(error)
        finally:
            self.is_loading = False

    def run(self):
        """Returns why the module is not available, or None."""
        module = types.ModuleType("trueup_tree_" + self.shown.replace("/", "_").replace(".", "_"))
        sys.modules[module.__name__] = module
        vars(module).update(dunders(), __file__=self.path)
        if self.package:
            vars(module).update(__path__=[self.package], __package__=module.__name__)
        exec(compile(self.syntax, self.path, "exec"), vars(module))
        vars(module).update(dunders())
        if inspect.isfunction(vars(module).get("__init__")):
            vars(module)["__init__"](opts)
        verdict = vars(module).get("__virtual__", lambda: True)()
        verdict, reason = (verdict + (None,))[:2] if isinstance(verdict, tuple) else (verdict, None)
        self.declines = not verdict
        if self.declines:
            return "%s: %s" % (self.shown, reason or "its __virtual__ has refused")
        if isinstance(verdict, str):
            self.name = verdict
        aliases = vars(module).get("__func_alias__", {})
        for key, value in sorted(vars(module).items()):
            if not key.startswith("_") and (inspect.isfunction(value) or isinstance(value, functools.partial)):
                if getattr(value, "__module__", None) != "trueup_names":
                    self.functions[self.name + "." + aliases.get(key, key)] = value
        return None

    def function_names(self):
        written = [node.name for node in self.syntax.body if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")]
        return list(self.functions) or [self.name + "." + name.rstrip("_") for name in written]

    def refusals(self, seen):
        """Returns the names of Salt's that it needs in vain, also through the tree's other modules."""
        seen.add(self)
        found = [{"file": self.shown, "line": line, "name": name} for name, line in self.unsupported]
        mentioned = imports.mentions(self.syntax)
        for kind in "utils", "modules", "states":
            for other in KINDS[kind].files:
                if other.name in mentioned and other not in seen:
                    found += other.refusals(seen)
        return found


def find(roots, kind):
    """Returns the modules of one kind. Of two with one name, that of the earlier root counts."""
    found = {}
    for root in roots:
        directory = os.path.join(root, "_" + kind)
        if kind == "utils" and os.path.isdir(directory):
            sys.path.append(directory)
        for entry in sorted(os.listdir(directory)) if os.path.isdir(directory) else []:
            name = entry if entry.endswith(".py") else os.path.join(entry, "__init__.py")
            if name not in found and entry[0] not in "._#" and os.path.isfile(os.path.join(directory, name)):
                found[name] = File(os.path.join(directory, name), "_%s/%s" % (kind, name))
    return list(found.values())


def load_grains():
    """Returns the tree's grains, with what has gone wrong on the way."""
    own, problems, refusals = {}, [], []
    for file in KINDS["grains"].files:
        refusals += file.refusals(set())
        file.load()
        if file.problem and not file.declines:
            problems.append(file.problem)
        for function in file.functions.values():
            try:
                parameters = inspect.signature(function).parameters
                given = function(**{name: value for name, value in (("grains", {**grains, **own}), ("proxy", None)) if name in parameters})
                if isinstance(given, dict):
                    own.update(given)
            except Exception as error:
                if function.__module__.startswith("trueup_tree_"):
                    problems.append(describe(error))
    return {"grains": own, "problems": problems, "refusals": refusals}


def scan(roots):
    for kind, functions in KINDS.items():
        functions.files = find(roots, kind)


def describe_modules(kind):
    for file in KINDS[kind].files:
        file.load()
    return [
        {"functions": file.function_names(), "is_loaded": bool(file.functions), "refusals": file.refusals(set()), "problem": file.is_broken and file.problem}
        for file in KINDS[kind].files
    ]


def share(new_grains, new_pillar, new_opts):
    for mine, new in (grains, new_grains), (pillar, new_pillar), (opts, new_opts):
        mine.clear()
        mine.update(new)


def own_function(kind, name):
    function = KINDS[kind].own(name)
    if function is None:
        problems = [file.problem for file in KINDS[kind].files if file.name == name.split(".")[0] and file.problem]
        raise ImportError("%s is not available: %s" % (name, "; ".join(problems) or "its module has no such function"))
    return function


def call_function(name, args, kwargs):
    return own_function("modules", name)(*args, **kwargs)


def call_state(name, arguments, keywords, test):
    """Calls a state's function. As in Salt, it is given an argument that every state has only if it names that."""
    function = own_function("states", name)
    parameters = inspect.signature(function).parameters
    former = dict(low), opts.get("test")
    low.clear()
    low.update({**keywords, **arguments})
    if name.endswith(".mod_watch") and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        arguments = {}
    arguments.update((key, value) for key, value in low.items() if key in parameters)
    opts["test"] = test
    try:
        return function(**arguments)
    finally:
        low.clear()
        low.update(former[0])
        opts["test"] = former[1]


def render(shown, text, variables):
    """Runs a file that starts with #!py, or a template of that kind."""
    tree_files[shown] = shown
    syntax = ast.parse(text, shown)
    file = File(os.devnull, shown)
    file.syntax, file.unsupported = syntax, imports.unsupported(syntax)
    refusals = file.refusals(set())
    if refusals:
        return {"refusals": refusals}
    scope = {"__name__": "sls", "salt": KINDS["modules"], "grains": grains, "pillar": pillar, "opts": opts, **variables, **dunders()}
    scope.update(__sls__=variables.get("sls"), saltenv=scope["__env__"])
    exec(compile(syntax, shown, "exec"), scope)
    if "run" not in scope:
        raise NameError("%s has no function run" % shown)
    return {"refusals": [], "value": scope["run"]()}


class Log(logging.Handler):
    def emit(self, record):
        wire.call("warn", text=record.getMessage())


def serve(calls, answers):
    names.install()
    for level in "trace", "garbage", "profile":
        setattr(logging.Logger, level, names.never)
    logging.getLogger().addHandler(Log(logging.WARNING))
    wire.open(calls, answers, {
        "scan": scan, "share": share, "grains": load_grains, "describe": describe_modules,
        "function": call_function, "state": call_state, "render": render,
    })
    wire.wait()
