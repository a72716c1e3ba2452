package states

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/posixacl"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ reclaimsItself = (*acl)(nil)

// maxACLOriginals is for how many paths of a tree it is recorded that they had an entry already.
const maxACLOriginals = 200

// aclTerms is an entry as its block has declared it. It is a stored format.
type aclTerms struct {
	Entry     string   `json:"entry"`
	Recursive bool     `json:"recursive,omitempty"`
	Exclude   []string `json:"exclude,omitempty"`
}

// aclAsFound is how a tree had one entry. It is a stored format. Its paths are what follows the tree's top.
type aclAsFound struct {
	Had map[string]posixacl.Perms `json:"had,omitempty"`
	// Defaults are the directories that had a default ACL.
	Defaults  []string `json:"defaults,omitempty"`
	IsTooMuch bool     `json:"too_much,omitempty"`
}

func (a *acl) Holdings(_ context.Context, h *host.Reader, known resource.Known) (holdings []resource.Holding) {
	resolved, _ := h.RealPath(a.Path) // Plan reports an error
	top := cmp.Or(resolved, a.Path)
	for i, entry := range a.entries {
		terms := aclTerms{Entry: a.Entries[i], Recursive: a.Recursive, Exclude: a.Exclude}
		holding := resource.Holding{Thing: aclEntry.Named(entry.Subject()).In(top), Way: resource.PutBack, Ends: a.Ensure == absent, Note: noteACLEntry}
		if a.WhySecret("exclude") != "" {
			terms.Exclude = nil
			holding.Way = resource.Leave
			holding.Why = "only a secret tells which paths it has left alone"
			holding.Note = nil
		}
		holding.Terms = resource.Encode(terms)
		holdings = append(holdings, holding)
	}
	if known.IsLate("entries") {
		holdings = append(holdings, resource.Holding{Thing: aclEntry.Named("").In(top), Unnamed: true})
	}
	return holdings
}

// treeOfEntry returns the tree of a block that declares only the held entry, and the key of that.
func treeOfEntry(ctx context.Context, h *host.Reader, held resource.Held) (*aclTree, posixacl.Entry, error) {
	terms, errTerms := resource.Decoded[aclTerms](held.Terms)
	entry, errEntry := posixacl.ParseEntry(terms.Entry)
	block := &acl{Path: held.Thing.Path, Ensure: absent, Recursive: terms.Recursive, Exclude: terms.Exclude, entries: []posixacl.Entry{entry}}
	tree := &aclTree{acl: block, host: h, top: block.Path, ids: map[string]uint32{}}
	_, err := tree.lookUpNames(ctx)
	return tree, entry, cmp.Or(errTerms, errEntry, err)
}

// visit walks the tree with another edit than its block's.
func (t *aclTree) visit(ctx context.Context, rewrite func(path string, old aclPair) aclPair) error {
	t.rewrite = rewrite
	info, err := t.host.Stat(t.top)
	if err != nil || !info.Exists() {
		return err
	}
	return t.walk(ctx, t.top, info)
}

func (p *aclPair) listOf(entry posixacl.Entry) *posixacl.ACL {
	if entry.IsDefault {
		return &p.inherited
	}
	return &p.access
}

func noteACLEntry(ctx context.Context, h *host.Reader, sight resource.Sight) (json.RawMessage, error) {
	if !sight.IsNew || sight.Provenance == resource.Unproven {
		return sight.Was, nil
	}
	tree, entry, err := treeOfEntry(ctx, h, sight.Held)
	if err != nil {
		return nil, err
	}
	found := aclAsFound{Had: map[string]posixacl.Perms{}}
	err = tree.visit(ctx, func(path string, old aclPair) aclPair {
		rel := strings.TrimPrefix(path, tree.top)
		found.IsTooMuch = found.IsTooMuch || len(found.Had) > maxACLOriginals || len(found.Defaults) > maxACLOriginals
		if perms, has := (*old.listOf(entry))[tree.key(entry)]; has && !found.IsTooMuch {
			found.Had[rel] = perms
		}
		if len(old.inherited) > 0 && entry.IsDefault && !found.IsTooMuch {
			found.Defaults = append(found.Defaults, rel)
		}
		return old
	})
	for _, other := range sight.Neighbours() { // an earlier entry may have brought the default ACLs
		if first, _ := resource.Decoded[*aclAsFound](other.Was); other.Thing.Kind == aclEntry && first != nil && strings.HasPrefix(other.Thing.Name, "default:") {
			found.Defaults = slices.DeleteFunc(found.Defaults, func(rel string) bool { return !slices.Contains(first.Defaults, rel) })
		}
	}
	if found.IsTooMuch {
		found = aclAsFound{IsTooMuch: true}
	}
	return resource.Encode(found), err
}

