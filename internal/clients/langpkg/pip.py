# Inspects or changes the packages of the Python that runs it. `request` is set by the caller; see script.go.
import atexit, base64, csv, functools, hashlib, json, os, re, shutil, site, subprocess, sys, sysconfig, tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

if sys.version_info < (3, 8):
    sys.exit("Python 3.8 or later is needed, and this is " + sys.version.split()[0])
from importlib.metadata import PathDistribution

sys.path[:] = [entry for entry in sys.path if entry]
try:
    from pip._vendor.packaging.requirements import Requirement
    from pip._vendor.packaging.utils import canonicalize_name as normal
    from pip._vendor.packaging.version import Version
except ImportError:
    print(json.dumps({"no_tool": True}))
    sys.exit(request["action"] != "inspect")

options = request["options"]
declared = [want for want in request["declared"] or [] if want["name"]]
leaving = {want["name"] for want in declared + request["wants"] if want["absent"]}
in_venv = sys.prefix != sys.base_prefix
for_user = not in_venv and bool(request["place"]["user"]) and os.geteuid() != 0
root = site.getusersitepackages() if for_user else sysconfig.get_path("purelib")
own_dirs = {os.path.realpath(root), os.path.realpath(root if for_user else sysconfig.get_path("platlib"))}


class Package:
    """An installed package, by its .dist-info or .egg-info."""

    def __init__(self, path):
        self.path = path
        self.dist = PathDistribution(path)
        name, _, version = path.stem.partition("-")
        try:
            self.metadata = self.dist.metadata
            self.version = self.metadata.get("Version") or version
        except Exception:  # an install was cut off before it wrote that
            self.metadata = None
            self.version = version
        self.name = normal(name)
        self.record = list(csv.reader(self.text("RECORD").splitlines()))
        try:
            self.origin = json.loads(self.text("direct_url.json"))
        except ValueError:  # mostly there is none
            self.origin = {}
        self.is_linked = path.suffix == ".egg-info" and any(
            Path(root, spelling + ".egg-link").exists() for spelling in (name, name.replace("_", "-")))
        # Some distributions have pip install beside their own packages.
        is_distributions = not in_venv and str(path).startswith("/usr/lib") and self.text("INSTALLER").strip() != "pip"
        self.is_own = self.is_linked or (os.path.realpath(path.parent) in own_dirs and not is_distributions)
        self.known_damage = None

    def text(self, name):
        try:
            return (self.path / name).read_text("utf-8")
        except (FileNotFoundError, NotADirectoryError):
            return ""

    def files(self):
        return {os.path.normpath(self.path.parent / row[0]) for row in self.record if row}

    def satisfies(self, specifier):
        try:
            return not specifier or specifier.contains(self.version, prereleases=True)
        except ValueError:
            return False

    def extras(self):
        return {normal(extra): extra for extra in self.metadata.get_all("Provides-Extra") or []}

    def needs(self, extras=()):
        if not self.metadata:
            return
        spellings = [""] + [spelling for name, extra in self.extras().items() if name in extras for spelling in (name, extra)]
        for text in self.dist.requires or []:
            try:
                need = Requirement(text)
            except ValueError:
                continue
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in spellings):
                yield need

    def damage(self):
        if self.known_damage is None:
            self.known_damage = self.find_damage() if self.is_own and self.path.suffix == ".dist-info" else ""
        return self.known_damage

    def is_half_installed(self):
        # The RECORD that comes in a wheel has no INSTALLER; pip writes the final one last.
        recorded = any(row and row[0].endswith("/INSTALLER") for row in self.record)
        return self.is_own and self.path.suffix == ".dist-info" and not (self.metadata and recorded)

    def find_damage(self):
        if self.is_half_installed():
            return self.name + " is half installed"
        installed_at = (self.path / "RECORD").stat().st_mtime
        for name, digest, size in (row for row in self.record if len(row) == 3 and row[1]):
            path = os.path.normpath(self.path.parent / name)
            if name.endswith((".pyc", "/REQUESTED")):
                continue
            if not os.path.exists(path):
                return path + " is missing"
            # What is outside, such as a script or a sample configuration, is the user's to edit.
            if name.startswith("..") or not is_altered(path, digest, size, installed_at):
                continue
            if not any(other is not self and path in other.files() for other in installed.values()):
                return path + " has been changed"
        return ""


def is_altered(path, digest, size, installed_at):
    stat = os.stat(path)
    if str(stat.st_size) == size and stat.st_mtime <= installed_at:
        return False
    algorithm, _, expected = digest.partition("=")
    found = hashlib.new(algorithm, Path(path).read_bytes())
    return expected.rstrip("=") not in (base64.urlsafe_b64encode(found.digest()).decode().rstrip("="), found.hexdigest())


