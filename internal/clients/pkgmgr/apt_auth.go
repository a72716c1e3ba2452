package pkgmgr

import (
	"net/url"
	"strings"
	"unicode"
)

// AptAuthDir holds the logins for apt's repositories, in files that only root may read.
const AptAuthDir = "/etc/apt/auth.conf.d/"

// SplitAptLogin takes the user and the password out of a repository's URL, and returns them as a line
// of apt_auth.conf(5). The line is "", and the URL as it was, if there are none or the file cannot hold them.
func SplitAptLogin(address string) (bare, login string) {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	takesLogin := strings.HasSuffix(scheme, "http") || strings.HasSuffix(scheme, "https") || scheme == "ftp"
	if at <= 0 || !takesLogin {
		return address, ""
	}
	user, password, _ := strings.Cut(authority[:at], ":")
	user = unescaped(user)
	password = unescaped(password)
	// The file has no quoting, and apt expands $(ARCH) in a URL but not there.
	endsWord := func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) }
	place := rest[at+1:]
	if user == "" || strings.ContainsFunc(user+password, endsWord) || strings.Contains(place, "$(") {
		return address, ""
	}
	// Without a scheme it is for https, and an apt from before 2.1 understands it too.
	machine := strings.TrimSuffix(place, "/") + "/"
	if scheme != "https" {
		machine = scheme + "://" + machine
	}
	login = "machine " + machine + " login " + user
	if password != "" {
		login += " password " + password
	}
	return scheme + "://" + place, login + "\n"
}

// unescaped leaves a % that starts no escape as it is.
func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// HasLogin reports whether a text has a URL with a user or a password in it.
func HasLogin(text string) bool {
	for _, rest := range strings.Split(text, "://")[1:] {
		if end := strings.IndexAny(rest, "@/ \t\n"); end > 0 && rest[end] == '@' {
			return true
		}
	}
	return false
}
