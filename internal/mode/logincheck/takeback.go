package logincheck

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
	"trueup/states"
)

// takeBack ends a check without a proof. The caller has the lock. If it is cut off, the timer does the rest.
func (d Dir) takeBack(ctx context.Context, p *pending) (*Outcome, error) {
	changed, _ := d.conclude(ctx, p) // it is taken back even if that cannot be noted
	h := host.NewReader()
	defer h.Close()
	first := &p.Before
	r := &reversal{host: h, first: first, after: p.After, now: first.again(ctx)}
	r.plan(ctx)
	report := engine.Rescue(ctx, engine.Rescuing{
		Dir: p.StateDir, Name: "of a push by " + p.Sender + ", after which no login worked", Types: states.Types(),
		Changes:  r.changes,
		Watchers: slices.Concat(r.packages, states.AfterUndo(d.watchersOf(r.restored))),
		Later: []func() []resource.Change{
			func() []resource.Change { return first.planStarts(first.again(ctx), changed) },
			func() []resource.Change { return first.Firewall.planReturn(first.again(ctx).Firewall) },
		},
	})
	o := outcomeOf(report)
	o.Failed = append(o.Failed, r.left...)
	return o, d.finish(p, o)
}

func outcomeOf(report *event.Report) *Outcome {
	o := &Outcome{TakenBack: true}
	for _, result := range report.Resources {
		prefix := result.Address + ": "
		if result.File == "" {
			prefix = ""
		}
		for _, change := range result.Changes {
			o.Done = append(o.Done, prefix+change.Summary)
		}
		if result.Error != "" {
			o.Failed = append(o.Failed, prefix+result.Error)
		}
	}
	for _, d := range report.Diagnostics {
		if d.Severity == diag.Error {
			o.Failed = append(o.Failed, d.Summary+": "+d.Detail)
		}
	}
	return o
}

// refreshes returns those that the run has made, in order.
func (d Dir) refreshes() (all []engine.Refresh) {
	_, _ = statedir.ReadLines(d.path(refreshesName), func(r engine.Refresh) { all = append(all, r) }) // what can be read of it serves
	return all
}

// watchersOf returns those that the run has refreshed for any of the paths.
func (d Dir) watchersOf(paths []string) (watchers []resource.Declaration) {
	for _, r := range d.refreshes() {
		isSame := func(w resource.Declaration) bool { return w.Type == r.Watcher.Type && w.Label == r.Watcher.Label }
		if slices.ContainsFunc(r.Paths, func(path string) bool { return slices.Contains(paths, path) }) && !slices.ContainsFunc(watchers, isSame) {
			watchers = append(watchers, r.Watcher)
		}
	}
	return watchers
}

// reversal works out how to take a run's changes back.
type reversal struct {
	host              *host.Reader
	first, after, now *look
	mergers           map[grammarName]*merger

	changes []resource.Change
	// restored has the paths of the changes, and of those that an earlier attempt has made. left says which others are not touched.
	restored, left []string
	// packages are those of the programs that the run has removed.
	packages []resource.Declaration
}

func (r *reversal) plan(ctx context.Context) {
	r.changes = r.first.planStops(r.now)
	var removals []resource.Change
	staying := map[string]bool{}
	for path := range r.now.Files {
		staying[path] = true
	}
	for _, path := range r.first.changedPaths(r.after) {
		wanted, isDue := r.wantedAt(ctx, path)
		if !isDue {
			continue
		}
		r.restored = append(r.restored, path)
		switch now := r.now.Files[path]; {
		case wanted.isSame(now):
		case wanted.exists():
			r.changes = append(r.changes, planFile(path, wanted, now))
		default:
			removals = append(removals, planFile(path, wanted, now))
			delete(staying, path)
		}
	}
	r.addRemovals(removals, staying)
	if !r.first.Account.isSame(r.after.Account) {
		r.changes = append(r.changes, r.first.Account.planReturn(r.host, r.first.Login, r.now.Account)...)
	}
	r.addGenerators()
}

// addRemovals adds them with each directory after what is in it, and leaves out a directory in which anything stays.
func (r *reversal) addRemovals(removals []resource.Change, staying map[string]bool) {
	holdsSome := map[string]bool{}
	for path := range staying {
		for dir := range resource.Ancestors(path) {
			holdsSome[dir] = true
		}
	}
	for _, change := range slices.Backward(removals) {
		if !holdsSome[change.Files[0].Path] {
			r.changes = append(r.changes, change)
		}
	}
}