def read_installed():
    found = {}
    for entry in filter(os.path.isdir, sys.path):
        for name in sorted(os.listdir(entry)):
            if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~"):
                package = Package(Path(entry, name))
                found.setdefault(package.name, package)
    return found


class Findings:
    """What some requirements lack, with all that they depend on."""

    def __init__(self):
        self.faults = []
        self.seen = set()
        # These are installed anew, at the same version if they are damaged.
        self.damaged = set()
        self.replaced = set()

    def add(self, fault):
        if fault not in self.faults:
            self.faults.append(fault)

    def check(self, need, needed_by=None):
        package = installed.get(normal(need.name))
        wording = need.name + str(need.specifier) + (", which %s needs," % needed_by.name if needed_by else "")
        if not package:
            return self.add(wording + " is missing")
        if not package.satisfies(need.specifier):
            self.add("%s is at %s" % (wording, package.version))
            if package.damage():
                self.replaced.add(package)
            return
        extras = frozenset(map(normal, need.extras))
        if (package, extras) in self.seen:
            return
        self.seen.add((package, extras))
        # Only the block that has named a package's source can install it again.
        if not (needed_by and package.origin) and package.damage():
            self.add(package.damage())
            self.damaged.add(package)
        if not options["no_dependencies"] and (package.is_own or extras):
            for further in package.needs(extras):
                self.check(further, package)

    def check_constraints(self, lines):
        reached = {package.name: package for package, _ in self.seen}
        for line in lines:
            package = reached.get(normal(line.name or ""))
            if package and not package.satisfies(line.req.specifier):
                self.add("%s%s is at %s" % (line.name, line.req.specifier, package.version))


@functools.lru_cache()
def scratch():
    path = tempfile.mkdtemp(prefix=".trueup-")
    atexit.register(shutil.rmtree, path)
    return path


def write_lists():
    """Copies the lists that we have been sent, unless they can be read as they are. Returns the copies' root."""
    files = {path: base64.b64decode(data) for path, data in (request["files"] or {}).items()}
    if all(os.access(path, os.R_OK) and Path(path).read_bytes() == data for path, data in files.items()):
        return ""
    top = os.path.join(scratch(), "lists")
    for path, data in files.items():
        for included in files:
            data = re.sub(rb"(?m)^(\s*-[-\w]+[\s=]*)(?=%s)" % re.escape(included.encode()), rb"\g<1>" + top.encode(), data)
        Path(top + path).parent.mkdir(parents=True, exist_ok=True)
        Path(top + path).write_bytes(data)
    return top


def list_path(path):
    return lists + path if path in (request["files"] or {}) else path


def enter_beside(path):
    os.chdir(os.path.dirname(path) if path and os.access(os.path.dirname(path), os.X_OK) else "/")


@functools.lru_cache()
def read_list(path, constraint=False):
    from pip._internal.network.session import PipSession
    from pip._internal.req.constructors import install_req_from_parsed_requirement
    from pip._internal.req.req_file import parse_requirements
    if not path:
        return []
    enter_beside(path)
    lines = map(install_req_from_parsed_requirement, parse_requirements(list_path(path), session=PipSession(), constraint=constraint))
    return [line for line in lines if line.match_markers()]


def without_login(url):
    return re.sub(r"//[^/@]*@", "//", unquote(url)).rstrip("/")


def comes_from(package, line):
    url = without_login(line.link.url_without_fragment)
    if package.is_linked:
        checkout = line.link.is_vcs and normal(line.name or "") == package.name
        return line.editable and (checkout or (str(package.path) + "/").startswith(url.replace("file://", "") + "/"))
    origin = package.origin
    found = origin.get("url", "")
    if line.editable != origin.get("dir_info", {}).get("editable", False):
        return False
    if line.editable and line.link.is_vcs:  # pip records only where it has put the checkout
        return normal(line.name or "") == package.name
    vcs = origin.get("vcs_info")
    if vcs:
        found = vcs["vcs"] + "+" + found + ("@" + vcs["requested_revision"] if vcs.get("requested_revision") else "")
    algorithm, _, digest = origin.get("archive_info", {}).get("hash", "").partition("=")
    if digest and line.link.is_file and os.path.isfile(line.link.file_path):
        if hashlib.new(algorithm, Path(line.link.file_path).read_bytes()).hexdigest() != digest:
            return False
    return without_login(found) == url and origin.get("subdirectory") == line.link.subdirectory_fragment


