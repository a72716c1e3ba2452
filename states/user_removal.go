package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// formerHome is the home of a removed account, for as long as that is still to go. It is a stored format.
type formerHome struct {
	Path string `json:"path"`
	UID  int    `json:"uid"`
}

func (u *user) formerHomeKey() string { return "the home of the removed user " + u.Name }

// planRemoval checks all that it can, and then removes the account before the home.
func (u *user) planRemoval(ctx context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	switch {
	case have == nil:
		return u.planFormerHome(ctx, h)
	case have.UID == 0:
		return nil, fmt.Errorf("%s has uid 0, and is not removed", u.Name)
	case h.CameThrough(have):
		return nil, fmt.Errorf("this run has logged in through %s, so that account is not removed; run it from another", u.Name)
	}
	if why := u.whyNeeded(h); why != "" {
		return nil, fmt.Errorf("%s is not removed, since %s", u.Name, why)
	}
	var s steps
	s.add(one(u.planAccountRemoval(h, have)))
	if u.RemoveHome {
		s.add(u.planHomeRemoval(h, formerHome{Path: have.Home, UID: have.UID}))
	}
	return s.result()
}

// whyNeeded names a service that could not run without the account, or returns "".
func (u *user) whyNeeded(h *host.Reader) string {
	for unit, service := range u.declared.All(resource.Unit) {
		_, isRewritten := u.declared.Claimant(resource.Path.Named(systemd.FileOf(h, unit.Name)))
		switch {
		case service.Removal:
		case u.Name == "sshd" && slices.Contains(systemd.ProgramsOf(h, unit.Name), h.Which("sshd")):
			return "nobody could log in through " + service.Address + " without it"
		case !isRewritten && systemd.UserOf(h, unit.Name) == u.Name:
			return service.Address + " runs as that user; stop it, or give it another"
		}
	}
	return ""
}

// planFormerHome finishes a removal that has got as far as the account.
func (u *user) planFormerHome(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if !u.RemoveHome {
		return nil, nil
	}
	former, err := resource.Recall[formerHome](ctx, u.formerHomeKey())
	if err != nil || former.Path == "" {
		return nil, err
	}
	if home, err := h.Stat(former.Path); err != nil || home.UID != former.UID { // it has passed to someone else
		return nil, err
	}
	return u.planHomeRemoval(h, former)
}

func (u *user) planHomeRemoval(h *host.Reader, home formerHome) ([]resource.Change, error) {
	have, err := h.Stat(home.Path)
	if err != nil || !have.Exists() {
		return nil, err
	}
	others, err := h.LocalUsers(func(other *host.User) bool { return other.Name != u.Name && lang.Within(other.Home, home.Path) })
	switch {
	case err != nil:
		return nil, err
	case have.UID != home.UID:
		return nil, fmt.Errorf("%s does not belong to %s, so it is not removed; leave remove_home out", home.Path, u.Name)
	case resource.IsSystemDir(home.Path):
		return nil, fmt.Errorf("%s is a system directory, so it is not removed; leave remove_home out", home.Path)
	case others != nil:
		return nil, fmt.Errorf("%s is or holds the home of %s, so it is not removed; leave remove_home out", home.Path, others[0].Name)
	}
	change, err := entry{path: home.Path, label: home.Path}.removal(h, have)
	if err != nil {
		return nil, err
	}
	remove := change.Apply
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		if err := remove(ctx, w); err != nil {
			return err
		}
		return resource.Remember[formerHome](ctx, u.formerHomeKey(), nil)
	}
	return one(change, nil)
}

func (u *user) planAccountRemoval(h *host.Reader, have *host.User) (*resource.Change, error) {
	twins, err := h.LocalUsers(func(other *host.User) bool { return other.UID == have.UID && other.Name != u.Name })
	if err != nil {
		return nil, err
	}
	removal := accountRemoval{User: have, sharesUID: twins != nil}
	change := &resource.Change{Summary: "remove", PlanAgain: u.RemoveHome}
	if running, err := h.ProcessesOf(have.UID); err != nil {
		return nil, err
	} else if running != nil && !removal.sharesUID {
		change.Summary += ", after ending any process of its own"
	}
	own, goes, err := u.ownGroup(h, have)
	if err != nil {
		return nil, err
	}
	if goes {
		change.Removes = []resource.Thing{resource.Group.Named(u.Name)}
	} else {
		removal.keptGroup = own
	}
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		if u.RemoveHome { // once the account is gone, nothing else says where that is
			if err := resource.Remember(ctx, u.formerHomeKey(), &formerHome{Path: have.Home, UID: have.UID}); err != nil {
				return err
			}
		}
		return removal.apply(ctx, w)
	}
	return change, nil
}

