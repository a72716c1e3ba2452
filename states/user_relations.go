package states

import (
	"context"
	"path/filepath"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// wants lists the memberships, the keys and the home that another resource must not take away.
func (u *user) wants(known resource.Known) []resource.Part {
	if u.Ensure == absent {
		return nil
	}
	var parts []resource.Part
	for _, name := range slices.Concat(u.Groups, u.OptionalGroups) {
		parts = append(parts, resource.Part{Of: listedIn.Named(name), Name: u.Name})
	}
	for _, name := range slices.Concat(u.Groups, []string{u.Group}) {
		parts = append(parts, resource.Part{Of: membersOf.Named(name), Name: u.Name})
	}
	for _, key := range u.keys {
		parts = append(parts, resource.Part{Of: keysOf.Named(u.Name), Name: key.line})
		if !known.IsLate("home") {
			parts = append(parts, resource.Part{Of: resource.Path.Named(keysPath(u.expectedHome())), Name: key.line})
		}
	}
	if u.Home != "" && u.wantsHome(u.System, u.Home) && !known.IsLate("create_home") {
		parts = append(parts, wantPath(u.Home, u.Ensure)...)
	}
	return parts
}

func (u *user) bans(known resource.Known) []resource.Ban {
	groups := groupsOf.Named(u.Name)
	switch {
	case u.Ensure == absent:
		return []resource.Ban{{Of: groups, Covers: anything, Remedy: "Take the user out of the group's block."}}
	case u.Groups == nil || !u.ExclusiveGroups || known.IsLate("groups", "optional_groups"):
		return nil
	}
	return []resource.Ban{{
		Of: groups, Covers: allBut(slices.Concat(u.Groups, u.OptionalGroups)...),
		Remedy: "List the group in the user's groups too, or set exclusive_groups = false.",
	}}
}

func (u *user) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	const kept = resource.Presence | resource.Owner | resource.Permissions
	if u.Ensure == absent {
		return nil
	}
	home := u.expectedHome()
	isSystem := u.System
	if have, _ := h.LocalUser(u.Name); have != nil {
		isSystem = u.isSystem(have)
		if u.Home == "" {
			home = filepath.Clean(have.Home)
		}
	}
	var managed []resource.Managed
	if u.wantsHome(isSystem, home) {
		managed = append(managed, resource.Managed{Path: home, Own: kept, Below: kept})
	}
	if u.AuthorizedKeys.items != nil {
		managed = append(managed, managedInSSH(keysPath(home))...)
	}
	if u.ExpirePassword {
		managed = append(managed, wholly(firstPasswordPath(u.Name))...)
	}
	return managed
}