def inspect_list(want, findings):
    lines = read_list(want["list"])
    status = {"matches": True}
    for line in (line for line in lines if not line.constraint):
        package = installed.get(normal(line.name or ""))
        if line.link:
            source = next((other for other in installed.values() if comes_from(other, line)), None)
            if not source:
                findings.add(re.sub(r"\?.*", "", without_login(line.link.url_without_fragment)) + " is missing")
                findings.replaced.update([package] if package and package.is_own else [])
                continue
            package = source
        if want["absent"]:
            status.setdefault("names", []).extend([package.name] if package else [])
            continue
        need = Requirement(package.name if line.link else line.name + str(line.req.specifier))
        need.extras = set(line.extras)
        findings.check(need)
        if want["latest"] and package and not line.link:
            newest = find_newest(package, need.specifier, status, lines + read_list(want["constraints"], True), want["list"])
            if newest:
                findings.add("%s==%s is at %s" % (package.name, newest, package.version))
                status.setdefault("pins", []).append("%s==%s" % (package.name, newest))
    findings.check_constraints(line for line in lines if line.constraint)
    if want["absent"]:
        findings.faults.clear()
        leaving.update(status.get("names", []))
        status["unwanted"] = ["%s %s" % (name, installed[name].version) for name in status.get("names", [])]
        status["refusal"] = "; ".join(filter(None, (refuse_removal(installed[name]) for name in status.get("names", []))))
    return status


finders = {}


def find_newest(package, specifier, status, lines, list_file=""):
    """Returns a better version than the installed one that nothing rules out, or ""."""
    from pip._internal.commands import create_command
    from pip._internal.req.req_file import parse_requirements
    if list_file not in finders:
        command = create_command("install")
        settings, _ = command.parse_args([])
        session = command._build_session(settings)
        finders[list_file] = command._build_package_finder(settings, session)
        if list_file:  # it may name indexes of its own
            list(parse_requirements(list_path(list_file), session=session, finder=finders[list_file], options=settings))
    finder = finders[list_file]
    if not dependants:
        extras = {want["name"]: set(map(normal, want["extras"].split(","))) for want in declared if want["extras"]}
        for other in installed.values():
            for need in other.needs(extras.get(other.name, ())):
                dependants.setdefault(normal(need.name), []).append(need.specifier)
    for limit in dependants.get(package.name, []) + [line.req.specifier for line in lines if normal(line.name or "") == package.name]:
        specifier = specifier & limit
    if not finder.find_all_candidates(package.name):
        status["unreachable"] = "the index does not answer, refuses the login, or has no " + package.name
        return ""
    best = finder.find_best_candidate(package.name, specifier).best_candidate
    return str(best.version) if best and not best.link.is_yanked and best.version > Version(package.version) else ""


def refuse_removal(package):
    if not package.is_own:
        return "%s in %s is the system's, so pip does not remove it" % (package.name, package.path.parent)
    users = [other.name for other in installed.values()
             if other.name not in leaving and any(normal(need.name) == package.name for need in other.needs())]
    if users and not options["force"]:
        return "%s is needed by %s; declare that absent too, or set force = true" % (package.name, ", ".join(users))
    return ""


def requirement_of(want):
    extras = "[%s]" % want["extras"] if want["extras"] else ""
    return Requirement(want["name"] + extras + want["version"] + (";" + want["marker"] if want["marker"] else ""))


def inspect_package(want, findings):
    need = requirement_of(want)
    package = installed.get(want["name"])
    if need.marker and not need.marker.evaluate({"extra": ""}):
        return {"ignored": True}
    if not package:
        return {}
    status = {
        "installed": package.version, "matches": package.satisfies(need.specifier), "path": str(package.path) if package.is_own else "",
        "fingerprint": hashlib.sha256(repr((package.version, package.origin, str(package.path))).encode()).hexdigest(),
    }
    if want["absent"]:
        if status["matches"]:
            status.update(unwanted=["%s %s" % (package.name, package.version)], names=[package.name], refusal=refuse_removal(package))
        return status
    if not package.is_own and not in_venv and not for_user:
        status["refusal"] = "%s %s is the system's, and another would take its place for all its programs; use a python_venv" % (
            package.name, package.version)
    findings.check(need)
    if package.is_own and want["from"] and (want["reinstall"] or package.damage()):
        findings.replaced.add(package)
    if not status["matches"]:
        findings.faults.clear()
    elif want["latest"]:
        status["newest"] = find_newest(package, need.specifier, status, read_list(want["constraints"], True))
        status["pins"] = ["%s==%s" % (package.name, status["newest"])] if status["newest"] else []
    if status["matches"] and not (status.get("newest") or want["from"] or package.damage()):
        for extra in sorted(set(map(normal, need.extras)) - set(package.extras())):
            status["error"] = "%s %s has no extra called %s" % (package.name, package.version, extra)
    return status


