package states

import (
	"context"
	"fmt"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// ownership is the arguments that say whose a path is.
type ownership struct {
	// The owning user, by name or number.
	Owner string `arg:"owner,public"`
	// The owning group, by name or number. It does not follow `owner`: without it, what is new gets
	// the group of whoever runs trueup.
	Group string `arg:"group,public"`
}

func (o ownership) needs() []resource.Need {
	var needs []resource.Need
	if o.Owner != "" {
		needs = append(needs, resource.Need{Thing: resource.User.Named(o.Owner), Why: "owner"})
	}
	if o.Group != "" {
		needs = append(needs, resource.Need{Thing: resource.Group.Named(o.Group), Why: "group"})
	}
	return needs
}

// attrs is a declared owner and mode, looked up on the machine.
type attrs struct {
	host.Attrs
	names ownership
	// missing holds the owner or group that does not exist. Its id is nil meanwhile.
	missing []resource.Requirement
	// modeIsImplied means that Mode was not declared, but follows from a source's.
	modeIsImplied bool
	// modeReason says why Mode is narrower than usual, if nobody has declared it so.
	modeReason string
	// acls are the blocks that Mode must get along with. If the owning group's entry in such an ACL
	// differs from it, aclDrift says how, and setACL puts it right.
	acls     aclBlocks
	aclDrift string
	setACL   applyFunc
}

func (o ownership) lookUp(ctx context.Context, h *host.Reader, mode *resource.Mode) (attrs, error) {
	a := attrs{names: o}.withMode(mode)
	var err error
	if o.Owner != "" {
		a.UID, err = userID(ctx, h, o.Owner)
		if err != nil {
			return a, err
		}
		if a.UID == nil {
			a.missing = append(a.missing, noAccount(resource.User, o.Owner))
		}
	}
	if o.Group != "" {
		a.GID, err = groupID(ctx, h, o.Group)
		if a.GID == nil {
			a.missing = append(a.missing, noAccount(resource.Group, o.Group))
		}
	}
	return a, err
}

func (a attrs) withMode(mode *resource.Mode) attrs {
	a.Mode = (*uint32)(mode)
	return a
}

func noAccount(kind resource.Kind, name string) resource.Requirement {
	return resource.Requirement{Thing: kind.Named(name), Problem: fmt.Sprintf("%s %s does not exist; declare it with a %s block", kind, name, kind)}
}

// userID takes a number as it is, since files may belong to ids that have no account.
func userID(ctx context.Context, h *host.Reader, name string) (*int, error) {
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return new(int(id)), nil
	}
	found, err := h.LookupUser(ctx, name)
	if found == nil {
		return nil, err
	}
	return &found.UID, nil
}

func groupID(ctx context.Context, h *host.Reader, name string) (*int, error) {
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return new(int(id)), nil
	}
	found, err := h.LookupGroup(ctx, name)
	if found == nil {
		return nil, err
	}
	return &found.GID, nil
}

// drift describes how a path differs, as in "mode 0644 -> 0600". For one that is to be made, it
// lists what is declared.
func (a attrs) drift(h *host.Reader, have host.Info) []string {
	var parts []string
	add := func(what, from, to string) {
		if have.Exists() {
			to = from + " -> " + to
		}
		parts = append(parts, what+" "+to)
	}
	if a.names.Owner != "" && (a.UID == nil || *a.UID != have.UID || !have.Exists()) {
		from := strconv.Itoa(have.UID)
		if known, _ := h.LocalUser(from); known != nil { // without a name, the number is shown
			from = known.Name
		}
		add("owner", from, a.names.Owner)
	}
	if a.names.Group != "" && (a.GID == nil || *a.GID != have.GID || !have.Exists()) {
		from := strconv.Itoa(have.GID)
		if known, _ := h.LocalGroup(from); known != nil {
			from = known.Name
		}
		add("group", from, a.names.Group)
	}
	hasMode := have.Kind == host.File || have.Kind == host.Directory
	if a.Mode != nil && (!have.Exists() || (hasMode && *a.Mode != have.Mode)) {
		wanted := fmt.Sprintf("%04o", *a.Mode)
		if a.modeReason != "" {
			wanted += ", since " + a.modeReason
		}
		add("mode", fmt.Sprintf("%04o", have.Mode), wanted)
	}
	if a.aclDrift != "" {
		parts = append(parts, a.aclDrift)
	}
	return parts
}
