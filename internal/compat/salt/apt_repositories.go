package salt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"trueup/internal/clients/pgpkeys"
	"trueup/internal/clients/pkgmgr"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	ppaServer     = "https://ppa.launchpadcontent.net/"
	launchpadAPI  = "https://launchpad.net/api/1.0"
	managedNotice = "# Managed by trueup."
)

// aptRepository is a state of pkgrepo, as its step needs it.
type aptRepository struct {
	entry aptEntry
	// file gets the entry if no list has it yet. name is that of its other files.
	file, name string
	// login is the line for apt_auth.conf, if the URL had a user and a password.
	login                          string
	removes, cleansFile, refreshes bool
	key                            aptKey
}

// aptKey says where a repository's key comes from. At most one way is set.
type aptKey struct {
	text, file, url string
	ids             []string
	server          string
	// ppaURL is where Launchpad tells the fingerprint of a PPA's key.
	ppaURL string
}

func (k aptKey) isGiven() bool { return k.text+k.file+k.url+k.ppaURL != "" || k.ids != nil }

func (s *state) addAptStep(entry aptEntry, name string) {
	r := &aptRepository{
		entry: entry, name: name, file: s.text("file"), removes: s.removes(),
		cleansFile: s.flag("clean_file", false), refreshes: s.arg("refresh_db", "refresh").Flag(true),
	}
	r.entry.url, r.login = pkgmgr.SplitAptLogin(entry.url)
	r.key = aptKey{text: s.text("key_text"), ids: s.arg("keyid").Strs(), server: cmp.Or(s.text("keyserver"), "keyserver.ubuntu.com")}
	if given := s.text("key_url"); strings.HasPrefix(given, "http") {
		r.key.url = given
	} else if given != "" && !r.removes {
		if src := s.source(s.args.Like(yaml11.String, given)); src != nil {
			r.key.file = src.local
		}
	}
	if owner, archive, isPPA := strings.Cut(s.ppa(), "/"); isPPA {
		r.file = cmp.Or(r.file, fmt.Sprintf("%s/%s-%s-%s.list", aptListDir, owner, archive, entry.suite))
		if !r.key.isGiven() {
			api := jinja.Text(render.Traverse(s.Config, "launchpad_api", ":", jinja.Str(launchpadAPI)))
			r.key.ppaURL = api + "/~" + url.PathEscape(owner) + "/+archive/" + url.PathEscape(archive)
		}
	}
	s.addStep(r.plan)
}

func (r *aptRepository) plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	listed, err := findAptEntries(h, r.entry, r.file)
	if err != nil {
		return nil, err
	}
	edits := r.listEdits(listed)
	for i := range edits {
		text, _ := readIfAny(h, edits[i].path) // planning the edit reports that
		edits[i].hidesDiff = pkgmgr.HasLogin(text)
	}
	changes, err := planEdits(h, slices.Concat(r.loginEdits(), edits, r.formerFiles(h))...)
	if err != nil {
		return nil, err
	}
	changes = append(r.planKey(h, changes != nil), changes...)
	if changes != nil && r.refreshes {
		changes = append(changes, resource.Change{Summary: "refresh the package indexes", Action: true, Opaque: true, Apply: refreshApt})
	}
	return changes, nil
}

func refreshApt(ctx context.Context, w *host.Writer) error {
	manager, err := pkgmgr.For(w.Reader, "apt")
	if err != nil {
		return err
	}
	return manager.Refresh(ctx)
}

// listEdits returns the edits of the lists. An entry is changed where it is, unless the state owns a whole file.
func (r *aptRepository) listEdits(listed []listedEntry) (edits []textEdit) {
	wanted := r.entry
	switch {
	case r.removes:
		for _, e := range listed {
			if !slices.ContainsFunc(edits, func(other textEdit) bool { return other.path == e.file }) {
				rewrite := byLines(func(lines []string) []string { return withoutComponents(lines, wanted) })
				edits = append(edits, textEdit{path: e.file, rewrite: rewrite, removesEmpty: e.file != aptList})
			}
		}
		return edits
	case slices.ContainsFunc(listed, func(e listedEntry) bool {
		return wanted.saysTheSame(e.aptEntry) && (!wanted.isDisabled || listed[0].isDisabled)
	}):
		return nil
	case r.cleansFile && r.file != "" && (listed == nil || listed[0].file == r.file):
		return []textEdit{{path: r.file, rewrite: func(string) string { return wanted.String() + "\n" }}}
	case listed == nil:
		return []textEdit{{path: cmp.Or(r.file, aptList), rewrite: byLines(func(lines []string) []string { return append(lines, wanted.String()) })}}
	}
	old := listed[0]
	wanted.comment = cmp.Or(wanted.comment, old.comment)
	// It moves to the state's file, as in Salt.
	file := cmp.Or(r.file, old.file)
	isOld := func(line string) bool { return line == old.line }
	edits = []textEdit{{path: file, rewrite: byLines(func(lines []string) []string {
		if r.cleansFile {
			lines = nil
		}
		return withOnly(lines, isOld, wanted.String())
	})}}
	if file != old.file {
		edits = append(edits, textEdit{path: old.file, rewrite: byLines(func(lines []string) []string { return slices.DeleteFunc(lines, isOld) })})
	}
	return edits
}

