"""Finds, without running a file, which of Salt's names it uses that trueup does not have."""
import ast

import trueup_names as names


def is_salts(name):
    return name.split(".")[0] == "salt"


def imported(node):
    """Returns the dotted names of Salt's that a statement imports, each with the name that it binds."""
    if isinstance(node, ast.Import):
        return [(alias.name, alias.asname) for alias in node.names if is_salts(alias.name)]
    if isinstance(node, ast.ImportFrom) and node.level == 0 and is_salts(node.module):
        return [(node.module + ("" if alias.name == "*" else "." + alias.name), alias.asname or alias.name) for alias in node.names]
    return []


def all_imported(statements):
    return [name for statement in statements for node in ast.walk(statement) for name, _ in imported(node)]


def dotted(node):
    if isinstance(node, ast.Attribute):
        return dotted(node.value) + "." + node.attr
    return node.id if isinstance(node, ast.Name) else "?"


class Finder(ast.NodeVisitor):
    def __init__(self):
        self.bound = {}
        self.missing = {}

    def check(self, name, node):
        if not names.exists(name) and not any((name + ".").startswith(known + ".") for known in self.missing):
            self.missing[name] = node.lineno

    def visit_Import(self, node):
        for name, bound in imported(node):
            self.check(name, node)
            self.bound[bound or "salt"] = name if bound else "salt"

    visit_ImportFrom = visit_Import

    def visit_Try(self, node):
        """A file that tries several places for a name needs only one of them."""
        ways = [node.body] + [handler.body for handler in node.handlers]
        usable = [way for way in ways if all_imported(way) and all(map(names.exists, all_imported(way)))]
        if not usable or not all_imported(node.body):
            self.generic_visit(node)
            return
        for statement in usable[0] + node.orelse + node.finalbody:
            self.visit(statement)

    def visit_Attribute(self, node):
        first, _, rest = dotted(node).partition(".")
        if first in self.bound:
            self.check(self.bound[first] + "." + rest, node)
        else:
            self.generic_visit(node)


def unsupported(syntax):
    """Returns each such name with its line."""
    finder = Finder()
    finder.visit(syntax)
    return list(finder.missing.items())


def mentions(syntax):
    """Returns the first parts of the file's texts and imports, among which are the modules that it calls."""
    found = set()
    for node in ast.walk(syntax):
        if isinstance(node, ast.Import):
            found.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found.add((node.module or "").split(".")[0])
        elif type(node).__name__ in ("Constant", "Str") and isinstance(ast.literal_eval(node), str) and "." in ast.literal_eval(node):
            found.add(ast.literal_eval(node).split(".")[0])
    return found
