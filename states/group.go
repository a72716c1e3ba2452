package states

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A local group, through groupadd, groupmod and groupdel.
//
// Its members are declared with the `groups` of each `user`.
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

	// Its number; null if it is absent.
	FoundGID *int `out:"gid,same"`
}

var validAccountName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,31}\$?$`)

func checkAccountName(arg, name string) error {
	if _, err := strconv.Atoi(name); err == nil || !validAccountName.MatchString(name) {
		return resource.BadArg(arg, "%q is not a valid name: use up to 32 letters, digits and _ . @ -, and not digits alone", name)
	}
	return nil
}

func (g *group) Validate() error { return checkAccountName("name", g.Name) }

func (g *group) Relations() resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: resource.Group.Named(g.Name)}}, Removal: g.Ensure == absent}
	if g.GID != nil {
		r.Offers = []resource.Thing{resource.Group.Named(strconv.Itoa(*g.GID))}
	}
	r.Claims = append(r.Claims, idClaim("gid", g.GID, g.Name, g.Ensure)...)
	return r
}

// idClaim keeps two accounts from declaring one number.
func idClaim(kind resource.Kind, id *int, name, ensure string) []resource.Claim {
	if id == nil || ensure == absent {
		return nil
	}
	return []resource.Claim{{Thing: kind.Named(strconv.Itoa(*id)), Terms: "for " + name}}
}

func (g *group) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.LocalGroup(g.Name)
	switch {
	case err != nil, g.Ensure == absent && have == nil:
		return nil, err
	case g.Ensure == absent:
		return []resource.Change{toolChange("remove", "groupdel", "--", g.Name)}, nil
	case have != nil && (g.GID == nil || *g.GID == have.GID):
		return nil, nil
	}
	summary, argv := "create", []string{"groupadd"}
	if g.System {
		argv = append(argv, "--system")
	}
	if g.GID != nil {
		gid := strconv.Itoa(*g.GID)
		summary, argv = "create (gid "+gid+")", append(argv, "--gid", gid)
		if have != nil {
			summary, argv = fmt.Sprintf("set gid %d -> %s", have.GID, gid), []string{"groupmod", "--gid", gid}
		}
	}
	change := toolChange(summary, append(argv, "--", g.Name)...)
	change.Makes = g.Relations().Offers
	if g.GID != nil {
		if other, _ := h.LocalGroup(strconv.Itoa(*g.GID)); other != nil { // the table was read above
			change.Unsure = fmt.Sprintf("this fails while the group %s has gid %d", other.Name, other.GID)
		}
	}
	return []resource.Change{change}, nil
}

func (g *group) Produce(_ context.Context, h *host.Reader) error {
	have, err := h.LocalGroup(g.Name)
	if have != nil {
		g.FoundGID = &have.GID
	}
	return err
}
