package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/cri"
)

// Live is the config that a running daemon reports through CRI. Its names are in lower case, without underscores.
type Live Settings

// Ask returns what the daemon at a socket reports.
func Ask(ctx context.Context, socket string) (Live, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := cri.Dial(ctx, socket)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	status, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	var doc document
	if err := json.Unmarshal([]byte(status.Config), &doc); err != nil {
		return nil, fmt.Errorf("read the config that containerd reports: %w", err)
	}
	live := Live{}
	live.add(nil, doc)
	return live, nil
}

func (l Live) add(tables []string, doc document) {
	for name, value := range doc {
		names := append(slices.Clone(tables), name)
		if table, isTable := value.(document); isTable {
			l.add(names, table)
		} else if value != nil {
			l[fold(KeyOf(names...))] = ValueOf(value)
		}
	}
}

func fold(key Key) Key { return Key(strings.ToLower(strings.ReplaceAll(string(key), "_", ""))) }

// value returns what is reported of a canonical key. From 2.0 on, that is nothing for the settings of images.
func (l Live) value(key Key) (value Value, isReported bool) {
	switch {
	case key == Root:
		value, isReported = l["containerdrootdir"]
	case key == State:
		value, isReported = l["statedir"]
		value = ValueOf(filepath.Dir(Decode[string](value)))
	case key == CNIBinDirs && l[KeyOf("cni", "bindirs")] == "":
		value, isReported = l[KeyOf("cni", "bindir")]
		value = ValueOf([]string{Decode[string](value)})
	case key.Within(imagesPlugin) && l["maxconcurrentdownloads"] == "":
	case key.Within(runtimePlugin) || key.Within(imagesPlugin):
		old := key.For("1.7")
		if key == CNIBinDirs {
			old = key.moved(runtimePlugin, oldCRI)
		}
		value, isReported = l[fold(KeyOf(old.Names()[2:]...))]
		// Handlers and their options are reported as they were given, so one that is missing is not in effect.
		isReported = isReported || key.isOfHandler("runtime_type") || (key.Within(Handlers) && strings.Contains(string(key), separator+"options"+separator))
	}
	return value, isReported
}

// Differs returns the settings that the daemon reports with other values.
func (l Live) Differs(s Settings) (keys []Key) {
	for _, key := range s.Keys() {
		value, isReported := l.value(key)
		want := s[key]
		if key == Root || key == State {
			value = ValueOf(filepath.Clean(Decode[string](value)))
			want = ValueOf(filepath.Clean(s.Get(key)))
		}
		isLeftOut := value == "" && want.IsZero()
		if isReported && !s[key].IsEmpty() && !want.Means(value) && !isLeftOut {
			keys = append(keys, key)
		}
	}
	return keys
}

// CheckLive fails unless the daemon at a socket runs on what its file says now.
func (d *Daemon) CheckLive(ctx context.Context, socket string) error {
	live, err := Ask(ctx, socket)
	if err != nil {
		return err
	}
	want := d.Current()
	if live.Differs(want) != nil { // an import may have the last word
		dump, err := d.Judge().Dump(ctx, d.Text)
		if err != nil {
			return err
		}
		for key := range want {
			if _, isFlag := d.Flags[key]; len(dump) > 0 && !isFlag {
				want[key] = dump[key]
			}
		}
	}
	var problems []string
	for _, key := range live.Differs(want) {
		value, _ := live.value(key)
		problems = append(problems, fmt.Sprintf("%s is %s, not %s", key.Name(), Settings{key: value}.Show(key), want.Show(key)))
		if key.Within(Handlers) {
			problems[len(problems)-1] += " in the handler " + key.Names()[len(Handlers.Names())]
		}
	}
	if problems != nil {
		return fmt.Errorf("it does not run on what %s says, so it reads another file or has not been restarted: %s",
			d.ConfigPath, strings.Join(problems, "; "))
	}
	return nil
}

// CheckHandler fails if a program of the default handler is not installed, since no pod could start.
func (d *Daemon) CheckHandler(ctx context.Context) error {
	s := d.Effective(ctx)
	name := cmp.Or(s.Get(DefaultHandler), "runc")
	shim := s.Get(Handlers.In(name, "runtime_type"))
	if name == "runc" {
		shim = cmp.Or(shim, runcShim)
	}
	var programs []string
	if parts := strings.Split(shim, "."); len(parts) > 2 && !filepath.IsAbs(shim) && shim != "io.containerd.runtime.v1.linux" {
		programs = []string{cmp.Or(s.Get(Handlers.In(name, "runtime_path")), "containerd-shim-"+strings.Join(parts[len(parts)-2:], "-"))}
	}
	if strings.HasPrefix(shim, "io.containerd.runc.") {
		programs = append(programs, cmp.Or(s.Get(Handlers.In(name, "options", "BinaryName")), "runc"))
	}
	var errs []error
	for _, program := range programs {
		if !d.finds(program) {
			errs = append(errs, fmt.Errorf("the default handler %s needs the program %s, which is not installed, so no pod could start", name, program))
		}
	}
	return errors.Join(errs...)
}

// finds looks for a program where the daemon does: beside itself, and on its unit's PATH.
func (d *Daemon) finds(program string) bool {
	if isInstalled(d.host, program) {
		return true
	}
	for _, dir := range append(filepath.SplitList(d.path), filepath.Dir(d.Program)) {
		if !filepath.IsAbs(program) && isInstalled(d.host, filepath.Join(dir, program)) {
			return true
		}
	}
	return false
}

// CheckMove refuses a config under which the daemon would lose sight of the containers that run.
func (d *Daemon) CheckMove(ctx context.Context, next Settings) error {
	now := d.Effective(ctx)
	if d.host.IsImage() || now.Tasks("*") == 0 {
		return nil
	}
	next = Merged(next, d.Flags)
	live, _ := Ask(ctx, now.Socket()) // without CRI, the file has to do
	for key, usual := range map[Key]string{Root: defaultRoot, State: defaultState, Snapshotter: "overlayfs"} {
		has := cmp.Or(now.Get(key), usual)
		if value, isReported := live.value(key); isReported {
			has = Decode[string](value)
		}
		wants := cmp.Or(next.Get(key), usual)
		if filepath.Clean(has) != filepath.Clean(wants) && (key != Snapshotter || now.Tasks(podNamespace) > 0) {
			return fmt.Errorf("its %s would change from %s to %s under running containers, which it would lose sight of; "+
				"declare %[1]s = %[2]q, or drain the node and stop them first", key.Name(), has, wants)
		}
	}
	return nil
}