def inspect(want):
    findings = Findings()
    try:
        status = (inspect_list if want["list"] else inspect_package)(want, findings)
        if not want["absent"]:
            findings.check_constraints(read_list(want["constraints"], True))
    except Exception as problem:
        status = {"error": re.sub(r"//[^/@\s]*@", "//", str(problem).replace(lists, "")) or repr(problem)}
    is_managed = not in_venv and os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))
    if is_managed and not options["break_system"] and not status.get("refusal"):
        status["refusal"] = "the system manages the packages of %s (PEP 668); use a python_venv, or set break_system_packages = true" % sys.executable
    status["faults"] = findings.faults
    return status, findings


def netrc_word(text):
    if sys.version_info >= (3, 11):
        return '"%s"' % re.sub(r'(["\\])', r"\\\1", text)
    if re.search(r"\s|^[\"'#]", text):
        sys.exit("before Python 3.11, a login cannot hold a space, or start with a quote or #")
    return text or '""'


def configure_pip():
    """pip passes an index's URL among the arguments of a build, so the logins go in a netrc file that has no name."""
    for name, value in {
        "INDEX_URL": options["index"], "CERT": options["ca_file"], "NO_INDEX": options["no_index"], "PRE": options["prereleases"],
        "EXTRA_INDEX_URL": " ".join(options["extra_indexes"] or []), "TRUSTED_HOST": " ".join(options["trusted_hosts"] or []),
        "FIND_LINKS": " ".join(Path(link).as_uri() if link.startswith("/") else link for link in options["find_links"] or []),
        "BREAK_SYSTEM_PACKAGES": options["break_system"], "NO_INPUT": True, "NO_CACHE_DIR": True,
        "DISABLE_PIP_VERSION_CHECK": True, "ROOT_USER_ACTION": "ignore", "PROGRESS_BAR": "off",
    }.items():
        if value:
            os.environ["PIP_" + name] = str(value)
    os.environ["GIT_TERMINAL_PROMPT"] = "0"
    if not options["logins"]:
        return None
    netrc = open(os.memfd_create("netrc"), "w") if hasattr(os, "memfd_create") else tempfile.TemporaryFile("w")
    existing = os.environ.get("NETRC", os.path.expanduser("~/.netrc"))
    if os.access(existing, os.R_OK):
        netrc.write(Path(existing).read_text() + "\n\n")
    for login in options["logins"]:
        netrc.write("machine %s login %s password %s\n" % (
            urlsplit(login["url"]).hostname, netrc_word(login["username"]), netrc_word(login["password"])))
    netrc.flush()
    os.environ["NETRC"] = "/proc/%d/fd/%d" % (os.getpid(), netrc.fileno())
    return netrc


