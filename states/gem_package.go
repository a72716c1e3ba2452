package states

import (
	"cmp"
	"context"
	"errors"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Ruby gems, through RubyGems.
//
// Versions install side by side, so a gem is present if any of its versions matches, also a default gem or one
// of the system's. Those are never changed or removed. Consecutive blocks share one query. See
// [Language packages](language-packages.md).
//
//	gem_package "greeter" {
//	  version   = "~> 1.0"
//	  index_url = "http://127.0.0.1:8080/gems"
//	}
type gemPackage struct {
	// The gem, which may have a version: `"name:~> 1.2"`.
	Name string `arg:"name,label"`
	// Several gems, in place of `name`.
	Names []string `arg:"names,early"`
	// `"latest"` also adds the newest version within `version` that runs on this Ruby. `"absent"` removes all that match `version`.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,latest,absent"`
	// The acceptable versions: exact (`"1.2.3"`) or a range (`"~> 1.2"`, `">= 1.2, < 2"`). Blocks with different
	// versions of one gem do not conflict.
	Pin string `arg:"version,quoted,early"`
	// Remove its other versions. A gem's programs run the newest one that is installed.
	Exclusive bool `arg:"exclusive,early" default:"false"`
	// A `.gem` file, or a directory with `NAME.gemspec`, to install. It is installed again when its content changes.
	Source *resource.Source `arg:"source,early"`
	// The gem home to install it in, which programs then need as `GEM_HOME`. Without this, Ruby's own, or else that of `user`.
	Directory string `arg:"directory,path,early"`
	// The interpreter, such as one of rbenv's. Without this, `ruby`.
	Ruby string `arg:"ruby,early"`
	// Who runs RubyGems, and so owns the files. Without this, the owner of `directory`.
	User string `arg:"user,early"`
	packageIndex
	// Also take prerelease versions.
	Prereleases bool `arg:"prereleases" default:"false"`
	// With false, the gems that it needs are neither installed nor checked.
	Dependencies bool `arg:"dependencies" default:"true"`
	// Also generate its documentation, when it is installed.
	Documentation bool `arg:"documentation" default:"false"`
	// Remove a version even if another gem needs it.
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
} = (*gemPackage)(nil)

func (g *gemPackage) Validate(known resource.Known) (err error) {
	g.wants, err = packageArgs{name: g.Name, names: g.Names, version: g.Pin, ensure: g.Ensure, source: g.Source}.wants(langpkg.Gem)
	for i := range g.wants {
		g.wants[i].Exclusive = g.Exclusive
	}
	return errors.Join(err, g.validate(known), checkProgram("ruby", g.Ruby))
}

func (g *gemPackage) packages() languagePackages {
	l := languagePackages{source: g.Source, needs: []string{"ruby", "rubygems", "ruby-dev", "ruby-devel"}}
	l.Place = langpkg.Place{Tool: langpkg.Gem, Program: cmp.Or(g.Ruby, "ruby"), Dir: g.Directory, User: g.User}
	l.Wants = g.wants
	l.Options = g.options()
	l.Options.Prereleases = g.Prereleases
	l.Options.NoDependencies = !g.Dependencies
	l.Options.Documentation = g.Documentation
	l.Options.Force = g.Force
	return l
}

func (g *gemPackage) Relations(known resource.Known) resource.Relations {
	l := g.packages()
	r := l.relations(known, g.Ensure)
	for _, want := range g.wants {
		version := cmp.Or(want.Version, "any")
		ban := resource.Ban{Of: l.thing(langpkg.Want{Name: want.Name}), Remedy: "Declare its versions in one of them only."}
		switch {
		case want.Absent && want.Version == "":
			ban.Covers = anything
		case !want.Absent && want.Exclusive:
			ban.Covers = allBut(version, "any")
		}
		if ban.Covers != nil {
			r.Bans = append(r.Bans, ban)
		}
		if !want.Absent {
			r.Wants = append(r.Wants, resource.Part{Of: ban.Of, Name: version})
		}
	}
	return r
}

func (g *gemPackage) SetDeclared(declared resource.Declared) { g.declared = declared }

func (g *gemPackage) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return g.packages().plan(ctx, h, g.declared, &g.installedVersions)
}
