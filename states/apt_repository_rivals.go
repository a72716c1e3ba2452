package states

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/pgpkeys"
	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
)

// If two entries for one repository differ in a key or an option, apt refuses to read any of its sources.

const aptSourcesDir = "/etc/apt/sources.list.d"

// otherSources returns the entries of all files but the repository's own.
func (a *aptRepository) otherSources(h *host.Reader) (all []pkgmgr.AptSource, _ error) {
	sources, _, legacy := a.paths()
	paths := []string{"/etc/apt/sources.list"}
	names, _ := h.List(aptSourcesDir) // it may be missing
	for _, name := range names {
		path := filepath.Join(aptSourcesDir, name)
		if slices.Contains([]string{".list", ".sources"}, filepath.Ext(name)) && name[0] != '.' && path != sources && path != legacy {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		text, err := readText(h, path)
		if err != nil {
			return nil, err
		}
		all = append(all, pkgmgr.ParseAptSources(path, text)...)
	}
	return all, nil
}

// renderAmongOthers returns the repository's file as apt can read it beside the others. If one of those
// names a keyring with the same keys, so does this.
func (a *aptRepository) renderAmongOthers(h *host.Reader, address string) (string, error) {
	sources, keyring, _ := a.paths()
	text, err := a.render(h, address, keyring)
	if err != nil {
		return "", err
	}
	others, err := a.otherSources(h)
	if err != nil {
		return "", err
	}
	rival, option := firstRival(pkgmgr.ParseAptSources(sources, text), others)
	if theirs := rival.Options["signed-by"]; option == "signed-by" && a.holdsOurKeys(h, theirs) {
		text = strings.Replace(text, "Signed-By: "+keyring, "Signed-By: "+theirs, 1)
		rival, option = firstRival(pkgmgr.ParseAptSources(sources, text), others)
	}
	if option == "" {
		return text, nil
	}
	return "", fmt.Errorf("%s:%d lists the same repository with another %s, and apt reads none of its sources beside two such entries; "+
		"make the two agree, or remove that entry with a block that this one requires", rival.File, rival.Line, option)
}

func firstRival(own, others []pkgmgr.AptSource) (rival pkgmgr.AptSource, option string) {
	for _, other := range others {
		for _, entry := range own {
			option = other.ConflictWith(entry)
			if filepath.Dir(other.File) == aptSourcesDir && other.File > entry.File {
				option = entry.ConflictWith(other)
			}
			if option != "" {
				return other, option
			}
		}
	}
	return rival, ""
}

func (a *aptRepository) holdsOurKeys(h *host.Reader, keyring string) bool {
	data, err := h.ReadFile(keyring)
	if err != nil || !filepath.IsAbs(keyring) || a.keys == nil {
		return false
	}
	theirs, err := pgpkeys.Parse(data)
	return err == nil && pgpkeys.Fingerprints(theirs) == pgpkeys.Fingerprints(a.keys)
}

// CheckInEffect notices an entry that has come later in the run, as some vendors' packages add their own.
func (a *aptRepository) CheckInEffect(h *host.Reader, mayHaveChanged bool) error {
	if !mayHaveChanged || a.Ensure == absent {
		return nil
	}
	sources, _, _ := a.paths()
	text, err := readText(h, sources)
	if err != nil {
		return err
	}
	others, err := a.otherSources(h)
	if rival, option := firstRival(pkgmgr.ParseAptSources(sources, text), others); option != "" {
		return fmt.Errorf("%s:%d has come in this run, and lists the same repository with another %s, so apt reads none of its sources; "+
			"apply again if the key is the same, or else declare that file absent", rival.File, rival.Line, option)
	}
	return err
}
