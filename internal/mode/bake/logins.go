package bake

import (
	"context"
	"maps"
	"slices"
	"strings"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// logins plans the removal of the build users' ways in, and finds those that remain.
type logins struct {
	// users are the build users. before has the accounts as the builder had them, by name.
	users  []string
	before map[string]*account
	// declared has the passwords and keys of the resources that this bake has carried out.
	declared               map[resource.Thing]bool
	touches, declaresWhole func(path string) bool

	steps []step
	left  []wayIn
}

// planLogins takes the steps that come before its own, so as not to warn of what those remove.
func (b *baker) planLogins(ctx context.Context, earlier []step) ([]step, error) {
	now, err := readAccounts(ctx, b.SealUsers)
	if err != nil {
		return nil, err
	}
	l := &logins{
		users: b.SealUsers, before: b.builder.accounts, declared: map[resource.Thing]bool{},
		touches: b.states.Touches, declaresWhole: b.states.DeclaresWhole,
	}
	admits := b.states.Admits()
	for _, result := range b.outcome.Report.Resources {
		for _, way := range admits[result.Address] {
			l.declared[way] = l.declared[way] || result.Status != event.Skipped
		}
	}
	l.plan(ctx, now)
	l.planHashCopies()
	b.warnOfWaysIn(slices.Concat(l.left, b.credentialsLeft(now, slices.Concat(earlier, l.steps)), b.otherWaysIn()))
	return l.steps, nil
}

func (l *logins) plan(ctx context.Context, now map[string]*account) {
	keys, identities := l.buildSecrets()
	seen := map[string]bool{}
	unseen := func(files map[string]string) []string {
		paths := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(path string) bool { return seen[path] })
		for _, path := range paths {
			seen[path] = true
		}
		return paths
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(name string) bool { return name == newUsers })
	// Users may share a file, which is then judged as that of the first: a build user, if one is among them.
	for _, name := range slices.Concat(l.users, []string{"root"}, names, []string{newUsers}) {
		a := now[name]
		if a == nil || seen[name] {
			continue
		}
		seen[name] = true
		l.planPassword(ctx, a)
		for _, path := range unseen(a.lists) {
			l.planList(a, path, keys)
		}
		for _, path := range unseen(a.identities) {
			if identities[a.identities[path]] && !l.touches(path) {
				l.steps = append(l.steps, remove(path))
			}
		}
		for _, home := range a.homes {
			l.planKeyCopies(home, keys, identities)
		}
		for _, err := range a.unread {
			l.left = append(l.left, wayIn{what: "keys of " + name + " that cannot be checked", remedy: "Cannot " + err.Error() + "."})
		}
		if name == "root" || slices.Contains(l.users, name) {
			l.planHistories(a)
		}
	}
}

// buildSecrets returns the keys that the build users came with, by their base64, and the texts of their id_* files.
func (l *logins) buildSecrets() (keys, identities map[string]bool) {
	keys = map[string]bool{}
	identities = map[string]bool{}
	for _, name := range l.users {
		a := l.before[name]
		texts := slices.Collect(maps.Values(a.identities))
		for _, text := range texts {
			identities[text] = true
		}
		for path, text := range a.lists {
			if !slices.Contains(a.shared, path) {
				texts = append(texts, text)
			}
		}
		for line := range strings.Lines(strings.Join(texts, "\n")) {
			if blob, _ := keyOn(line); blob != "" {
				keys[blob] = true
			}
		}
	}
	return keys, identities
}

func (l *logins) planPassword(ctx context.Context, a *account) {
	isLocked := a.hash == "x" || strings.HasPrefix(a.hash, "!") || strings.HasPrefix(a.hash, "*")
	switch {
	case l.declared[resource.Thing{Kind: resource.Password, User: a.Name}]:
	case slices.Contains(l.users, a.Name) && l.isBuildHash(a):
		// A lock would leave the hash to be cracked, and without PAM sshd refuses a locked user's keys too.
		l.steps = append(l.steps, step{summary: "remove the password of " + a.Name, do: func() error {
			h := host.NewReader()
			defer h.Close()
			_, err := h.Output(ctx, host.Tool("usermod", "--password", "*", "--", a.Name))
			return err
		}})
	case a.hash == "":
		l.left = append(l.left, wayIn{what: a.Name + " needs no password", remedy: passwordRemedy})
	case !isLocked:
		l.left = append(l.left, wayIn{what: "the password of " + a.Name, remedy: passwordRemedy})
	case strings.HasPrefix(a.hash, "!") && isHash(a.hash):
		l.left = append(l.left, wayIn{what: "the locked password of " + a.Name, remedy: "User-data can unlock it. " + passwordRemedy})
	}
}

// isBuildHash reports whether a build user still has the password that they came with, locked or not.
func (l *logins) isBuildHash(a *account) bool {
	hash := strings.TrimLeft(a.hash, "!*")
	if hash == "" || hash == "x" {
		return a.hash == "" && l.before[a.Name].hash == ""
	}
	return hash == strings.TrimLeft(l.before[a.Name].hash, "!*")
}

// planList takes the build keys out of one of a user's lists.
func (l *logins) planList(a *account, path string, buildKeys map[string]bool) {
	if l.declaresWhole(path) {
		return
	}
	earlier := ""
	if before := l.before[a.Name]; before != nil {
		earlier = before.lists[path]
	}
	isBuildUsers := slices.Contains(l.users, a.Name) && !slices.Contains(a.shared, path)
	kept := ""
	for line := range strings.Lines(a.lists[path]) {
		blob, label := keyOn(line)
		isNew := !strings.Contains(earlier, strings.TrimSpace(line))
		switch {
		case blob != "" && l.declared[resource.Thing{Kind: resource.AuthorizedKey, Name: blob, User: a.Name}]:
		case buildKeys[blob], isBuildUsers && !isNew:
			continue
		case blob != "" && (!isNew || (!l.touches(path) && !l.declared[resource.Thing{Kind: resource.AuthorizedKey, User: a.Name}])):
			l.left = append(l.left, keyWayIn(a, path, blob, label))
		}
		kept += line
	}
	switch {
	case kept == a.lists[path]:
	case kept == "" && !slices.Contains(a.shared, path):
		l.steps = append(l.steps, remove(path))
	default:
		l.steps = append(l.steps, step{summary: "remove the builder's keys from " + path, do: func() error { return rewrite(path, kept) }})
	}
}
