package containerd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
)

// Judge asks a containerd program what it makes of a config.
type Judge struct {
	Host    *host.Reader
	Program string
	// Path is where the config is to be, which its imports are relative to.
	Path string
}

// Judge returns the daemon's own program as one.
func (d *Daemon) Judge() Judge { return Judge{Host: d.host, Program: d.Program, Path: d.ConfigPath} }

// Dump returns the canonical settings that would be in effect under a config. It writes no file.
func (j Judge) Dump(ctx context.Context, text string) (Settings, error) {
	written, err := Parse(text)
	if err != nil {
		return nil, err
	}
	if !written[Imports].IsEmpty() {
		written[Imports] = ValueOf(j.imported(written))
		text = written.Text()
	}
	path, release, err := host.InMemory(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	defer release()
	return j.ask(ctx, "--config", path, "config", "dump")
}

// imported returns the files that a config imports. One that an earlier change has yet to bring is left out.
func (j Judge) imported(written Settings) []string {
	files := []string{}
	for _, pattern := range written.List(Imports) {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(j.Path), pattern)
		}
		matches, _ := filepath.Glob(pattern) // containerd reports a bad pattern when it starts
		if planned, _ := j.Host.Exists(pattern); !planned && !strings.Contains(pattern, "*") {
			matches = []string{pattern}
		}
		files = append(files, matches...)
	}
	own, _ := os.Stat(j.Path) // it may be new
	return slices.DeleteFunc(files, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(own, info)
	})
}

// Defaults returns the canonical settings that are built into the program.
func (j Judge) Defaults(ctx context.Context) (Settings, error) {
	return j.ask(ctx, "config", "default")
}

func (j Judge) ask(ctx context.Context, args ...string) (Settings, error) {
	command := host.Tool(append([]string{j.Program}, args...)...)
	command.Limit = 16 << 20
	out, err := j.Host.Run(ctx, command)
	if err != nil {
		return nil, err
	}
	if out.Code != 0 {
		lines := strings.Split(strings.TrimSpace(out.Stderr), "\n")
		return nil, fmt.Errorf("%s", strings.TrimPrefix(lines[len(lines)-1], "containerd: "))
	}
	dumped, err := Parse(out.Stdout)
	all := dumped.Canonical()
	delete(all, Imports)
	return all, err
}

// Check fails if a release's program refuses a config, ignores what is declared in it, or would lose what was kept.
// It returns what would be in effect.
func (j Judge) Check(ctx context.Context, c Config) (Settings, error) {
	dump, err := j.Dump(ctx, c.Text)
	if err != nil {
		return nil, fmt.Errorf("the new content was refused: %w", err)
	}
	defaults, err := j.Defaults(ctx)
	if err != nil || len(dump) == 0 { // the check of the running daemon still follows
		return dump, err
	}
	mustHave := c.Declared
	if !c.Declared[Imports].IsEmpty() && c.release.Schema() == 2 { // on 1.x an import erases the rest of a plugin's table
		mustHave = Merged(c.Settings.Within(runtimePlugin, imagesPlugin), c.Declared)
	}
	if keys := ignored(mustHave, dump, defaults); keys != nil {
		reason := "remove or correct that; `containerd config default` lists its settings"
		if imports := j.imported(c.Settings); len(imports) > 0 {
			reason += ", and these imports win over the config: " + strings.Join(imports, ", ")
		}
		return nil, fmt.Errorf("it would ignore %s; %s", JoinKeys(c.names(keys)), reason)
	}
	if driver := cmp.Or(dump.Driver(), "cgroupfs"); driver != cmp.Or(c.Settings.Driver(), "cgroupfs") && !c.Settings[Imports].IsEmpty() {
		return nil, fmt.Errorf("one of its imports gives it the cgroup driver %s; change that there, or set cgroup_driver = %[1]q", driver)
	}
	if c.found.Text == "" {
		return dump, nil
	}
	before, err := j.Dump(ctx, c.found.Text)
	if err != nil { // it is for a later release, so all that this one can take of it is kept
		return dump, nil //nolint:nilerr // see above
	}
	var lost []Key
	for _, key := range before.Keys() {
		_, isKept := c.found.Settings[key]
		isChosen := !before[key].IsZero() && !before[key].Means(defaults[key])
		isRenamed := key == disabledPlugins || key == requiredPlugins
		if isKept && isChosen && c.Declared[key] == "" && c.Settings[key] == c.found.Settings[key] && !before[key].Means(dump[key]) && !isRenamed {
			lost = append(lost, key)
		}
	}
	if lost != nil {
		return nil, fmt.Errorf(`it would lose %s, which it has now; declare that, or set adopt = "replace"`, JoinKeys(c.names(lost)))
	}
	return dump, nil
}

// ignored returns the declared settings that a dump does not have.
func ignored(declared, dump, defaults Settings) (keys []Key) {
	folded := Settings{} // containerd reads a name in any case
	for key, value := range dump {
		folded[Key(strings.ToLower(string(key)))] = value
	}
	known := defaults.Tables(plugins)
	for _, key := range declared.Keys() {
		if key == Imports || key == disabledPlugins || key == requiredPlugins { // imports add to these
			continue
		}
		// From 2.0 on, a dump repeats the table of a plugin that does not exist.
		names := key.Names()
		isUnknown := key.Within(plugins) && len(names) > 2 && !slices.Contains(known, names[1])
		value := folded[Key(strings.ToLower(string(key)))]
		isLeftOut := value == "" && declared[key].IsZero() && key.Within(Handlers)
		if isUnknown || (!declared[key].Means(value) && !isLeftOut) {
			keys = append(keys, key)
		}
	}
	return keys
}
