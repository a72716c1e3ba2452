package states

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"trueup/internal/clients/langpkg"
	"trueup/internal/resource"
)

// packageIndex is the arguments that say how a language's package manager reaches its index.
type packageIndex struct {
	// The index or registry to use, in place of the one that the tool is set up with. It may hold a user and a
	// password, which reach neither a process's arguments nor a message.
	IndexURL string `arg:"index_url"`
	// The user to log in to `index_url` as.
	Username string `arg:"username"`
	// That user's password or token.
	Password string `arg:"password,secret"`
	// A file of certificates to trust.
	CAFile string `arg:"ca_file,path"`
	// The URL of a proxy. Without this, as the tool is set up.
	Proxy string `arg:"proxy"`
	// Environment variables for the tool, and for what it builds.
	Env map[string]string `arg:"env"`
}

func (p packageIndex) validate(known resource.Known) error {
	if p.Password != "" && p.Username == "" && !known.IsLate("username") {
		return resource.BadArg("password", "it needs a username")
	}
	if p.Username != "" && p.IndexURL == "" && !known.IsLate("index_url") {
		return resource.BadArg("username", "it needs an index_url, so that the login goes to no other server")
	}
	return errors.Join(
		checkIndexURL("index_url", p.IndexURL), serverAccess{Proxy: p.Proxy, StallTimeout: 1}.validate(known),
		plainText("username", p.Username, ":"), plainText("password", p.Password, ""), (&process{Env: p.Env}).Validate(known),
	)
}

func checkIndexURL(arg string, addresses ...string) error {
	for _, address := range addresses {
		u, err := url.Parse(address)
		if address != "" && (err != nil || strings.Contains(address, " ") || !slices.Contains([]string{"https", "http", "file"}, u.Scheme)) {
			return resource.BadArg(arg, "it must be an https:, http: or file: URL")
		}
	}
	return nil
}

// checkPackageURL checks the URL of one package, which does go among a program's arguments.
func checkPackageURL(address string) error {
	u, err := url.Parse(address)
	switch {
	case address == "":
		return nil
	case err != nil || !strings.Contains(address, "://") || strings.ContainsAny(address, " ;"):
		return resource.BadArg("url", `it must be a URL, such as "git+https://example.com/app.git"; for a path, use source`)
	}
	if _, has := u.User.Password(); has {
		return resource.BadArg("url", "a password here would show in the process list; use username and password, or an SSH key")
	}
	return nil
}

func (p packageIndex) options() langpkg.Options {
	options := langpkg.Options{CAFile: p.CAFile, Env: map[string]string{}}
	options.Index = options.TakeLogin(p.IndexURL)
	if p.Username != "" {
		options.Logins = []langpkg.Login{{URL: options.Index, Username: p.Username, Password: p.Password}}
	}
	if p.Proxy != "" {
		options.Env["http_proxy"] = p.Proxy
		options.Env["https_proxy"] = p.Proxy
	}
	maps.Copy(options.Env, p.Env)
	return options
}

// packageArgs is the arguments that name packages, which each type documents in its own words.
type packageArgs struct {
	name, version, ensure, url string
	names                      []string
	source                     *resource.Source
}

// wants also checks the arguments.
func (a packageArgs) wants(tool langpkg.Tool) ([]langpkg.Want, error) {
	version, versionErr := tool.ParseVersion(a.version)
	arg := "names"
	if a.names == nil {
		arg = "name"
		a.names = []string{a.name}
	}
	var wants []langpkg.Want
	for _, name := range a.names {
		want, err := tool.Parse(name)
		if err != nil {
			return nil, resource.BadArg(arg, "%v", err)
		}
		if want.Version != "" && a.version != "" {
			return nil, resource.BadArg("version", "%q has a version already", name)
		}
		want.Version = cmp.Or(want.Version, version)
		want.Latest = a.ensure == "latest"
		want.Absent = a.ensure == absent
		want.From = a.url
		if a.source != nil {
			want.From = a.source.Path
		}
		if !slices.Contains(wants, want) {
			wants = append(wants, want)
		}
	}
	if versionErr != nil {
		return wants, resource.BadArg("version", "%v", versionErr)
	}
	source := given{"source", a.source != nil}
	address := given{"url", a.url != ""}
	return wants, errors.Join(
		checkPackageURL(a.url),
		atMostOne(given{"names", arg == "names"}, source, address),
		atMostOne(given{`ensure = "latest"`, a.ensure == "latest"}, source, address),
	)
}
