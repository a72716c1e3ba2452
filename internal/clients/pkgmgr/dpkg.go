package pkgmgr

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	debversion "pault.ag/go/debian/version"

	"trueup/internal/host"
)

const (
	dpkgStatus  = "/var/lib/dpkg/status"
	dpkgUpdates = "/var/lib/dpkg/updates"
)

// stanza is the fields that we need of one entry in dpkg's status file.
type stanza struct{ name, status, version, arch, provides string }

// installed reads dpkg's database itself, so that an unchanged run starts no process. It picks
// five fields out by hand because a general parser would take most of such a run's time.
func (a *apt) installed(context.Context) (*database, error) {
	data, err := a.host.ReadFile(dpkgStatus)
	if err != nil {
		return nil, err
	}
	db, arch := parseStatus(string(data))
	a.arch = arch
	updates, err := os.ReadDir(dpkgUpdates)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// dpkg journals each change in a numbered file, and removes those when it has finished.
	db.interrupted = slices.ContainsFunc(updates, func(e fs.DirEntry) bool { return strings.Trim(e.Name(), "0123456789") == "" })
	return db, nil
}

// parseStatus reads dpkg's status file. Every package is listed as name:arch, and one of the native
// architecture, which is that of dpkg itself, also by its bare name.
func parseStatus(text string) (db *database, nativeArch string) {
	var stanzas []stanza
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		s := parseStanza(paragraph)
		stanzas = append(stanzas, s)
		if s.name == "dpkg" {
			nativeArch = s.arch
		}
	}

	db = &database{packages: make(map[string]Package, 2*len(stanzas)), providers: map[string][]string{}, aliases: map[string]bool{}}
	for _, s := range stanzas {
		status := strings.Fields(s.status) // such as "hold ok installed"
		if len(status) != 3 {
			continue
		}
		p := Package{Version: s.version, State: dpkgState(status[1], status[2]), Held: status[0] == "hold"}
		db.packages[s.name+":"+s.arch] = p
		if s.arch != nativeArch && s.arch != "all" && s.arch != "" {
			continue
		}
		db.packages[s.name] = p
		if s.arch == "all" { // apt takes it for one of the native architecture
			db.packages[s.name+":"+nativeArch] = p
			db.aliases[s.name+":"+nativeArch] = true
		}
		for provided := range strings.SplitSeq(s.provides, ",") {
			name, _, _ := strings.Cut(strings.TrimSpace(provided), " ") // a version may follow
			if name != "" && p.present() {
				db.providers[name] = append(db.providers[name], s.name)
			}
		}
	}
	return db, nativeArch
}

func parseStanza(paragraph string) stanza {
	var s stanza
	for line := range strings.Lines(paragraph) {
		if line[0] == ' ' { // it continues a long field, such as the description
			continue
		}
		field, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch field {
		case "Package":
			s.name = value
		case "Status":
			s.status = value
		case "Version":
			s.version = value
		case "Architecture":
			s.arch = value
		case "Provides":
			s.provides = value
		}
	}
	return s
}

func dpkgState(flag, status string) State {
	switch {
	case flag == "reinstreq" || status == "half-installed":
		return Damaged
	case status == "installed":
		return Installed
	case status == "not-installed":
		return NotInstalled
	case status == "config-files":
		return ConfigOnly
	}
	return Unfinished
}

func (a *apt) compare(x, y string) int {
	// What does not parse still compares, by the parts that were read.
	left, _ := debversion.Parse(x)
	right, _ := debversion.Parse(y)
	return debversion.Compare(left, right)
}

func (a *apt) inspect(ctx context.Context, file string) (packageFile, error) {
	if !strings.HasSuffix(file, ".deb") {
		return packageFile{}, errors.New("apt installs only files whose names end in .deb")
	}
	out, err := a.host.Output(ctx, host.Tool("dpkg-deb", "--show", "--showformat=${Package} ${Version}", file))
	return parsePackageFile(out), err
}

func (a *apt) files(ctx context.Context, name string) (string, error) {
	// apt leaves the native architecture out of a name, which dpkg finds ambiguous if another is installed too.
	out, err := a.host.Output(ctx, host.Tool("dpkg-query", "--listfiles", "--", name))
	if err != nil && !strings.Contains(name, ":") {
		return a.host.Output(ctx, host.Tool("dpkg-query", "--listfiles", "--", name+":"+a.arch))
	}
	return out, err
}

func (a *apt) resume(ctx context.Context) error {
	return a.change(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")
}
