package states

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Python packages, through pip: by name, from a file or a repository, or all that a requirements file lists.
//
// A package is as declared if its version matches, its files are intact, and so are the packages that it needs.
// Consecutive blocks share one query and one install, and no install changes a declared version or a package
// of the system's, or breaks what another package needs. See [Language packages](language-packages.md).
//
//	python_venv "/opt/app" {}
//
//	pip_package "greeter" {
//	  venv       = "/opt/app"
//	  version    = ">= 1.0, < 2"
//	  find_links = ["/srv/wheels"]
//	  no_index   = true
//	}
type pipPackage struct {
	// The package. As in a requirements file, it may have extras, a version and a marker: `"name[extra]>=1.2; python_version < '3.12'"`.
	Name string `arg:"name,label"`
	// Several packages, in place of `name`.
	Names []string `arg:"names,early"`
	// A requirements file, in place of `name`. It may have all that pip takes, such as `-r`, `-c`, hashes and markers.
	Requirements *resource.Source `arg:"requirements,early"`
	// A constraints file, which limits the versions of whatever is installed.
	Constraints *resource.Source `arg:"constraints,early"`
	// `"latest"` also upgrades it, within `version` and what other installed packages allow.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,latest,absent"`
	// The acceptable versions: exact (`"1.2.3"`), with a wildcard (`"1.2.*"`) or a range (`">= 1.2, < 2"`, `"~= 1.2"`).
	Pin string `arg:"version,quoted,public"`
	// The extras whose dependencies are installed too.
	Extras []string `arg:"extras,public"`
	// A wheel, a source archive or a project's directory to install. It is installed again when its content changes.
	Source *resource.Source `arg:"source,early"`
	// The URL of a wheel, a source archive or a repository, such as `"git+https://example.com/app.git@v1.2"`.
	// It is installed again when the URL changes, and not when a branch moves.
	URL string `arg:"url,early"`
	// Run the code in the `source` directory itself, and not a copy.
	Editable bool `arg:"editable,early" default:"false"`
	// The virtual environment. Without this, the packages go to `python`, or with `user` to that user's own directory.
	Venv string `arg:"venv,path,early"`
	// The interpreter, if there is no `venv`. Without this, `python3`.
	Python string `arg:"python,early"`
	// Who runs pip, and so owns the files. Without this, the owner of `venv`.
	User string `arg:"user,early"`
	packageIndex
	// More indexes to search. Each may hold a user and a password.
	ExtraIndexURLs []string `arg:"extra_index_urls"`
	// Directories or web pages that have wheels and source archives.
	FindLinks []string `arg:"find_links,public"`
	// Use only `find_links`.
	NoIndex bool `arg:"no_index" default:"false"`
	// Hosts to use even over plain HTTP, or without a valid certificate.
	TrustedHosts []string `arg:"trusted_hosts,public"`
	// Also take development versions and release candidates.
	Prereleases bool `arg:"prereleases" default:"false"`
	// With false, the packages that it needs are neither installed nor checked.
	Dependencies bool `arg:"dependencies" default:"true"`
	// Change a Python that the system manages (PEP 668). The system's own packages are still never replaced or removed.
	BreakSystemPackages bool `arg:"break_system_packages" default:"false"`
	// Go ahead even if that takes from another package what it needs: a version, or with `"absent"` this package.
	Force bool `arg:"force" default:"false"`

	installedVersions

	wants    []langpkg.Want
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	languageResource
} = (*pipPackage)(nil)

func (p *pipPackage) Validate(known resource.Known) error {
	err := p.readWants()
	if p.Editable && p.Source == nil {
		return resource.BadArg("editable", "it needs a source directory")
	}
	for _, link := range p.FindLinks {
		if !filepath.IsAbs(link) && (link == "" || checkIndexURL("find_links", link) != nil) {
			return resource.BadArg("find_links", `%q is not a URL or an absolute path; for a directory of the module, write "${path.module}/…"`, link)
		}
	}
	list := given{"requirements", p.Requirements != nil}
	return errors.Join(err,
		p.validate(known), checkIndexURL("extra_index_urls", p.ExtraIndexURLs...), oneWord("trusted_hosts", p.TrustedHosts...),
		checkProgram("python", p.Python),
		atMostOne(given{"venv", p.Venv != ""}, given{"python", p.Python != ""}),
		atMostOne(list, given{"names", p.Names != nil}, given{"source", p.Source != nil}, given{"url", p.URL != ""}),
		atMostOne(list, given{"version", p.Pin != ""}), atMostOne(list, given{"extras", p.Extras != nil}),
	)
}