func (r *aptRepository) loginEdits() []textEdit {
	file := pkgmgr.AptAuthDir + "trueup-" + r.name + ".conf"
	switch {
	case r.login == "":
		return nil
	case r.removes:
		return []textEdit{removalOf(file)}
	}
	return []textEdit{{path: file, isPrivate: true, hidesDiff: true, rewrite: func(text string) string {
		if strings.HasSuffix(text, r.login) {
			return text
		}
		return r.login
	}}}
}

// formerFiles returns the removals of what an apt_repository has written for the same repository, as earlier releases
// did for this state. apt would refuse the two entries side by side.
func (r *aptRepository) formerFiles(h *host.Reader) (removals []textEdit) {
	for _, file := range filesIn(h, aptListDir, ".sources") {
		text, err := readIfAny(h, file)
		if err != nil || !strings.HasPrefix(text, managedNotice) {
			continue // one that cannot be read is not ours to remove
		}
		fields := map[string]string{}
		for _, line := range linesOf(text) {
			name, value, _ := strings.Cut(line, ": ")
			fields[name] = value
		}
		other := aptEntry{aptSource: aptSource{kind: r.entry.kind, url: fields["URIs"], suite: fields["Suites"]}, components: strings.Fields(fields["Components"])}
		onlyEndsSources := r.entry.kind == "deb-src" && (r.removes || r.entry.isDisabled) && !strings.Contains(fields["Types"], "deb-src")
		if !other.overlaps(r.entry) || onlyEndsSources {
			continue
		}
		removals = append(removals, removalOf(file))
		keyring := "/etc/apt/keyrings/" + strings.TrimSuffix(path.Base(file), ".sources") + ".gpg"
		if fields["Signed-By"] == keyring && keyring != r.keyring() {
			removals = append(removals, removalOf(keyring))
		}
	}
	return removals
}

// keyring returns the file for the key: the one that the entry names, or one that apt trusts for all repositories.
func (r *aptRepository) keyring() string {
	if named := r.entry.option("signed-by"); path.IsAbs(named) {
		return named
	}
	return "/etc/apt/trusted.gpg.d/" + r.name + ".gpg"
}

// planKey installs the key when the entry changes, or the file that it names is missing. So an unchanged run asks no server.
func (r *aptRepository) planKey(h *host.Reader, entryChanges bool) []resource.Change {
	file := r.keyring()
	isNamed := file == r.entry.option("signed-by")
	isThere, _ := h.Exists(file) // writing it reports any error
	if r.removes && isThere && !isNamed {
		changes, _ := removalOf(file).plan(h) // a key that cannot be read stays
		return changes
	}
	if r.removes || r.entry.isDisabled || !r.key.isGiven() || (!entryChanges && (isThere || !isNamed)) {
		return nil
	}
	return []resource.Change{{
		Summary: "install the key " + file, Files: []resource.FileChange{{Path: file, Kind: host.File}},
		Apply: func(ctx context.Context, w *host.Writer) error {
			keys, err := r.key.load(ctx, w.Reader)
			if err != nil {
				return err
			}
			data := pgpkeys.Binary(keys)
			if path.Ext(file) == ".asc" {
				data = pgpkeys.Armoured(keys)
			}
			if err := w.MkdirAll(path.Dir(file)); err != nil {
				return err
			}
			return w.WriteFile(ctx, file, host.Put{Content: host.Bytes(data), Attrs: host.Attrs{Mode: new(host.DefaultFileMode)}})
		},
	}}
}

func (k aptKey) load(ctx context.Context, h *host.Reader) (keys []pgpkeys.Key, err error) {
	data := []byte(k.text)
	switch {
	case k.url != "":
		data, err = download(ctx, h, k.url)
	case k.file != "":
		data, err = h.ReadFile(k.file)
	case k.text == "":
		return k.receive(ctx, h)
	}
	if err != nil {
		return nil, err
	}
	return pgpkeys.Parse(data)
}

// receive asks the keyserver. It keeps only the keys that have the ids, if those are whole fingerprints.
func (k aptKey) receive(ctx context.Context, h *host.Reader) (all []pgpkeys.Key, _ error) {
	if k.ppaURL != "" {
		fingerprint, err := ppaFingerprint(ctx, h, k.ppaURL)
		if err != nil {
			return nil, err
		}
		k.ids = []string{fingerprint}
	}
	for _, id := range k.ids {
		data, err := download(ctx, h, hcl.KeyserverURL(k.server, id))
		if err != nil {
			return nil, err
		}
		keys, err := pgpkeys.Parse(data)
		if fingerprint, isWhole := pgpkeys.NormalFingerprint(id); isWhole && err == nil {
			keys, err = pgpkeys.Only(keys, []string{fingerprint})
		}
		if err != nil {
			return nil, fmt.Errorf("the key %s is refused: %w", id, err)
		}
		all = append(all, keys...)
	}
	return all, nil
}

func ppaFingerprint(ctx context.Context, h *host.Reader, address string) (string, error) {
	data, err := download(ctx, h, address)
	if err != nil {
		return "", err
	}
	var archive struct {
		Fingerprint string `json:"signing_key_fingerprint"`
	}
	_ = json.Unmarshal(data, &archive) // then it has no fingerprint
	if _, isWhole := pgpkeys.NormalFingerprint(archive.Fingerprint); !isWhole {
		return "", errors.New(address + " tells no fingerprint of the PPA's key; give keyid")
	}
	return archive.Fingerprint, nil
}
