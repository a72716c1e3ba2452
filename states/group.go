package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A local group, through groupadd, groupmod and groupdel.
//
// Declare its members either here or with the `groups` of each `user`.
//
//	group "deploy" {
//	  gid = 2100
//	}
type group struct {
	// The group's name.
	Name string `arg:"name,label"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its number. Files that have the old one keep it.
	GID *int `arg:"gid"`
	// Pick the number of a new group from the range for system groups.
	System bool `arg:"system" default:"false"`
	// All of its members, who must exist. Users whose primary group it is need not be listed.
	Members []string `arg:"members,public"`
	// Users who must be among its members.
	AddMembers []string `arg:"add_members,public"`
	// Users who must not be among its members.
	RemoveMembers []string `arg:"remove_members,public"`

	// Its number; null if it is absent.
	FoundGID *int `out:"gid,same"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Producer
} = (*group)(nil)

func (g *group) Validate(known resource.Known) error {
	errs := []error{checkAccountName("name", g.Name)}
	for _, name := range g.Members {
		errs = append(errs, checkAccountName("members", name))
	}
	for _, name := range g.AddMembers {
		errs = append(errs, checkAccountName(blame(known, "members", "add_members"), name))
	}
	return errors.Join(errs...)
}

func (g *group) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: resource.Group.Named(g.Name)}}, Removal: g.Ensure == absent}
	if g.GID != nil {
		r.Offers = []resource.Thing{resource.Group.Named(strconv.Itoa(*g.GID))}
	}
	for _, name := range slices.Concat(g.Members, g.AddMembers) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.User.Named(name), Why: "member"})
	}
	r.Claims = append(r.Claims, idClaim("gid", g.GID, g.Name, g.Ensure)...)
	members := membersOf.Named(g.Name)
	if g.Ensure == absent {
		r.Bans = []resource.Ban{{Of: members, Covers: anything, Remedy: "Take the group out of the user's block."}}
		return r
	}
	wanted := without(slices.Concat(g.Members, g.AddMembers), g.RemoveMembers)
	if !known.IsLate("remove_members") {
		for _, name := range wanted {
			r.Wants = append(r.Wants, resource.Part{Of: groupsOf.Named(name), Name: g.Name})
		}
	}
	banned := among(g.RemoveMembers...)
	if g.Members != nil && !known.IsLate("members", "add_members") {
		banned = allBut(wanted...)
	}
	r.Bans = []resource.Ban{{Of: listedIn.Named(g.Name), Covers: banned, Remedy: "Make the two lists agree, or use add_members."}}
	return r
}

// groupsOf is the groups that list a user. listedIn is the users that a group lists, and membersOf
// the users who cannot do without it.
const (
	groupsOf  resource.Kind = "groups of"
	listedIn  resource.Kind = "members of"
	membersOf resource.Kind = "users of the group"
)

func (g *group) Produce(_ context.Context, h *host.Reader) error {
	have, err := h.LocalGroup(g.Name)
	if have != nil {
		g.FoundGID = &have.GID
	}
	return err
}

func (g *group) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.LocalGroup(g.Name)
	if err != nil {
		return nil, err
	}
	s := steps{changes: g.planAccount(h, have)}
	if g.Ensure == present {
		s.add(g.planMembers(ctx, h, cmp.Or(have, &host.Group{})))
	}
	return s.result()
}

// idClaim keeps two accounts from declaring one number.
func idClaim(kind resource.Kind, id *int, name, ensure string) []resource.Claim {
	if id == nil || ensure == absent {
		return nil
	}
	return []resource.Claim{{Thing: kind.Named(strconv.Itoa(*id)), Terms: "for " + name}}
}

func (g *group) planMembers(ctx context.Context, h *host.Reader, have *host.Group) ([]resource.Change, error) {
	from := slices.Compact(slices.Sorted(slices.Values(have.Members)))
	to := g.Members
	if to == nil {
		to = from
	}
	to = slices.DeleteFunc(slices.Concat(to, g.AddMembers), func(name string) bool { return slices.Contains(g.RemoveMembers, name) })
	to = slices.Compact(slices.Sorted(slices.Values(to)))
	if slices.Equal(from, to) {
		return nil, nil
	}
	list := strings.Join(to, ",")
	summary := "set members " + cmp.Or(strings.Join(from, ","), "none") + " -> " + cmp.Or(list, "none")
	change := toolChange(summary, "gpasswd", "--members", list, "--", g.Name)
	for _, name := range to {
		found, err := h.LookupUser(ctx, name)
		if err != nil {
			return nil, err
		}
		if found == nil {
			change.Missing = append(change.Missing, noAccount(resource.User, name))
		}
	}
	return []resource.Change{change}, nil
}

func (g *group) planAccount(h *host.Reader, have *host.Group) []resource.Change {
	switch {
	case g.Ensure == absent && have == nil:
		return nil
	case g.Ensure == absent:
		return []resource.Change{toolChange("remove", "groupdel", "--", g.Name)}
	case have != nil && (g.GID == nil || *g.GID == have.GID):
		return nil
	}
	summary := "create"
	argv := []string{"groupadd"}
	if g.System {
		argv = append(argv, "--system")
	}
	if g.GID != nil {
		gid := strconv.Itoa(*g.GID)
		summary = "create (gid " + gid + ")"
		argv = append(argv, "--gid", gid)
		if have != nil {
			summary = fmt.Sprintf("set gid %d -> %s", have.GID, gid)
			argv = []string{"groupmod", "--gid", gid}
		}
	}
	change := toolChange(summary, append(argv, "--", g.Name)...)
	change.Makes = g.Relations(resource.Known{}).Offers
	if have != nil {
		change.Renumbers = []resource.Thing{resource.Group.Named(g.Name)}
	}
	if g.GID != nil {
		if other, _ := h.LocalGroup(strconv.Itoa(*g.GID)); other != nil { // the table was read above
			change.DeferReason = fmt.Sprintf("this fails while the group %s has gid %d", other.Name, other.GID)
		}
	}
	return []resource.Change{change}
}