func (p *pipPackage) readWants() (err error) {
	if p.Requirements != nil {
		p.wants = []langpkg.Want{{List: p.Requirements.Path, Latest: p.Ensure == "latest", Absent: p.Ensure == absent}}
	} else {
		p.wants, err = packageArgs{name: p.Name, names: p.Names, version: p.Pin, ensure: p.Ensure, source: p.Source, url: p.URL}.wants(langpkg.Pip)
	}
	for _, extra := range p.Extras {
		if parsed, bad := langpkg.Pip.Parse(extra); bad != nil || parsed != (langpkg.Want{Name: parsed.Name}) {
			return resource.BadArg("extras", "%q is not the name of an extra", extra)
		}
	}
	for i := range p.wants {
		want := &p.wants[i]
		want.Extras = strings.Trim(want.Extras+","+strings.Join(p.Extras, ","), ",")
		want.Editable = p.Editable
		if p.Constraints != nil {
			want.Constraints = p.Constraints.Path
		}
	}
	return err
}

// checkProgram checks an argument that names a program to run.
func checkProgram(arg, program string) error {
	if strings.HasPrefix(program, "-") || (strings.Contains(program, "/") && !filepath.IsAbs(program)) {
		return resource.BadArg(arg, "it must be the name of a program, or an absolute path")
	}
	return plainText(arg, program, "")
}

func (p *pipPackage) packages() languagePackages {
	l := languagePackages{source: p.Source, needs: []string{"python3-pip", "python3"}}
	l.Place = langpkg.Place{Tool: langpkg.Pip, Program: cmp.Or(p.Python, "python3"), Dir: p.Venv, User: p.User}
	if p.Venv != "" {
		l.Place.Program = langpkg.Venv{Path: p.Venv}.Interpreter()
	}
	l.Wants = p.wants
	l.Options = p.options()
	for _, address := range p.ExtraIndexURLs {
		l.Options.ExtraIndexes = append(l.Options.ExtraIndexes, l.Options.TakeLogin(address))
	}
	for _, address := range p.FindLinks {
		l.Options.FindLinks = append(l.Options.FindLinks, l.Options.TakeLogin(address))
	}
	l.Options.NoIndex = p.NoIndex
	l.Options.TrustedHosts = p.TrustedHosts
	l.Options.Prereleases = p.Prereleases
	l.Options.NoDependencies = !p.Dependencies
	l.Options.BreakSystem = p.BreakSystemPackages
	l.Options.Force = p.Force
	return l
}

func (p *pipPackage) Relations(known resource.Known) resource.Relations {
	r := p.packages().relations(known, p.Ensure)
	if p.Venv != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: virtualEnvironment.Named(p.Venv), Why: "virtual environment"})
	}
	for _, link := range p.FindLinks {
		if filepath.IsAbs(link) {
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Clean(link)), Why: "find_links"})
		}
	}
	return r
}

func (p *pipPackage) SetDeclared(declared resource.Declared) { p.declared = declared }

func (p *pipPackage) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	l := p.packages()
	if p.Venv == "" {
		return l.plan(ctx, h, p.declared, &p.installedVersions)
	}
	venv, err := langpkg.ReadVenv(h, p.Venv)
	outlook := outlookOf(h, p.Venv)
	hasPackages := err == nil && !outlook.startsEmpty.Load()
	isReady := hasPackages && venv.IsComplete(h) && !outlook.isBroken.Load()
	if isReady && !outlook.seesOthers.Load() {
		return l.plan(ctx, h, p.declared, &p.installedVersions)
	}
	p.installedVersions = installedVersions{Versions: map[string]string{}}
	problem := p.Venv + " is not a complete virtual environment with pip; declare it with a python_venv block"
	missing := []resource.Requirement{{Thing: virtualEnvironment.Named(p.Venv), Problem: problem}}
	changes := l.planUnseen(p.declared, missing)
	if hasPackages && p.Ensure == absent {
		changes = []resource.Change{{Summary: "remove", Missing: missing}}
	}
	for i := range changes {
		if hasPackages || outlook.seesOthers.Load() {
			changes[i].DeferReason = "what is installed can be seen only once the environment is ready"
		}
	}
	return changes, nil
}
