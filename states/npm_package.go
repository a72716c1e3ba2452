package states

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Node.js packages, through npm: global ones, those in a directory, or all that a project's `package.json` lists.
//
// In a directory, `package.json`, its lock file and the other packages stay as they are. Consecutive blocks
// share one query and one install. See [Language packages](language-packages.md).
//
//	npm_package "@shop/greeter" {
//	  version   = "^1.0"
//	  index_url = "http://127.0.0.1:8080/npm"
//	}
type npmPackage struct {
	// The package, which may have a scope and a version: `"@scope/name@^1.2"`.
	Name string `arg:"name,label"`
	// Several packages, in place of `name`.
	Names []string `arg:"names,early"`
	// In place of `name`, install what the `package.json` in `directory` lists, at the versions in its lock file.
	PackageJSON bool `arg:"package_json,early" default:"false"`
	// With `package_json`, also install its `devDependencies`.
	Development bool `arg:"development" default:"false"`
	// `"latest"` also upgrades it, within `version` and what the project allows.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,latest,absent"`
	// The acceptable versions: exact (`"1.2.3"`) or a range (`"^1.2"`, `">=1.2 <2"`). A tag (`"next"`) is looked up in every run.
	Pin string `arg:"version,quoted,public"`
	// A tarball or a package's directory to install a copy of. It is installed again when its content changes.
	Source *resource.Source `arg:"source,early"`
	// The URL of a tarball or a repository, such as `"git+https://example.com/app.git#v1.2"`.
	// It is installed again when the URL changes, and not when a branch moves.
	URL string `arg:"url,early"`
	// The directory whose `node_modules` has it. Without this, it is global.
	Directory string `arg:"directory,path,early"`
	// Where global packages are, in place of npm's own prefix.
	Prefix string `arg:"prefix,path,early"`
	// The npm to run. Without this, `npm`.
	Npm string `arg:"npm,early"`
	// Who runs npm, and so owns the files. Without this, the owner of `directory` or `prefix`.
	User string `arg:"user,early"`
	packageIndex
	// An access token for `index_url`, in place of `username` and `password`.
	Token string `arg:"token,secret"`
	// Remove it or change its version even if the project or another package needs it as it is.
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
} = (*npmPackage)(nil)

func (n *npmPackage) Validate(known resource.Known) (err error) {
	if n.PackageJSON {
		n.wants = []langpkg.Want{{List: filepath.Join(n.Directory, "package.json")}}
	} else {
		n.wants, err = packageArgs{name: n.Name, names: n.Names, version: n.Pin, ensure: n.Ensure, source: n.Source, url: n.URL}.wants(langpkg.Npm)
	}
	switch {
	case n.PackageJSON && n.Directory == "":
		return resource.BadArg("package_json", "it needs a directory")
	case n.Development && !n.PackageJSON:
		return resource.BadArg("development", "it needs package_json = true")
	case n.Token != "" && n.IndexURL == "" && !known.IsLate("index_url"):
		return resource.BadArg("token", "it needs an index_url, so that it goes to no other server")
	}
	list := given{"package_json", n.PackageJSON}
	return errors.Join(err,
		n.validate(known), checkProgram("npm", n.Npm), plainText("token", n.Token, ""),
		atMostOne(given{"username", n.Username != ""}, given{"token", n.Token != ""}),
		atMostOne(given{"directory", n.Directory != ""}, given{"prefix", n.Prefix != ""}),
		atMostOne(list, given{"names", n.Names != nil}, given{"source", n.Source != nil}, given{"url", n.URL != ""}),
		atMostOne(list, given{"version", n.Pin != ""}), atMostOne(list, given{"ensure", n.Ensure != present}),
	)
}

func (n *npmPackage) packages() languagePackages {
	l := languagePackages{source: n.Source, needs: []string{"npm", "nodejs"}}
	l.Place = langpkg.Place{Tool: langpkg.Npm, Program: cmp.Or(n.Npm, "npm"), Dir: n.Directory, Prefix: n.Prefix, User: n.User}
	l.Wants = n.wants
	l.Options = n.options()
	if n.Token != "" {
		l.Options.Logins = []langpkg.Login{{URL: l.Options.Index, Token: n.Token}}
	}
	l.Options.Development = n.Development
	l.Options.Force = n.Force
	return l
}

func (n *npmPackage) Relations(known resource.Known) resource.Relations {
	r := n.packages().relations(known, n.Ensure)
	if n.PackageJSON {
		for _, name := range []string{"package-lock.json", "npm-shrinkwrap.json"} {
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Join(n.Directory, name)), Why: "lock file", Reads: true})
		}
	}
	if n.Directory != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Join(n.Directory, ".npmrc")), Why: "settings"})
	}
	return r
}

func (n *npmPackage) SetDeclared(declared resource.Declared) { n.declared = declared }

func (n *npmPackage) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return n.packages().plan(ctx, h, n.declared, &n.installedVersions)
}
