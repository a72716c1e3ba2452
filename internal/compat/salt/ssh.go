package salt

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

var sshFunctions = stateFunctions{
	"ssh_auth.present":        (*state).authorizedKey,
	"ssh_auth.absent":         (*state).authorizedKey,
	"ssh_auth.manage":         (*state).exclusiveKeys,
	"ssh_known_hosts.present": (*state).knownHost,
	"ssh_known_hosts.absent":  (*state).knownHost,
}

// keyTypes has the full name for each short one that the argument enc takes.
var keyTypes = map[string]string{
	"rsa":     "ssh-rsa",
	"dss":     "ssh-dss",
	"dsa":     "ssh-dss",
	"ed25519": "ssh-ed25519",
	"ecdsa":   "ecdsa-sha2-nistp256",
}

var (
	hasKeyType        = lazy.Regexp(`(^|\s)(ssh|ecdsa|sk)-\S+\s`)
	startsWithKeyType = lazy.Regexp(`^(ssh|ecdsa|sk)-`)
	wellFormedKey     = lazy.Regexp(`(ssh|ecdsa|sk)-\S+\s+[A-Za-z0-9+/]+=*(\s|$)`)
)

// exclusiveKeys translates ssh_auth.manage, which removes all of a user's other keys.
func (s *state) exclusiveKeys() {
	defer s.refuseOnly("config")
	s.ignore("fingerprint_hash_type")
	keys := s.texts("text")
	listed := s.arg("ssh_keys")
	isEmpty := func(key *yaml11.Node) bool { return strings.TrimSpace(key.Str()) == "" }
	if (keys == nil && !listed.Given()) || slices.ContainsFunc(listed.List(), isEmpty) {
		jinja.Fail("ssh_keys has an empty value, so the key that it stands for would be removed; to remove every key, give []")
	}
	for _, key := range listed.Strs() {
		keys = append(keys, s.keyLine(key))
	}
	s.addFor("user", "name", s.text("user")).
		Set("authorized_keys", cmp.Or(hcl.Texts(keys...), "[]")).
		Set("exclusive_keys", "true")
}

// keyLine returns the line of authorized_keys for a key, which is given as such a line or as only its base64.
func (s *state) keyLine(key string) string {
	kind := cmp.Or(s.text("enc"), "ssh-rsa")
	options := strings.Join(s.arg("options").Strs(), ",")
	comment := s.text("comment")
	key = strings.TrimSpace(key)
	if !hasKeyType().MatchString(key) {
		key = cmp.Or(keyTypes[kind], kind) + " " + key
	}
	if !startsWithKeyType().MatchString(key) { // it has options of its own
		return key
	}
	if len(strings.Fields(key)) == 2 {
		key += " " + comment
	}
	return strings.TrimSpace(options + " " + key)
}

func (s *state) authorizedKey() {
	s.ignore("fingerprint_hash_type enc options comment config")
	if !s.removes() {
		defer s.refuseOnly("")
	}
	user := s.text("user")
	given := []string{s.name}
	if s.arg("source") != nil {
		given = strings.Split(strings.Join(s.texts("text"), "\n"), "\n")
	}
	var keys []string
	for _, key := range given {
		key = strings.TrimSpace(key)
		if key == "" || key[0] == '#' {
			continue
		}
		key = s.keyLine(key)
		// A malformed key cannot be in the file, so there is no need to remove it.
		if !s.removes() || wellFormedKey().MatchString(key) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return
	}
	b := s.add("authorized_key", "").
		Set("user", hcl.Quote(user)).
		Set("key", oneOrMore(keys)).
		Set("ensure", s.ensure())
	if file := s.text("config"); file != "" && strings.TrimPrefix(file, "%h/") != ".ssh/authorized_keys" {
		file = strings.NewReplacer("%h", s.home(user), "%u", user, "%%", "%").Replace(file)
		if !path.IsAbs(file) {
			file = path.Join(s.home(user), file)
		}
		b.Set("path", hcl.Quote(file))
	}
}

func (s *state) knownHost() {
	s.ignore("hash_known_hosts hash_hostname fingerprint_hash_type timeout fingerprint enc")
	if config := s.text("config"); config != "" && config != ".ssh/known_hosts" && config != "/etc/ssh/ssh_known_hosts" {
		s.Refuse(s.at, "The file "+config+" for known hosts", "")
	}
	key := s.text("key")
	if key != "" {
		key = s.keyLine(key)
	} else if !s.removes() {
		s.scanHost()
		return
	}
	s.add("known_host", "name").
		Set("key", hcl.Text(key)).
		Set("port", s.number("port")).
		Set("user", s.quoted("user")).
		Set("ensure", s.ensure())
}

// scanScript takes the scan, a check that ends in ||, the directory of known_hosts and that file.
const scanScript = `keys=$(%s | grep -v '^#' | while read -r host kind key; do
  %secho "$host $kind $key"
done)
[ -n "$keys" ] || { echo 'the server gave no key that fits' >&2; exit 1; }
mkdir -p -m 700 %s && echo "$keys" >> %s
`

// scanHost asks the server for its keys, and keeps those that have the state's fingerprint.
func (s *state) scanHost() {
	port := cmp.Or(s.text("port"), "22")
	entry := s.name
	if port != "22" {
		entry = "[" + s.name + "]:" + port
	}
	file := "/etc/ssh/ssh_known_hosts"
	if s.text("user") != "" {
		file = "~/.ssh/known_hosts"
	}
	scan := []string{"ssh-keyscan", "-p", port, "-T", cmp.Or(s.text("timeout"), "5")}
	if kind := s.text("enc"); kind != "" {
		scan = append(scan, "-t", kind)
	}
	scan = append(scan, "--", s.name)
	script := fmt.Sprintf(scanScript, shell(scan...), fingerprintCheck(s.text("fingerprint")), path.Dir(file), file)
	b := s.add("command", "").Set("user", s.quoted("user")).Set("live", "true").Set("run", hcl.Script(script))
	s.skipIf(b, shell("ssh-keygen", "-F", entry)+" -f "+file)
}

// fingerprintCheck returns shell that lets the next command run only if $key has a fingerprint. That is
// hexadecimal with colons, or as ssh-keygen prints it.
func fingerprintCheck(fingerprint string) string {
	if fingerprint == "" {
		return ""
	}
	hex := strings.ToLower(fingerprint)
	if strings.Trim(hex, "0123456789abcdef:") != "" {
		return `! echo "$kind $key" | ssh-keygen -lf - | grep -qF ` + shell(strings.TrimRight(fingerprint, "=")+" ") + " || "
	}
	program := "sha256sum"
	switch len(hex) {
	case 47: // 16 bytes and their colons
		program = "md5sum"
	case 59: // 20 bytes and their colons
		program = "sha1sum"
	}
	sum := shell(strings.ReplaceAll(hex, ":", ""))
	return `[ "$(echo "$key" | base64 -d | ` + program + ` | cut -d' ' -f1)" != ` + sum + " ] || "
}
