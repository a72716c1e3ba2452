package langpkg

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// Python is what an interpreter says of itself.
type Python struct {
	// Version is such as "3.11.2". Base is the installation that it belongs to.
	Version string `json:"version"`
	Base    string `json:"base"`
	// CanMakeVenv is false where the venv module has no pip to install, as on Debian without python3-venv, and there is no virtualenv.
	CanMakeVenv bool `json:"can_make_venv"`
}

// Release returns the version that a virtual environment's packages are tied to, such as "3.11".
func (p Python) Release() string {
	parts := strings.Split(p.Version, ".")
	return strings.Join(parts[:min(len(parts), 2)], ".")
}

const describePython = `import importlib.util, json, os, platform, site, sys
print(json.dumps({"version": platform.python_version(), "base": os.path.realpath(sys.base_prefix),
    "can_make_venv": all(map(importlib.util.find_spec, ["venv", "ensurepip"]))
        or any(os.path.isdir(path + "/virtualenv") for path in site.getsitepackages())}))`

// AskPython runs an interpreter, without any of its packages.
func AskPython(ctx context.Context, h *host.Reader, program, user string) (Python, error) {
	var python Python
	cmd := host.Tool(program, "-I", "-S", "-B", "-c", describePython)
	cmd.User = user
	out, err := h.Output(ctx, cmd)
	if err != nil {
		return python, err
	}
	if err := json.Unmarshal([]byte(out), &python); err != nil {
		return python, fmt.Errorf("%s does not answer as Python 3 would: %w", program, err)
	}
	return python, nil
}

// VenvConfig is the file that makes a directory a virtual environment.
const VenvConfig = "pyvenv.cfg"

// IsVenvPart reports whether venv, virtualenv, uv or pip make an entry of this name at the top of an environment.
func IsVenvPart(name string) bool {
	return slices.Contains([]string{VenvConfig, "bin", "include", "lib", "lib64", "share", "man", ".gitignore", ".lock", "CACHEDIR.TAG"}, name)
}

// Venv is a virtual environment, as its files describe it.
type Venv struct {
	Path string
	// Built is the Python that it was made with. Only its Version is known.
	Built              Python
	SystemSitePackages bool
}

// ReadVenv reads the VenvConfig in a directory.
func ReadVenv(h *host.Reader, path string) (Venv, error) {
	venv := Venv{Path: path}
	data, err := h.ReadFile(filepath.Join(path, VenvConfig))
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(line, "=")
		value = strings.TrimSpace(value)
		switch strings.TrimSpace(key) {
		case "version", "version_info":
			venv.Built.Version = value
		case "include-system-site-packages":
			venv.SystemSitePackages = strings.EqualFold(value, "true")
		}
	}
	return venv, err
}

// Interpreter returns the environment's python.
func (v Venv) Interpreter() string { return filepath.Join(v.Path, "bin", "python") }

// SitePackages returns the directory that has the environment's packages.
func (v Venv) SitePackages(h *host.Reader) string {
	pypy := filepath.Join(v.Path, "lib", "pypy"+v.Built.Release(), "site-packages")
	if found, _ := h.Exists(pypy); found { // what cannot be seen is not there
		return pypy
	}
	return filepath.Join(v.Path, "lib", "python"+v.Built.Release(), "site-packages")
}

// records returns the .dist-info directories, by the normal names of their packages.
func (v Venv) records(h *host.Reader) map[string]string {
	dir := v.SitePackages(h)
	names, _ := h.List(dir) // without it there are no packages
	records := map[string]string{}
	for _, name := range names {
		if stem, _, _ := strings.Cut(name, "-"); strings.HasSuffix(name, ".dist-info") && name[0] != '~' {
			records[NormalPipName(stem)] = filepath.Join(dir, name)
		}
	}
	return records
}

// IsComplete reports whether the environment has what is made last: pip, and the activation script.
func (v Venv) IsComplete(h *host.Reader) bool {
	record := v.records(h)["pip"]
	for _, path := range []string{record + "/INSTALLER", v.SitePackages(h) + "/pip/__main__.py", v.Path + "/bin/activate"} {
		if found, _ := h.Exists(path); !found || record == "" { // what cannot be seen is not there
			return false
		}
	}
	return true
}

// InstalledByHand names the packages that someone else has asked pip for.
func (v Venv) InstalledByHand(h *host.Reader) []string {
	var names []string
	for name, record := range v.records(h) {
		info, err := h.Stat(filepath.Join(record, "REQUESTED"))
		if err == nil && info.Exists() && info.Size == 0 && !slices.Contains([]string{"pip", "setuptools", "wheel"}, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// AddedPrograms lists what is in bin, and is neither the environment's own nor a package's.
func (v Venv) AddedPrograms(h *host.Reader) []string {
	var recorded []byte
	records, _ := filepath.Glob(filepath.Join(v.Path, "lib/*/site-packages/*.dist-info/RECORD")) // also an earlier Python's
	for _, record := range records {
		data, _ := h.ReadFile(record) // without it, the package's programs count as added
		recorded = append(recorded, data...)
	}
	var added []string
	names, _ := h.List(filepath.Join(v.Path, "bin")) // a half-built one has none
	for _, name := range names {
		if !ownProgram().MatchString(name) && !bytes.Contains(recorded, []byte("/bin/"+name+",")) {
			added = append(added, "bin/"+name)
		}
	}
	return added
}

var ownProgram = lazy.Regexp(`^((python|pypy|pip|easy_install|wheel)[-\d.]*|𝜋thon|(?i:(de)?activate)(\.\w+|_this\.py)?|__pycache__)$`)

// The activation script goes first and comes last, so that an environment which has one is complete. venv keeps
// links that exist, and ensurepip takes a half-installed pip for a whole one.
const buildVenv = `import glob, importlib.util, os, shutil, sys
os.umask(0o022)
os.chdir(sys.argv[1])
for path in glob.glob("bin/activate") + glob.glob("bin/python") + glob.glob("bin/python3") + glob.glob("bin/python3.*[0-9]"):
    os.remove(path)
packages = "lib/python%d.%d/site-packages/" % sys.version_info[:2]
for name, module in ("pip", "__main__.py"), ("setuptools", "__init__.py"):
    for record in glob.glob(packages + name + "-*.dist-info"):
        if not os.path.exists(record + "/INSTALLER") or not os.path.exists(packages + name + "/" + module):
            shutil.rmtree(record)
            shutil.rmtree(packages + name, ignore_errors=True)
if importlib.util.find_spec("ensurepip"):
    from venv import main
else:
    from virtualenv import cli_run as main
main(sys.argv[2:] + sys.argv[1:2])`

// Build makes the environment in its directory, which exists, or finishes it. It removes no package.
func (v Venv) Build(ctx context.Context, w *host.Writer, python, user, prompt string) error {
	cmd := host.Tool(w.Which(python), "-I", "-B", "-c", buildVenv, v.Path)
	if v.SystemSitePackages {
		cmd.Argv = append(cmd.Argv, "--system-site-packages")
	}
	if prompt != "" {
		cmd.Argv = append(cmd.Argv, "--prompt="+prompt)
	}
	cmd.User = user
	cmd.Dir = "/"
	out, err := w.Run(ctx, locked(w.Reader, v.Path, cmd))
	if err != nil {
		return err
	}
	return out.Err(python + " -m venv")
}
