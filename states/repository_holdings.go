package states

import (
	"context"
	"path/filepath"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ resource.Holder    = (*aptRepository)(nil)
	_ resource.Holder    = (*rpmRepository)(nil)
	_ resource.Protector = (*aptRepository)(nil)
)

// holdKeyring ends the holding where the block has no key, since it then removes the file.
func (s *signing) holdKeyring(known resource.Known, ensure, path string) []resource.Holding {
	return holdPaths(presentIf(ensure != absent && (s.hasKey() || known.IsLate("key", "key_url"))), path)
}

func (a *aptRepository) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	sources, keyring, legacy := a.paths()
	_, login := pkgmgr.SplitAptLogin(a.URL)
	held := append(a.holdKeyring(known, a.Ensure, keyring), resource.Holding{
		Thing: resource.Path.Named(a.loginPath()), Way: resource.Remove, Ends: a.Ensure == absent || (login == "" && !known.IsLate("url")),
	})
	return append(append(held, holdPaths(absent, legacy)...), holdPaths(a.Ensure, sources)...)
}

func (*aptRepository) Prove(deed resource.Deed) []resource.Proof { return provesPaths{}.Prove(deed) }

func (r *rpmRepository) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	dir := yumRepos
	if system, _ := h.OS(); system.Family == "suse" { // Plan reports an error
		dir = zyppRepos
	}
	return append(r.holdKeyring(known, r.Ensure, r.keyring()), holdPaths(r.Ensure, dir+r.Name+".repo")...)
}

func (*rpmRepository) Prove(deed resource.Deed) []resource.Proof { return provesPaths{}.Prove(deed) }

// Protect keeps a keyring that a list of repositories still names, for apt and for rpm.
func (*aptRepository) Protect(_ context.Context, h *host.Reader, thing resource.Thing, changes []resource.Change, pruning resource.Pruning) error {
	if dir := filepath.Dir(thing.Name); (dir != "/etc/apt/keyrings" && dir != "/etc/pki/rpm-gpg") || !removes(changes, thing.Name) {
		return nil
	}
	lists := []string{"/etc/apt/sources.list"}
	for _, dir := range []string{"/etc/apt/sources.list.d", yumRepos, zyppRepos} {
		names, _ := h.List(dir) // a machine has only one of them
		for _, name := range names {
			if ext := filepath.Ext(name); ext == ".list" || ext == ".sources" || ext == ".repo" {
				lists = append(lists, filepath.Join(dir, name))
			}
		}
	}
	for _, list := range lists {
		text, _ := readText(h, list) // what cannot be read names nothing
		text = strings.NewReplacer("]", " ", ",", " ", "\n", " ", "\t", " ").Replace(text + "\n")
		if strings.Contains(text, thing.Name+" ") && !pruning.IsGoing(resource.Path.Named(list)) {
			return &resource.StaysError{Why: list + " names it", Quietly: true}
		}
	}
	return nil
}