func (a *acl) Exists(ctx context.Context, h *host.Reader, held resource.Held) (isThere bool, _ error) {
	tree, entry, err := treeOfEntry(ctx, h, held)
	if err != nil {
		return false, err
	}
	tree.Recursive = tree.Recursive && held.Was != nil
	err = tree.visit(ctx, func(_ string, old aclPair) aclPair {
		_, has := (*old.listOf(entry))[tree.key(entry)]
		isThere = isThere || has
		tree.Recursive = tree.Recursive && !isThere
		return old
	})
	return isThere, err
}

// TakeBack leaves the paths on which somebody has changed the entry, or another block declares it.
func (a *acl) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	_, was, errHeld := decodeHeld[aclTerms, aclAsFound](held)
	tree, entry, err := treeOfEntry(ctx, h, held)
	switch {
	case errHeld != nil || err != nil:
		return nil, cmp.Or(errHeld, err)
	case was.IsTooMuch:
		return nil, resource.StaysForGood("more than %d paths had such entries before, too many to record", maxACLOriginals)
	}
	key := tree.key(entry)
	blocks := aclBlocksOf(h, a.declared)
	hasChanged := false
	err = tree.visit(ctx, func(path string, pair aclPair) aclPair {
		rel := strings.TrimPrefix(path, tree.top)
		list := pair.listOf(entry)
		now, has := (*list)[key]
		old, had := was.Had[rel]
		others := blocks.between("", path)
		switch {
		case !has || (had && now == old) || slices.ContainsFunc(others, func(b *acl) bool { return b.declares(entry.Subject()) }):
			return pair
		case now != entry.Perms && (!entry.MayExecute || now != entry.Perms|posixacl.Execute):
			hasChanged = true
			return pair
		case had:
			*list = list.Edit(withDeclaredMask(posixacl.ACL{key: old}, *list, others, entry), func(posixacl.Key) bool { return false })
		default:
			*list = list.Edit(withDeclaredMask(posixacl.ACL{}, *list, others, entry), func(other posixacl.Key) bool { return other == key })
		}
		isNeeded := slices.ContainsFunc(others, func(b *acl) bool {
			return slices.ContainsFunc(b.entries, func(e posixacl.Entry) bool { return e.IsDefault })
		})
		if entry.IsDefault && !isNeeded && !slices.Contains(was.Defaults, rel) && !slices.ContainsFunc(slices.Collect(maps.Keys(*list)), posixacl.Key.IsNamed) {
			*list = nil
		}
		return pair
	})
	switch {
	case err == nil && tree.files == nil && hasChanged:
		return nil, changedSince()
	case err != nil || tree.files == nil:
		return nil, err
	}
	return []resource.Change{{Summary: "take back " + entry.Subject() + " on " + tree.top, Files: tree.files, Apply: tree.apply}}, nil
}

// withDeclaredMask keeps the mask of a list as it is, if a block declares that.
func withDeclaredMask(set, list posixacl.ACL, blocks []*acl, like posixacl.Entry) posixacl.ACL {
	mask := posixacl.Entry{Tag: posixacl.Mask, IsDefault: like.IsDefault}
	if key := (posixacl.Key{Tag: posixacl.Mask}); list.HasMask() && slices.ContainsFunc(blocks, func(b *acl) bool { return b.declares(mask.Subject()) }) {
		set[key] = list[key]
	}
	return set
}
