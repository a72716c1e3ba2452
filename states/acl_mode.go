package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/posixacl"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// aclBlocks has all the acl blocks of the states, by their paths without links.
type aclBlocks map[string][]*acl

func aclBlocksOf(h *host.Reader, declared resource.Declared) aclBlocks {
	if declared == nil {
		return nil
	}
	return *host.Shared(h, "", func() *aclBlocks {
		blocks := aclBlocks{}
		for thing, claimant := range declared.All(aclEntry) {
			path, err := h.RealPath(thing.Path)
			if block, ok := claimant.Resource.(*acl); ok && err == nil && !slices.Contains(blocks[path], block) { // its Plan reports the error
				blocks[path] = append(blocks[path], block)
			}
		}
		return &blocks
	})
}

// below returns the blocks for paths inside a directory.
func (b aclBlocks) below(dir string) (inside []*acl) {
	for path, blocks := range b {
		if strings.HasPrefix(path, dir+"/") {
			inside = append(inside, blocks...)
		}
	}
	return inside
}

// between returns the blocks that apply to path, and start further down than top.
func (b aclBlocks) between(top, path string) (found []*acl) {
	if len(path) > len(top) {
		found = slices.Clone(b[path])
	}
	for dir := range resource.Ancestors(path) {
		for _, block := range b[dir] {
			if len(dir) > len(top) && block.Recursive && !block.excludes(strings.TrimPrefix(path, dir+"/")) {
				found = append(found, block)
			}
		}
	}
	return found
}

// cover reports whether a block sets entries on a path.
func (b aclBlocks) cover(path string) bool {
	return len(b) > 0 && slices.ContainsFunc(b.between("", path), func(block *acl) bool { return block.Ensure == present })
}

// underACL returns the entry as it must be where an acl block sets entries. chmod would put the mode's group
// digit into the mask, and so take away what that block has given. It goes into the owning group's entry instead.
func (e entry) underACL(h *host.Reader, have host.Info) (entry, error) {
	blocks := e.attrs.acls
	e.attrs.acls = nil
	if len(blocks) == 0 || e.attrs.Mode == nil || e.attrs.modeIsImplied || (have.Kind != host.File && have.Kind != host.Directory) {
		return e, nil
	}
	path, err := h.RealPath(e.path)
	if err != nil || !blocks.cover(path) {
		return e, err
	}
	acls, err := h.ACLs(path)
	if errors.Is(err, host.ErrNoACLs) { // the acl block says so
		return e, nil
	}
	if err != nil {
		return e, err
	}
	lists, err := decodeACLs(path, have, acls)
	if err != nil || !lists.access.HasMask() {
		return e, err
	}
	group := posixacl.Key{Tag: posixacl.OwningGroup}
	wanted := posixacl.Perms(*e.attrs.Mode >> 3 & 7)
	next := lists.access
	if now := next.Effective(group); now != wanted {
		next = next.Edit(posixacl.ACL{group: wanted}, func(posixacl.Key) bool { return false })
		e.attrs.aclDrift = fmt.Sprintf("the group's permissions %s -> %s", now, wanted)
		e.attrs.setACL = func(_ context.Context, w *host.Writer) error {
			return w.EditACLs(path, func(_ host.Info, acls host.ACLs) (host.ACLs, error) {
				acls.Access = next.Encode()
				return acls, nil
			})
		}
	}
	e.attrs.Mode = new(*e.attrs.Mode&^0o070 | next.Mode()&0o070)
	return e, nil
}