def run_pip(*arguments):
    """Passes pip's output on as it comes. If pip fails, the end of that is the error."""
    with subprocess.Popen([sys.executable, "-E" if for_user else "-I", "-m", "pip", *arguments],
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout:
            try:
                os.write(2, line.replace(os.fsencode(lists), b""))
            except BrokenPipeError:  # trueup has been killed, and pip must still finish
                pass
    if process.returncode != 0:
        sys.exit(1)


def declared_constraints():
    """Keeps pip from changing, as a dependency, what is declared or is the system's."""
    for want in declared:
        marker = ";" + want["marker"] if want["marker"] else ""
        if want["absent"] and not want["version"]:
            yield want["name"] + "===declared-absent" + marker
        elif want["version"] and not want["absent"]:
            yield want["name"] + want["version"] + marker
    for package in installed.values():
        if not (package.is_own or in_venv or for_user) and re.fullmatch(r"\d[\w.!+]*", package.version):
            yield "%s===%s" % (package.name, package.version)


def closure(names):
    found = set()
    names = list(names)
    while names:
        package = installed.get(normal(names.pop()))
        if package and package not in found:
            found.add(package)
            names += [need.name for need in package.needs()]
    return found


def needs_of_others(wants):
    """Lists what works now for the packages that an install leaves alone. pip itself would break it, with only a warning."""
    changing = [line.name for want in wants for line in read_list(want["list"]) if line.name] + [want["name"] for want in wants if want["name"]]
    for want in declared:
        package = installed.get(want["name"])
        if package and (want["absent"] or want["latest"] or not package.satisfies(requirement_of(want).specifier)):
            changing.append(want["name"])
    asked_for = [package.name for package in installed.values() if (package.path / "REQUESTED").exists() or package.is_linked]
    for other in sorted(closure(asked_for) - closure(changing), key=lambda package: package.name):
        for need in other.needs():
            package = installed.get(normal(need.name))
            if need.specifier and package and package.satisfies(need.specifier):
                yield other.name, need.name + str(need.specifier)


def arguments_for(want):
    extras = "[%s]" % want["extras"] if want["extras"] else ""
    arguments = ["--constraint", list_path(want["constraints"])] if want["constraints"] else []
    if want["list"]:
        return arguments + ["--requirement", list_path(want["list"])]
    if want["editable"]:
        return arguments + ["--editable", want["from"] + extras]
    if want["from"]:
        return arguments + ["%s%s @ %s" % (want["name"], extras, Path(want["from"]).as_uri() if want["from"].startswith("/") else want["from"])]
    return arguments + [want["name"] + extras + want["version"]]


def install(work):
    arguments = ["--user"] if for_user else []
    arguments += ["--no-deps"] if options["no_dependencies"] else []
    others = [] if options["force"] else list(needs_of_others([want for want, _, _ in work]))
    constraints = list(declared_constraints()) + [need for _, need in others]
    hidden = {package for package in installed.values() if package.is_half_installed()}
    for want, status, findings in work:
        arguments += arguments_for(want)
        constraints += status.get("pins", [])
        hidden |= {package for package in findings.damaged | findings.replaced if not package.is_linked}
        if not status.get("pins") and not want["from"] and len(findings.faults) == len(findings.damaged):
            constraints += ["%s==%s" % (package.name, package.version) for package in findings.damaged]
    Path(scratch(), "declared.txt").write_text("\n".join(constraints))
    enter_beside(work[0][0]["list"])
    # pip installs anew what it cannot see. Unlike an uninstall, this leaves the package working if the install fails.
    hidden = {package: package.path.with_name("~" + package.path.name + ".trueup") for package in hidden}
    try:
        for package, aside in hidden.items():
            shutil.rmtree(aside, ignore_errors=True)
            package.path.rename(aside)
        run_pip("install", "--constraint", os.path.join(scratch(), "declared.txt"), *arguments)
    except SystemExit as failure:
        blocked = ["%s needs %s" % (name, need) for name, need in others if "(constraint) " + re.split("[<>=!~]", need)[0].lower() in failure.code.lower()]
        sys.exit(failure.code + ("ERROR: %s; upgrade or remove that too, or set force = true\n" % ", and ".join(blocked) if blocked else ""))
    finally:
        now = {name: package for name, package in read_installed().items() if package.is_own}
        for package, aside in hidden.items():
            if package.name not in now and aside.exists():
                aside.rename(package.path)
    in_use = set().union(*(package.files() for package in now.values())) if hidden else set()
    for package in (package for package in hidden if package.name in now):
        for path in package.files() - in_use:
            if os.path.isfile(path):
                os.remove(path)
    # This tells what we have installed from what would be lost when the environment is rebuilt.
    for package in now.values():
        before = installed.get(package.name)
        if (not before or before.path != package.path or before in hidden) and (package.path / "REQUESTED").exists():
            (package.path / "REQUESTED").write_text("# by trueup\n")


def remove(names):
    for package in (installed[name] for name in names):
        if package.path.suffix == ".dist-info" and not package.record:  # pip does not remove it without one
            (package.path / "RECORD").write_text("".join("%s/%s,,\n" % (package.path.name, name) for name in os.listdir(package.path) + ["RECORD"]))
    run_pip("uninstall", "--yes", *names)


def change():
    global installed
    os.umask(0o022)
    work = [(want, *inspect(want)) for want in request["wants"]]
    if request["wants"][0]["absent"]:
        names = [name for _, status, _ in work for name in status.get("names", [])]
        return names and remove(names)
    # One upgrade may allow another, and a new package may need one that is damaged.
    for _ in range(3):
        install(work)
        installed = read_installed()
        dependants.clear()
        work = [(want, *inspect({**want, "reinstall": False})) for want, _, _ in work]
        work = [(want, status, findings) for want, status, findings in work if status.get("pins") or findings.damaged]
        if not work:
            break
    for leftover in Path(root).glob("~*"):  # of an install that was cut off
        shutil.rmtree(leftover, ignore_errors=True)


installed = read_installed()
dependants = {}
netrc = configure_pip()
lists = write_lists()
if request["action"] == "change":
    change()
else:
    statuses = [inspect(want)[0] for want in request["wants"]]
    print("\n" + json.dumps({"statuses": statuses, "root": root, "watch": list(filter(os.path.isdir, sys.path))}))
