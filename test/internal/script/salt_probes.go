package script

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/testscript"
)

// probe is an SLS with what Salt makes of it. docs/development.md has the format.
type probe struct {
	name  string
	parts map[string]string
}

func readProbes(text string) (probes []probe) {
	for _, section := range strings.Split("\n"+text, "\n=== ")[1:] {
		name, body, _ := strings.Cut(section, "\n")
		p := probe{name: name, parts: map[string]string{}}
		for part := range strings.SplitSeq("init.sls\n"+strings.TrimSuffix(body, "\n"), "\n--- ") {
			path, content, hasContent := strings.Cut(part, "\n")
			if hasContent {
				content += "\n"
			}
			p.parts[path] = content
		}
		probes = append(probes, p)
	}
	return probes
}

// saltProbes applies each probe of a file twice, and compares the results and the files with Salt's.
// Outside a node, a scratch folder stands for /t and whoever runs the test for root.
func saltProbes(ts *testscript.TestScript, args []string) {
	var faults []string
	only := regexp.MustCompile(os.Getenv("TRUEUP_PROBES"))
	for _, p := range readProbes(ts.ReadFile(args[0])) {
		if !only.MatchString(p.name) {
			continue
		}
		run := probeRun{ts: ts, probe: p, work: ts.MkAbs("probe"), top: ts.MkAbs("t")}
		if ts.Getenv("HOME") == "/root" {
			run.top = "/t"
		}
		got := run.observe()
		if want := p.parts["want"]; got != want {
			faults = append(faults, string(diff.Diff("Salt: "+p.name, []byte(want), "trueup", []byte(got)))+strings.Join(run.comments, "\n"))
		}
	}
	if faults != nil {
		ts.Fatalf("%d probes differ:\n%s", len(faults), strings.Join(faults, "\n\n"))
	}
}

type probeRun struct {
	probe
	ts *testscript.TestScript
	// work has the tree, and top stands for /t.
	work, top string
	// comments are those of the states that have failed.
	comments []string
}

func (r *probeRun) observe() string {
	r.setUp()
	r.shell("setup.sh")
	var text, formerFiles string
	for _, which := range []string{"first", "second"} {
		results := r.apply()
		files := r.listFiles() + r.shell("show.sh")
		text += which + ": " + results + "\n"
		if files != formerFiles {
			text += files
		}
		formerFiles = files
		if results == "refused" {
			break
		}
	}
	return text
}

func (r *probeRun) setUp() {
	r.ts.Check(os.RemoveAll(r.work))
	r.ts.Check(os.RemoveAll(r.top))
	r.ts.Check(os.Mkdir(r.top, 0o755))
	files := map[string]string{
		"config/minion":  fmt.Sprintf("id: minion\nfile_roots: {base: [%q]}\npillar_roots: {base: [%q]}\n", r.work+"/root", r.work+"/pillar"),
		"pillar/top.sls": "base: {'*': [all]}\n",
		"pillar/all.sls": r.parts["pillar.sls"],
	}
	for path, content := range r.parts {
		if !strings.HasPrefix(path, "_") { // such as _modules, which is at the top of the root
			path = filepath.Join(r.name, path)
		}
		files[filepath.Join("root", path)] = content
	}
	scratch := regexp.MustCompile(`(^|[^\w./~-]|file://)/t\b`)
	for path, content := range files {
		path = filepath.Join(r.work, path)
		r.ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
		r.ts.Check(os.WriteFile(path, []byte(scratch.ReplaceAllString(content, "${1}"+r.top)), 0o644))
	}
}

func (r *probeRun) shell(script string) string {
	if r.parts[script] == "" {
		return ""
	}
	out, _ := r.command(`cd "$1" && exec bash "$2" 2>&1`, r.top, filepath.Join(r.work, "root", r.name, script)).Output() // its exit code says nothing
	return "show " + r.quote(string(out)) + "\n"
}

// command is not run by the script, whose log would then have all of its output.
func (r *probeRun) command(text string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", "umask 022; " + text, "probe"}, args...)...)
	cmd.Env = []string{"PATH=" + r.ts.Getenv("PATH"), "HOME=" + r.ts.Getenv("HOME"), "LC_ALL=C.UTF-8", "TRUEUP_STATE_DIR=" + r.work + "/state"}
	return cmd
}

type saltResult struct {
	Result  bool                       `json:"result"`
	Changes map[string]json.RawMessage `json:"changes"`
	Comment string                     `json:"comment"`
	Number  int                        `json:"__run_num__"`
}

// apply returns each state's id and result, in the order of the run.
func (r *probeRun) apply() string {
	out, _ := r.command(`exec trueup salt-call --local -c "$1/config" --out=json state.apply "$2"`, r.work, r.name).Output() // the results say what has failed
	var document struct {
		Local map[string]saltResult `json:"local"`
	}
	if json.Unmarshal(out, &document) != nil {
		r.comments = append(r.comments, string(out))
		return "refused"
	}
	results := document.Local
	var words []string
	for _, key := range slices.SortedFunc(maps.Keys(results), func(a, b string) int { return cmp.Compare(results[a].Number, results[b].Number) }) {
		result := results[key]
		status := "ok"
		if !result.Result {
			status = "failed"
			r.comments = append(r.comments, result.Comment)
		} else if len(result.Changes) > 0 {
			status = "changed"
		}
		words = append(words, strings.ReplaceAll(strings.Split(key, "_|-")[1], r.top, "/t")+" "+status)
	}
	return strings.Join(words, ", ")
}

// listFiles leaves out backups, which trueup keeps in its state directory, and archives, whose bytes have a time.
func (r *probeRun) listFiles() (text string) {
	r.ts.Check(filepath.Walk(r.top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == r.top || slices.Contains([]string{".bak", ".tgz"}, filepath.Ext(path)) {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		text += fmt.Sprintf("/t%s %04o %s", strings.TrimPrefix(path, r.top), stat.Mode&0o7777, r.owner(stat))
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			target, _ := os.Readlink(path) // it has just been seen
			text += " -> " + r.quote(target)
		case info.Mode().IsRegular():
			text += " " + r.quote(r.ts.ReadFile(path))
		}
		text += "\n"
		return nil
	}))
	return text
}

func (r *probeRun) owner(stat *syscall.Stat_t) string {
	owner := strconv.Itoa(int(stat.Uid))
	group := strconv.Itoa(int(stat.Gid))
	if int(stat.Uid) == os.Getuid() && int(stat.Gid) == os.Getgid() {
		return "root:root"
	}
	if found, err := user.LookupId(owner); err == nil {
		owner = found.Username
	}
	if found, err := user.LookupGroupId(group); err == nil {
		group = found.Name
	}
	return owner + ":" + group
}

func (r *probeRun) quote(text string) string {
	var out strings.Builder
	for _, b := range []byte(strings.ReplaceAll(text, r.top, "/t")) {
		switch {
		case b == '\n':
			out.WriteString(`\n`)
		case b < ' ' || b > '~' || b == '\\':
			fmt.Fprintf(&out, `\x%02x`, b)
		default:
			out.WriteByte(b)
		}
	}
	return `"` + out.String() + `"`
}
