package bake

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

// wayIn is something that lets someone log in to every clone, and that the states do not declare.
type wayIn struct{ what, remedy string }

const (
	passwordRemedy = `Declare it in a user block, remove it with password_hash = "*", or name the user with --seal-user.`
	fileRemedy     = "Declare that file in the states, or remove the setting."
)

func (b *baker) warnOfWaysIn(ways []wayIn) {
	for _, way := range ways {
		b.outcome.Report.Diagnostics = append(b.outcome.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning,
			Summary:  "Every clone has a way in that the states do not declare: " + way.what,
			Detail:   way.remedy,
		})
	}
}

func keyWayIn(a *account, path, blob, label string) wayIn {
	whose := a.Name
	if slices.Contains(a.shared, path) {
		whose = "every user"
	}
	key, _ := base64.StdEncoding.DecodeString(blob) // a damaged key still gets a name
	sum := sha256.Sum256(key)
	return wayIn{
		what:   fmt.Sprintf("the SSH key %q of %s, in %s", label, whose, path),
		remedy: "Its fingerprint is SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:]) + ". Declare it, remove it, or name its user with --seal-user.",
	}
}

// sshdAdmits has the settings with which sshd lets in others than the keys in users' lists, by keyword.
var sshdAdmits = map[string]string{
	"trustedusercakeys":       "TrustedUserCAKeys",
	"authorizedkeyscommand":   "AuthorizedKeysCommand",
	"hostbasedauthentication": "HostbasedAuthentication",
}

var (
	autoLogin  = lazy.Regexp(`(?m)^\s*ExecStart=.*getty.*\s(--autologin|-a)\b`)
	cloudLogin = lazy.Regexp(`(?m)^[^#\n]*\b(ssh[_-]authorized[_-]keys|ssh_import_id|password|(plain_text_|hashed_)?passwd)["']?\s*:`)
)

// otherWaysIn finds those that belong to no account: in sshd's settings, on a console, and in what a first boot will set up.
func (b *baker) otherWaysIn() (ways []wayIn) {
	for _, s := range readSSHDSettings() {
		name := sshdAdmits[s.keyword]
		if name != "" && s.values[0] != "none" && s.values[0] != "no" && !b.states.Touches(s.file) {
			ways = append(ways, wayIn{what: name + " in " + s.file, remedy: fileRemedy})
		}
	}
	search := func(what string, holds func([]byte) bool, patterns ...string) {
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(pattern) // the patterns are ours
			for _, path := range paths {
				text, _ := os.ReadFile(path) // nothing else can read it either
				if holds(text) && !b.states.Touches(path) && !slices.Contains(unshared, path) {
					ways = append(ways, wayIn{what: what + " in " + path, remedy: fileRemedy})
				}
			}
		}
	}
	search("an automatic login", autoLogin().Match, "/etc/systemd/system/*getty*.service.d/*.conf")
	search("a password or key for the first boot", cloudLogin().Match, "/etc/cloud/cloud.cfg", "/etc/cloud/cloud.cfg.d/*.cfg")
	return ways
}
