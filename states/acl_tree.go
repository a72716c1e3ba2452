package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/posixacl"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// aclTree plans an acl block for its path, and for all below that if it is recursive.
type aclTree struct {
	*acl
	host   *host.Reader
	top    string
	blocks aclBlocks
	// ids has the user or group of each subject, also of those in the blocks further down.
	ids map[string]uint32

	// rewrite, if set, takes the place of the block's own edit.
	rewrite func(path string, old aclPair) aclPair

	files []resource.FileChange
	// set, removed and limited word what happens to entries, on any of the files.
	set, removed, limited []string
}

// aclPair is a path's access and default lists.
type aclPair struct{ access, inherited posixacl.ACL }

func decodeACLs(path string, info host.Info, acls host.ACLs) (aclPair, error) {
	access, accessErr := posixacl.Decode(acls.Access)
	inherited, defaultErr := posixacl.Decode(acls.Default)
	if err := cmp.Or(accessErr, defaultErr); err != nil {
		return aclPair{}, fmt.Errorf("read %s: %w", path, err)
	}
	return aclPair{access: access.WithMode(info.Mode), inherited: inherited}, nil
}

// lookUpNames gives each account that does not exist yet an id that no entry has.
func (t *aclTree) lookUpNames(ctx context.Context) (missing []resource.Requirement, err error) {
	blocks := []*acl{t.acl}
	if t.Recursive {
		blocks = append(blocks, t.blocks.below(t.top)...)
	}
	for _, block := range blocks {
		for _, entry := range block.entries {
			if entry.Name == "" {
				continue
			}
			kind := resource.User
			lookUp := userID
			if entry.Tag == posixacl.Group {
				kind = resource.Group
				lookUp = groupID
			}
			id, err := lookUp(ctx, t.host, entry.Name)
			if err != nil {
				return nil, err
			}
			t.ids[entry.Subject()] = math.MaxUint32 - 1 - uint32(len(t.ids))
			if id != nil {
				t.ids[entry.Subject()] = uint32(*id)
			} else if block == t.acl && t.Ensure == present {
				missing = append(missing, noAccount(kind, entry.Name))
			}
		}
	}
	return missing, nil
}

func (t *aclTree) key(entry posixacl.Entry) posixacl.Key {
	return posixacl.Key{Tag: entry.Tag, ID: t.ids[entry.Subject()]}
}

