// Package langpkg drives the package managers of programming languages: pip, npm and RubyGems.
//
// Each has its own rules for names and versions, so none is reimplemented here. A script in the tool's
// language loads the tool's library, and answers for any number of packages in one process. All the scripts
// read a request on standard input, where no other user can see a password, and print an answer.
package langpkg

import (
	"net/url"
	"slices"
	"strings"
)

// Tool is a package manager.
type Tool string

// The tools.
const (
	Pip Tool = "pip"
	Npm Tool = "npm"
	Gem Tool = "gem"
)

// Place is where packages are installed.
type Place struct {
	Tool Tool `json:"-"`
	// Program is the python, npm or ruby to run.
	Program string `json:"program"`
	// Dir is a virtual environment, an npm project or a gem home. Without it, the tool chooses.
	Dir string `json:"directory"`
	// Prefix is where npm's global packages are, if not where it is set up to have them.
	Prefix string `json:"prefix"`
	// User runs the tool. It is empty for ourselves.
	User string `json:"user"`
}

// Options say where packages come from, and how they are installed.
type Options struct {
	Index        string   `json:"index"`
	ExtraIndexes []string `json:"extra_indexes"`
	FindLinks    []string `json:"find_links"`
	TrustedHosts []string `json:"trusted_hosts"`
	NoIndex      bool     `json:"no_index"`
	Logins       []Login  `json:"logins"`
	CAFile       string   `json:"ca_file"`

	Prereleases    bool `json:"prereleases"`
	NoDependencies bool `json:"no_dependencies"`
	BreakSystem    bool `json:"break_system"`
	Documentation  bool `json:"documentation"`
	Development    bool `json:"development"`
	// Force removes a package that another one needs.
	Force bool              `json:"force"`
	Env   map[string]string `json:"env"`
}

// Login is the credentials for the server at a URL: a token, or a user and a password.
type Login struct {
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
	Token    string `json:"token"`
}

// TakeLogin moves a URL's credentials into the Logins, and returns it without them.
func (o *Options) TakeLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.User == nil {
		return address
	}
	login := Login{Username: u.User.Username()}
	login.Password, _ = u.User.Password()
	u.User = nil
	login.URL = u.String()
	o.Logins = append(o.Logins, login)
	return login.URL
}

func (o Options) hasLogin() bool {
	o.Logins = slices.Clone(o.Logins)
	o.TakeLogin(o.Env["https_proxy"])
	return len(o.Logins) > 0
}

// hide takes the credentials out of a tool's output, also in the forms that they have in a URL.
func (o Options) hide(text string) string {
	o.Logins = slices.Clone(o.Logins)
	o.TakeLogin(o.Env["https_proxy"])
	for _, login := range o.Logins {
		secrets := []string{login.Password, login.Token}
		if login.Password == "" { // the user's name is then a token
			secrets = append(secrets, login.Username)
		}
		for _, secret := range slices.DeleteFunc(secrets, func(s string) bool { return s == "" }) {
			for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret)} {
				text = strings.ReplaceAll(text, form, "(sensitive)")
			}
		}
	}
	return text
}

// Want is one package as it is declared, or all that a list of packages names.
type Want struct {
	Name string `json:"name"`
	// Version is the acceptable versions, in the tool's own syntax.
	Version string `json:"version"`
	// Extras are separated by commas. They and Marker are pip's.
	Extras string `json:"extras"`
	Marker string `json:"marker"`
	// List is a requirements file or a package.json, in place of Name.
	List string `json:"list"`
	// Constraints is a file of pip's.
	Constraints string `json:"constraints"`
	// From is a path or a URL to install it from, in place of the index.
	From     string `json:"from"`
	Editable bool   `json:"editable"`

	Latest bool `json:"latest"`
	Absent bool `json:"absent"`
	// Exclusive removes a gem's other versions.
	Exclusive bool `json:"exclusive"`
	// Reinstall installs it even if it seems to be there.
	Reinstall bool `json:"reinstall"`
}

// Status is how a Want stands.
type Status struct {
	// Installed is the version that is there, or "". Matches means that nothing calls for another.
	Installed string `json:"installed"`
	Matches   bool   `json:"matches"`
	// Newest is the version to move to, if the index has been asked and has a better one.
	Newest string `json:"newest"`
	// Faults say what is wrong with what is installed, or what a list lacks. An install mends them.
	Faults []string `json:"faults"`
	// Unwanted are the installed versions that are to go.
	Unwanted []string `json:"unwanted"`
	// Path is a file of the package that a change would replace or remove.
	Path string `json:"path"`
	// Fingerprint changes when the package is replaced by another build.
	Fingerprint string `json:"fingerprint"`

	// Ignored means that it does not apply to this machine.
	Ignored bool `json:"ignored"`
	// Error says why it cannot be as declared, and Refusal why it must not be changed.
	Error   string `json:"error"`
	Refusal string `json:"refusal"`
	// Unreachable says why the index has given no answer.
	Unreachable string `json:"unreachable"`
}

// Query is some Wants of one Place.
type Query struct {
	Place   Place   `json:"place"`
	Options Options `json:"options"`
	Wants   []Want  `json:"wants"`
	// Declared is all that the states say of the Place. No change goes against any of it.
	Declared []Want `json:"declared"`
	// Files has the contents of lists by their paths, for a User who may not read them.
	Files map[string][]byte `json:"files"`
}
