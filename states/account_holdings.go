package states

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// reclaims is what a type is that holds more than paths.
type reclaims interface {
	resource.Holder
	resource.Reclaimer
}

var (
	_ reclaims = (*user)(nil)
	_ reclaims = (*group)(nil)
	_ reclaims = (*authorizedKey)(nil)

	_ resource.Prover = (*user)(nil)
	_ resource.Prover = (*group)(nil)
)

// membership is a user's place among the members of the group that it is named after.
const membership resource.Kind = "membership"

func membershipOf(user, group string) resource.Thing {
	return resource.Thing{Kind: membership, Name: group, User: user}
}

func holdMembership(user, group string) resource.Holding {
	return resource.Holding{Thing: membershipOf(user, group), Words: user + "'s membership of " + group, Way: resource.Revoke, By: "group"}
}

func (u *user) Holdings(ctx context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	markUID := func(_ context.Context, h *host.Reader) (json.RawMessage, error) {
		have, err := h.LocalUser(u.Name)
		return resource.Encode(cmp.Or(have, &host.User{}).UID), err
	}
	held := []resource.Holding{{Thing: resource.User.Named(u.Name), Way: resource.Remove, Ends: u.Ensure == absent, Mark: markUID}}
	if u.Ensure == absent {
		return held
	}
	for _, name := range slices.Concat(u.Groups, u.OptionalGroups) {
		held = append(held, holdMembership(u.Name, name))
	}
	if u.Group != "" && u.Group != u.Name {
		held = append(held, holdMembership(u.Name, u.Group))
	}
	if known.IsLate("group", "groups", "optional_groups") {
		held = append(held, resource.Holding{Thing: membershipOf(u.Name, ""), Unnamed: true})
	}
	if u.keys == nil && !known.IsLate("authorized_keys") {
		return held
	}
	path, _, _ := sshFile(ctx, h, u.Name, "authorized_keys") // Plan reports an error
	if u.Home != "" {
		path = keysPath(u.Home)
	}
	return append(held, holdKeys(h, u.Name, path, u.keys, present, known.IsLate("authorized_keys", "home"))...)
}

// Prove also names the account after its label, which is only a guess, so that one whose block is gone is at least listed.
func (*user) Prove(deed resource.Deed) []resource.Proof {
	guess := resource.Holding{Thing: resource.User.Named(deed.Label), Way: resource.Remove}
	return append(proveCreation(deed, resource.User), resource.Proof{Holding: guess, Provenance: resource.Unproven})
}

func (*user) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	have, err := h.LocalUser(held.Thing.Name)
	return have != nil, err
}

// TakeBack removes the account, and leaves its home.
func (u *user) TakeBack(_ context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	back := &user{Name: held.Thing.Name, Ensure: absent, declared: u.declared}
	have, err := h.LocalUser(back.Name)
	switch {
	case err != nil:
		return nil, err
	case held.Mark != nil && string(held.Mark) != string(resource.Encode(have.UID)):
		return nil, resource.StaysForGood("it has another uid than the account that trueup made")
	case have.UID == 0:
		return nil, resource.StaysForGood("it has uid 0")
	case h.CameThrough(have):
		return nil, resource.Stays("this run has logged in through it")
	}
	if why := cmp.Or(back.whyNeeded(h), unitRunningAs(h, back.Name, pruning), keeperOfAccess(h, have, pruning)); why != "" {
		return nil, resource.Stays("%s", why)
	}
	change, err := back.planAccountRemoval(h, have)
	if err != nil {
		return nil, err
	}
	change.Summary = strings.Replace(change.Summary, "remove", "remove the user "+back.Name, 1)
	if home, _ := h.Stat(have.Home); home.Exists() && home.UID == have.UID {
		change.Summary += "; its home " + have.Home + " stays"
	}
	remove := change.Apply
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		if err := retireUID(ctx, have); err != nil {
			return err
		}
		return remove(ctx, w)
	}
	return one(change, nil)
}

// keeperOfAccess says who else still gives an account a group or a key, or returns "".
func keeperOfAccess(h *host.Reader, account *host.User, pruning resource.Pruning) string {
	var things []resource.Thing
	groups, _ := h.GroupsOf(account.Name) // the account has been read from the same tables
	for _, g := range groups {
		things = append(things, membershipOf(account.Name, g.Name))
	}
	text, _ := readText(h, keysPath(account.Home)) // a file that cannot be read has no key of anybody's
	for _, line := range lines.Split(text).Lines {
		for _, held := range holdKeys(h, account.Name, keysPath(account.Home), []sshKey{{blob: blobOf(line)}}, present, false) {
			things = append(things, held.Thing)
		}
	}
	for _, thing := range things {
		if keeper := pruning.Keeper(thing); keeper != "" {
			return keeper + " needs it"
		}
	}
	return ""
}

// unitRunningAs says which of the administrator's units, other than those that go, runs as a user, or returns "".
func unitRunningAs(h *host.Reader, user string, pruning resource.Pruning) string {
	names, _ := h.List(adminUnitDir) // it may be missing
	for _, name := range names {
		if strings.HasSuffix(name, ".service") && systemd.UserOf(h, name) == user && !pruning.IsGoing(resource.Path.Named(systemd.FileOf(h, name))) {
			return name + " runs as that user"
		}
	}
	return ""
}