var userGroupsEnabled = lazy.Regexp(`(?mi)^\s*USERGROUPS_ENAB\s+"?yes`)

// ownGroup returns the user's primary group if that has their name, and whether it goes with them.
func (u *user) ownGroup(h *host.Reader, have *host.User) (own *host.Group, goes bool, err error) {
	own, err = h.LocalGroup(u.Name)
	if err != nil || own == nil || own.GID != have.GID {
		return nil, false, err
	}
	others, errUsers := h.LocalUsers(func(other *host.User) bool { return other.GID == own.GID && other.Name != u.Name })
	settings, errSettings := readText(h, "/etc/login.defs")
	block, declared := u.declared.Claimant(resource.Group.Named(u.Name))
	hasMembers := slices.ContainsFunc(own.Members, func(name string) bool { return name != u.Name })
	needed := others != nil || hasMembers || (declared && !block.Removal)
	return own, !needed && userGroupsEnabled().MatchString(settings), errors.Join(errUsers, errSettings)
}

// accountRemoval is the removal of one account.
type accountRemoval struct {
	*host.User
	// sharesUID means that the processes may be another account's, so they are left.
	sharesUID bool
	// keptGroup is a group that must stay although userdel may take it.
	keptGroup *host.Group
}

func (r accountRemoval) apply(ctx context.Context, w *host.Writer) error {
	if err := r.shutOut(ctx, w); err != nil {
		return err
	}
	err := r.endProcesses(ctx, w)
	if err == nil {
		err = r.userdel(ctx, w)
	}
	if err != nil {
		return fmt.Errorf("%s can no longer log in, but is not removed: %w", r.Name, err)
	}
	// Until now, systemd could start a service of theirs again.
	return errors.Join(r.restoreGroup(ctx, w), r.endProcesses(ctx, w), w.Remove(firstPasswordPath(r.Name)))
}

// shutOut keeps new sessions from starting. A lock stops only the password; expiry also stops keys, su and cron.
func (r accountRemoval) shutOut(ctx context.Context, w *host.Writer) error {
	argv := []string{"usermod", "--lock"}
	if shadowed, _ := w.Exists("/etc/shadow"); shadowed { // without it, nothing can expire
		argv = append(argv, "--expiredate", "1970-01-02")
	}
	if err := runTool(ctx, w, append(argv, "--", r.Name)...); err != nil {
		return err
	}
	return w.Remove("/var/lib/systemd/linger/" + r.Name)
}

func (r accountRemoval) endProcesses(ctx context.Context, w *host.Writer) error {
	if r.sharesUID {
		return nil
	}
	running, err := w.ProcessesOf(r.UID)
	if err != nil || running == nil {
		return err
	}
	event.Note(ctx, fmt.Sprintf("ending the processes of %s: %v", r.Name, running[:min(len(running), 10)]))
	return w.EndProcessesOf(ctx, r.UID)
}

func (r accountRemoval) userdel(ctx context.Context, w *host.Writer) error {
	const inUse = 8
	out, err := w.Run(ctx, host.Tool("userdel", "--", r.Name))
	if err != nil {
		return err
	}
	if out.Code == inUse { // by processes that are not this account's to lose
		return runTool(ctx, w, "userdel", "--force", "--", r.Name)
	}
	return out.Err("userdel")
}

func (r accountRemoval) restoreGroup(ctx context.Context, w *host.Writer) error {
	if r.keptGroup == nil {
		return nil
	}
	if group, err := w.LocalGroup(r.Name); err != nil || group != nil {
		return err
	}
	return runTool(ctx, w, "groupadd", "--non-unique", "--gid", strconv.Itoa(r.keptGroup.GID), "--", r.Name)
}
