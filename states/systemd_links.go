package states

import (
	"context"
	"path/filepath"
	"slices"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const adminUnitDir = "/etc/systemd/system"

var (
	_ resource.Implier = (*service)(nil)
	_ resource.Implier = (*systemdUnit)(nil)
)

// Manages lists the links that enable or mask the unit, and the file without which it could not run.
func (s *service) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	managed := wholly(systemd.LinksOf(h, s.unit())...)
	if file := systemd.FileOf(h, s.unit()); file != "" && s.Ensure == running {
		managed = append(managed, resource.Managed{Path: file, Own: resource.Presence})
	}
	return managed
}

// Manages lists the links that enable the unit, or an instance of it.
func (u *systemdUnit) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	name := systemd.FullName(u.Name)
	switch {
	case u.Ensure == absent || u.DropIn != "":
		return nil
	case systemd.IsTemplate(name):
		return wholly(linksTo(h, u.path())...)
	}
	return wholly(systemd.LinksOf(h, name)...)
}

// linksTo returns the links to a unit file that are in .wants, .requires and similar directories.
func linksTo(h *host.Reader, path string) []string {
	var links []string
	dirs, _ := h.List(adminUnitDir) // it may be missing
	for _, dir := range dirs {
		names, _ := h.List(filepath.Join(adminUnitDir, dir)) // most entries are unit files
		for _, name := range names {
			if link := filepath.Join(adminUnitDir, dir, name); isLinkTo(h, link, path) {
				links = append(links, link)
			}
		}
	}
	return links
}

func isLinkTo(h *host.Reader, link, target string) bool {
	info, err := h.Stat(link)
	return err == nil && info.Target == target
}

// planRelink updates the links of an enabled unit, or of each enabled instance, to a changed [Install]
// section. Links that the old section does not explain are an administrator's, and stay. It must come
// before the write, since only the old file tells a later run what is left to do.
func planRelink(h *host.Reader, path string, have host.Info, text string) ([]resource.Change, error) {
	old, err := h.Content(path, have).ReadAll()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, link := range append(linksTo(h, path), path) {
		names = append(names, filepath.Base(link))
	}
	slices.Sort(names)
	ours := func(link string) bool { return isLinkTo(h, link, path) }
	var s steps
	for _, name := range slices.Compact(names) {
		before, knewBefore := systemd.InstallLinks(name, string(old))
		after, known := systemd.InstallLinks(name, text)
		if !knewBefore || !known || !slices.ContainsFunc(before, ours) {
			continue
		}
		for _, link := range without(after, before) {
			info, err := h.Stat(link)
			if err != nil {
				return nil, err
			}
			if !info.Exists() {
				s.add(one(entry{path: link, label: link, parents: makeParents}.symlink(h, info, path)))
			}
		}
		for _, link := range without(before, after) {
			if ours(link) {
				s.add(planOwned(h, link, absent, "", 0))
			}
		}
	}
	return s.result()
}

// without returns those of all that are not among some, sorted and each once.
func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(all))), func(item string) bool { return slices.Contains(some, item) })
}
