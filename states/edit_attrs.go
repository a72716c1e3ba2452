package states

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// changedAttrs is how edits have changed a file's owner and mode. It is a stored format.
type changedAttrs struct {
	Found fileAttrs `json:"found"`
	Set   fileAttrs `json:"set"`
	// Digests are those of what it held until then, with and without the lines of edits. Any other text
	// may have been put there in the trust that it stays as private as it is.
	Digests []string `json:"sha256,omitempty"`
}

type fileAttrs struct {
	Mode uint32 `json:"mode"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
}

func digestOfText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// isPublic reports whether everyone may read a file.
func isPublic(h *host.Reader, path string, info host.Info) bool {
	for dir := range resource.Ancestors(path) {
		if above, err := h.Stat(dir); err != nil || above.Mode&0o001 == 0 {
			return false
		}
	}
	return info.Mode&0o004 != 0
}

// noteAttrs records the owner and the mode that a block is about to replace.
func (n *editNotes) noteAttrs(ctx context.Context, h *host.Reader, p *heldPart, sight resource.Sight) error {
	info := n.now.info
	if !info.Exists() || p.IsCreated {
		return nil
	}
	wanted, err := n.owner.lookUp(ctx, h, n.mode)
	have := fileAttrs{Mode: info.Mode, UID: info.UID, GID: info.GID}
	set := fileAttrs{Mode: *cmp.Or(wanted.Mode, &have.Mode), UID: *cmp.Or(wanted.UID, &have.UID), GID: *cmp.Or(wanted.GID, &have.GID)}
	switch {
	case err != nil || set == have:
		return err
	case p.Attrs != nil:
		p.Attrs = &changedAttrs{Found: p.Attrs.Found, Set: set, Digests: p.Attrs.Digests}
		return nil
	}
	p.Attrs = &changedAttrs{Found: have, Set: set}
	base := n.now.before
	earlier := withoutForebears(neighboursOf(h, sight.Held), nil)
	if !sight.IsNew {
		earlier = append(earlier, p)
	}
	for _, other := range earlier {
		if trace, starts := other.traceIn(base); starts != nil && !slices.Contains(starts, -1) {
			base = viewOf(base.Join(trace.Revert(base.Text, starts, nil), p.Unended))
		}
	}
	if !sight.IsSecret(n.now.before.text) {
		p.Attrs.Digests = slices.Compact([]string{digestOfText(n.now.before.text), digestOfText(base.text)})
	}
	return nil
}

// attrsAsFound returns the owner and the mode to put back, if the file is left with some text. One is
// opened to others only if it then holds what it did when they could read it.
func (u *unedit) attrsAsFound(text string) (back host.Attrs) {
	if u.Attrs == nil {
		return back
	}
	hasSecret := u.IsHidden || u.pruning.HoldsSecret(u.path)
	for _, other := range u.neighbours {
		if other.Attrs != nil && u.pruning.Keeper(other.thing) != "" {
			return back
		}
		hasSecret = hasSecret || other.IsHidden
	}
	mayOpen := !hasSecret && slices.Contains(u.Attrs.Digests, digestOfText(text))
	found := u.Attrs.Found
	set := u.Attrs.Set
	if u.info.Mode == set.Mode && found.Mode != set.Mode && (mayOpen || found.Mode&^set.Mode == 0) {
		back.Mode = &found.Mode
	}
	if u.info.UID == set.UID && found.UID != set.UID && mayOpen {
		back.UID = &found.UID
	}
	if u.info.GID == set.GID && found.GID != set.GID && mayOpen {
		back.GID = &found.GID
	}
	return back
}

// attrsByID returns an owner and a group as if they had been declared by number.
func attrsByID(ids host.Attrs) attrs {
	a := attrs{Attrs: ids}
	if ids.UID != nil {
		a.names.Owner = strconv.Itoa(*ids.UID)
	}
	if ids.GID != nil {
		a.names.Group = strconv.Itoa(*ids.GID)
	}
	return a
}