func (g *group) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	held := []resource.Holding{{Thing: resource.Group.Named(g.Name), Way: resource.Remove, Ends: g.Ensure == absent}}
	if g.Ensure == absent {
		return held
	}
	for _, name := range without(slices.Concat(g.Members, g.AddMembers), g.RemoveMembers) {
		held = append(held, holdMembership(name, g.Name))
	}
	if known.IsLate("members", "add_members") {
		held = append(held, resource.Holding{Thing: membershipOf("", ""), Unnamed: true})
	}
	return held
}

func (*group) Prove(deed resource.Deed) []resource.Proof { return proveCreation(deed, resource.Group) }

func (*group) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	have, err := h.LocalGroup(held.Thing.Name)
	if have == nil || held.Thing.Kind != membership {
		return have != nil, err
	}
	member, err := h.LocalUser(held.Thing.User)
	return slices.Contains(have.Members, held.Thing.User) || (member != nil && member.GID == have.GID), err
}

// TakeBack ends a membership, or removes a group that nobody is in.
func (*group) TakeBack(_ context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	have, err := h.LocalGroup(name)
	switch member := held.Thing.User; {
	case err != nil:
		return nil, err
	case held.Thing.Kind != membership:
	case slices.Contains(have.Members, member):
		return []resource.Change{toolChange("take "+member+" out of the group "+name, "gpasswd", "--delete", member, "--", name)}, nil
	case pruning.IsGoing(resource.User.Named(member)):
		return nil, nil
	default:
		return nil, resource.Stays("it is the account's primary group; give that another")
	}
	users, err := h.LocalUsers(func(u *host.User) bool {
		isMember := slices.Contains(have.Members, u.Name) && !pruning.IsGone(membershipOf(u.Name, name))
		return (u.GID == have.GID || isMember) && !pruning.IsGone(resource.User.Named(u.Name))
	})
	if err != nil || users == nil {
		return []resource.Change{toolChange("remove the group "+name, "groupdel", "--", name)}, err
	}
	return nil, &resource.StaysError{Why: users[0].Name + " is in it", Quietly: true, MayPass: true}
}

func (a *authorizedKey) Holdings(ctx context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	path := a.Path
	if path == "" {
		path, _, _ = sshFile(ctx, h, a.User, "authorized_keys") // Plan reports an error
	}
	return holdKeys(h, a.User, path, a.keys, a.Ensure, known.IsLate("key"))
}

// holdKeys returns the holdings of a user's keys in a file. A key is known by its fingerprint, which is no secret.
func holdKeys(h *host.Reader, user, path string, keys []sshKey, ensure string, isLate bool) (held []resource.Holding) {
	if target, err := h.RealPath(path); err == nil {
		path = target
	}
	for _, key := range keys {
		fingerprint := fingerprintOf(key.blob)
		held = append(held, resource.Holding{
			Thing: resource.Thing{Kind: resource.AuthorizedKey, Name: fingerprint, Path: path}, Words: "key " + fingerprint + " of " + user,
			Way: resource.Revoke, By: "authorized_key", Ends: ensure == absent,
		})
	}
	if isLate {
		held = append(held, resource.Holding{Thing: resource.Thing{Kind: resource.AuthorizedKey}, Unnamed: true})
	}
	return held
}

// fingerprintOf returns what ssh-keygen -l shows for a key.
func fingerprintOf(blob string) string {
	raw, _ := base64.StdEncoding.DecodeString(blob) // what is no key only needs some name
	sum := sha256.Sum256(raw)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

// hasKey works out the fingerprint of each line only once in a run.
func hasKey(h *host.Reader, fingerprint string) func(line string) bool {
	known := host.Shared(h, "the fingerprints of lines", func() *sync.Map { return &sync.Map{} })
	fingerprint = strings.TrimSuffix(fingerprint, withOptions)
	return func(line string) bool {
		own, isKnown := known.Load(line)
		if !isKnown {
			own = ""
			if blob := blobOf(line); blob != "" {
				own = fingerprintOf(blob)
			}
			known.Store(strings.Clone(line), own)
		}
		return own == fingerprint
	}
}

func (*authorizedKey) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	text, err := readText(h, held.Thing.Path)
	return slices.ContainsFunc(lines.Split(text).Lines, hasKey(h, held.Thing.Name)), err
}

// TakeBack removes every line with the key, whatever its options, except one that a declared block needs.
func (*authorizedKey) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	path := held.Thing.Path
	without := func(text string, gone ...string) string {
		t := lines.Split(text)
		t.Remove(func(line string) bool { return slices.Contains(gone, line) })
		return t.String()
	}
	text, err := readText(h, path)
	if err != nil {
		return nil, err
	}
	isOwn := hasKey(h, held.Thing.Name)
	var (
		gone     []string
		objector string
	)
	left := text
	for _, line := range lines.Split(text).Lines {
		if !isOwn(line) {
			continue
		}
		next := without(left, line)
		against := pruning.Objector(ctx, path, unedited{text: next}.planned())
		if against == "" {
			gone = append(gone, line)
			left = next
		}
		objector = cmp.Or(objector, against)
	}
	if gone == nil {
		return nil, whyNothing(objector)
	}
	if err := checkKeysUnshared(pruning, path, text, left); err != nil {
		return nil, err
	}
	e := keyFile(path, func(text string) string { return without(text, gone...) })
	e.summary = "remove the key " + strings.TrimSuffix(held.Thing.Name, withOptions) + " from " + filepath.Clean(path)
	return e.plan(h)
}