func (t *aclTree) walk(ctx context.Context, path string, info host.Info) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := t.plan(path, info)
	if errors.Is(err, fs.ErrNotExist) || (errors.Is(err, host.ErrNoACLs) && t.Ensure == absent) {
		return nil
	}
	if err != nil || !t.Recursive || info.Kind != host.Directory {
		return err
	}
	names, err := t.host.List(path)
	if err != nil {
		return err
	}
	for _, name := range names {
		child := filepath.Join(path, name)
		info, err := t.host.Stat(child)
		if err != nil {
			return err
		}
		if !info.Exists() || info.Kind == host.Symlink || t.excludes(strings.TrimPrefix(child, t.top+"/")) {
			continue
		}
		mounted, err := t.host.IsMountPoint(child)
		if err == nil && !mounted {
			err = t.walk(ctx, child, info)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (t *aclTree) plan(path string, info host.Info) error {
	acls, err := t.host.ACLs(path)
	if err != nil {
		return err
	}
	old, err := decodeACLs(path, info, acls)
	if err != nil {
		return err
	}
	next := t.edit(path, info, old)
	if maps.Equal(old.access, next.access) && maps.Equal(old.inherited, next.inherited) {
		return nil
	}
	t.describe(old.access, next.access, false)
	t.describe(old.inherited, next.inherited, true)
	mode := info.Mode&^0o777 | next.access.Mode()
	t.files = append(t.files, resource.FileChange{Path: path, Kind: info.Kind, AttrsOnly: true, Attrs: host.Attrs{Mode: &mode}})
	return nil
}

// edit returns a path's lists as they should be.
func (t *aclTree) edit(path string, info host.Info, old aclPair) aclPair {
	if t.rewrite != nil {
		return t.rewrite(path, old)
	}
	inner := t.blocks.between(t.top, path)
	if slices.ContainsFunc(inner, (*acl).clears) {
		return old
	}
	next := old
	next.access = t.editList(old.access, inner, false, info.Kind == host.Directory)
	for _, perms := range next.access.Base() {
		if perms&posixacl.Execute != 0 {
			next.access = t.editList(old.access, inner, false, true)
			break
		}
	}
	if info.Kind != host.Directory {
		return next
	}
	setsDefault := func(block *acl) bool {
		return block.Ensure == present && slices.ContainsFunc(block.entries, func(e posixacl.Entry) bool { return e.IsDefault })
	}
	switch {
	case t.clears() && !setsDefault(t.acl) && !slices.ContainsFunc(inner, setsDefault):
		next.inherited = nil
	case len(old.inherited) > 0:
		next.inherited = t.editList(old.inherited, inner, true, true)
	case setsDefault(t.acl):
		next.inherited = t.editList(next.access.Base(), inner, true, true)
	}
	return next
}

// editList leaves alone the entries that the inner blocks declare.
func (t *aclTree) editList(old posixacl.ACL, inner []*acl, isDefault, isExecutable bool) posixacl.ACL {
	theirs := map[posixacl.Key]bool{}
	for _, block := range inner {
		for _, entry := range block.entries {
			if entry.IsDefault == isDefault {
				theirs[t.key(entry)] = true
			}
		}
	}
	ours := posixacl.ACL{}
	for _, entry := range t.entries {
		if entry.MayExecute && isExecutable {
			entry.Perms |= posixacl.Execute
		}
		if entry.IsDefault == isDefault && !theirs[t.key(entry)] {
			ours[t.key(entry)] = entry.Perms
		}
	}
	if t.Ensure == absent {
		return old.Edit(nil, func(key posixacl.Key) bool {
			_, isNamed := ours[key]
			return isNamed || (t.clears() && !theirs[key])
		})
	}
	if mask := (posixacl.Key{Tag: posixacl.Mask}); theirs[mask] && old.HasMask() {
		ours[mask] = old[mask]
	}
	return old.Edit(ours, func(key posixacl.Key) bool { return t.clears() && !theirs[key] })
}

func (t *aclTree) describe(old, next posixacl.ACL, isDefault bool) {
	add := func(list *[]string, text string) {
		if !slices.Contains(*list, text) {
			*list = append(*list, text)
		}
	}
	if len(old) > 0 && len(next) == 0 {
		add(&t.removed, "the default ACL")
		return
	}
	declared := map[posixacl.Key]bool{}
	for _, entry := range t.entries {
		key := t.key(entry)
		if entry.IsDefault != isDefault || t.Ensure == absent {
			continue
		}
		declared[key] = true
		_, was := old[key]
		if _, is := next[key]; is && (!was || old[key] != next[key] || old.Effective(key) != next.Effective(key)) {
			add(&t.set, entry.String())
		}
	}
	for _, key := range old.Keys() {
		perms, stays := next[key]
		entry := posixacl.Entry{IsDefault: isDefault, Tag: key.Tag, Name: t.nameOf(key), Perms: perms}
		switch {
		case key.Tag == posixacl.Mask || declared[key]:
		case !stays:
			add(&t.removed, entry.Subject())
		case perms != old[key]:
			add(&t.limited, entry.String())
		}
	}
}

func (t *aclTree) nameOf(key posixacl.Key) string {
	if !key.IsNamed() {
		return ""
	}
	id := strconv.Itoa(int(key.ID))
	if user, _ := t.host.LocalUser(id); user != nil && key.Tag == posixacl.User { // without a name, the number is shown
		return user.Name
	}
	if group, _ := t.host.LocalGroup(id); group != nil && key.Tag == posixacl.Group {
		return group.Name
	}
	return id
}

func (t *aclTree) summary() string {
	var parts []string
	if t.set != nil {
		parts = append(parts, "set "+strings.Join(t.set, ", "))
	}
	if t.removed != nil {
		parts = append(parts, "remove "+strings.Join(t.removed, ", "))
	}
	if t.limited != nil {
		parts = append(parts, "keep the mask's limit as "+strings.Join(t.limited, ", "))
	}
	summary := strings.Join(parts, "; ")
	switch {
	case len(t.files) > 1:
		summary += fmt.Sprintf(" (on %d paths)", len(t.files))
	case t.files[0].Path != t.top:
		summary += " (on " + t.files[0].Path + ")"
	}
	return summary
}

// apply works each list out again, since the tree may be in use.
func (t *aclTree) apply(ctx context.Context, w *host.Writer) error {
	for _, file := range t.files {
		err := w.EditACLs(file.Path, func(info host.Info, acls host.ACLs) (host.ACLs, error) {
			old, err := decodeACLs(file.Path, info, acls)
			if err != nil {
				return acls, err
			}
			next := t.edit(file.Path, info, old)
			return host.ACLs{Access: next.access.Encode(), Default: next.inherited.Encode()}, nil
		})
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	return nil
}