// addGenerators has the programs run that turn restored files into others.
func (r *reversal) addGenerators() {
	isBelow := func(dir string) bool {
		return slices.ContainsFunc(r.restored, func(path string) bool { return strings.HasPrefix(path, dir) })
	}
	if isBelow("/etc/netplan/") && r.host.Has("netplan") {
		r.changes = append(r.changes, tool("run netplan generate", "netplan", "generate"))
	}
	// Ubuntu's generator makes the socket's addresses from sshd's files.
	if hasSystemd, _ := systemd.Running(r.host); hasSystemd && (isBelow("/etc/systemd/system/") || isBelow("/etc/ssh/")) {
		r.changes = append(r.changes, tool("reload systemd", "systemctl", "daemon-reload"))
	}
}

// wantedAt returns how a path that the run has changed is to be, or false if it is to be left.
func (r *reversal) wantedAt(ctx context.Context, path string) (wanted file, isDue bool) {
	was := r.first.Files[path]
	after := r.after.Files[path]
	now := r.now.Files[path]
	p := r.first.placeOf(path, r.after)
	wanted = was
	switch {
	case !was.exists() && (p.KeepsNew || p.AttrsOnly):
		return file{}, false
	case was.AttrsOnly && !now.exists() && p.Package != "":
		r.addPackage(p.Package)
		return file{}, false
	case was.AttrsOnly && now.Kind != host.File:
		return file{}, false
	case was.AttrsOnly:
		wanted.Changed = now.Changed
	case p.Grammar == revokedKeysGrammar && isBinaryList(after): // it cannot be edited
		if !revokes(ctx, r.host, path, r.first.Login.Keys) {
			return file{}, false
		}
	case p.Grammar != "" && isText(was) && isText(after):
		wanted = r.merged(ctx, p.Grammar, was, after)
	}
	if !now.isSame(after) && !now.isSame(wanted) {
		r.left = append(r.left, path+" is left as it is, since somebody has changed it after the run")
		return file{}, false
	}
	return wanted, !wanted.isSame(after)
}

func isText(f file) bool { return !f.exists() || (f.Kind == host.File && !f.AttrsOnly) }

func (r *reversal) addPackage(name string) {
	if !slices.ContainsFunc(r.packages, func(d resource.Declaration) bool { return d.Label == name }) {
		r.packages = append(r.packages, resource.Declaration{Type: "package", Label: name})
	}
}

// merged returns a file as it was, except for what it says of other people.
func (r *reversal) merged(ctx context.Context, name grammarName, was, after file) file {
	if r.mergers[name] == nil {
		r.addMerger(ctx, name)
	}
	text := r.mergers[name].merge(string(was.Content), string(after.Content))
	wanted := was
	switch {
	case text == "" && (!was.exists() || !after.exists()) && len(was.Content)+len(after.Content) > 0:
		return file{}
	case !was.exists():
		wanted = after
	}
	wanted.Content = []byte(text)
	return wanted
}

func (r *reversal) addMerger(ctx context.Context, name grammarName) {
	textsOf := func(l *look) (texts []string) {
		for _, f := range l.Files {
			if r.first.Places[f.Place].Grammar == name {
				texts = append(texts, string(f.Content))
			}
		}
		return texts
	}
	m := newMerger(name, r.first.Login, textsOf(r.first), textsOf(r.after))
	m.revokesUs = func(path string) bool { return revokes(ctx, r.host, path, r.first.Login.Keys) }
	m.suspectsAll = name == sudoersGrammar && r.first.SudoersValid && !sudoersAreValid(ctx, r.host)
	if r.mergers == nil {
		r.mergers = map[grammarName]*merger{}
	}
	r.mergers[name] = m
}

func isBinaryList(f file) bool { return strings.HasPrefix(string(f.Content), "SSHKRL") }

// revokes reports whether a file of revoked keys, in either format, has one of some keys. One that cannot be read has all.
func revokes(ctx context.Context, h *host.Reader, path string, keys []string) bool {
	text, err := h.ReadFile(path)
	return err != nil || slices.ContainsFunc(keys, func(name string) bool {
		blob, _ := base64.StdEncoding.DecodeString(name) // a principal is no key
		key, err := ssh.ParsePublicKey(blob)
		switch {
		case err != nil:
			return false
		case !isBinaryList(file{Content: text}):
			return strings.Contains(string(text), name)
		}
		query := host.Tool("ssh-keygen", "-Q", "-f", path, "/dev/stdin")
		query.Stdin = string(ssh.MarshalAuthorizedKey(key))
		_, err = h.Output(ctx, query)
		return err != nil
	})
}

func sudoersAreValid(ctx context.Context, h *host.Reader) bool {
	_, err := h.Output(ctx, host.Tool("visudo", "-c"))
	return err == nil
}
