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
	"r":       "ssh-rsa",
	"d":       "ssh-dss",
	"e":       "ecdsa-sha2-nistp256",
	"rsa":     "ssh-rsa",
	"dss":     "ssh-dss",
	"dsa":     "ssh-dss",
	"ed25519": "ssh-ed25519",
	"ecdsa":   "ecdsa-sha2-nistp256",
}

var (
	hasKeyType        = lazy.Regexp(`(^|\s)(ssh|ecdsa|sk)-\S+\s`)
	startsWithKeyType = lazy.Regexp(`^(ssh|ecdsa|sk)-`)
	wellFormedKey     = lazy.Regexp(`(?:ssh|ecdsa|sk)-\S+\s+([A-Za-z0-9+/]+=*)(?:\s|$)`)
)

// exclusiveKeys translates ssh_auth.manage, which removes all of a user's other keys.
func (s *state) exclusiveKeys() {
	defer s.refuseOnly("")
	if file := s.arg("config"); !isUsualKeyFile(file.Str()) {
		s.Refuse(file.Place, "Another config for ssh_auth.manage", "Salt removes keys only from the usual file.")
	}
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
	if s.here { // the block below would make the user
		s.addStep(needsUser(s.text("user")))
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
	return strings.TrimLeft(options+" "+key, " ") // Salt ends a line that has no comment with a space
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
		if fields := strings.Fields(key); s.arg("source") != nil && len(fields) > 3 && startsWithKeyType().MatchString(key) {
			key = strings.Join(fields[:3], " ") // Salt keeps one word of the comment
		}
		key = s.keyLine(key)
		match := wellFormedKey().FindStringSubmatch(key)
		if !s.removes() && s.here && (match == nil || len(match[1])%4 != 0) {
			s.failAtRun("it is not a public key")
			return
		}
		// A malformed key cannot be in the file, so there is no need to remove it.
		if !s.removes() || match != nil {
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
	if file := s.text("config"); !isUsualKeyFile(file) {
		b.Set("path", hcl.Quote(s.fileOf(user, file))).Set("private", hcl.When(!s.removes(), "true"))
	}
}

func isUsualKeyFile(file string) bool {
	return file == "" || strings.TrimPrefix(file, "%h/") == ".ssh/authorized_keys"
}

// fileOf returns the path of a user's file, which may be relative to the home, or have %h and %u as for sshd.
func (s *state) fileOf(user, file string) string {
	home := ""
	if strings.Contains(file, "%h") || !path.IsAbs(file) {
		if s.here {
			s.dependsOnMachine()
		}
		home = s.home(user)
	}
	file = strings.NewReplacer("%h", home, "%u", user, "%%", "%").Replace(file)
	if !path.IsAbs(file) {
		return path.Join(home, file)
	}
	return file
}

func (s *state) knownHost() {
	s.ignore("hash_hostname fingerprint_hash_type timeout fingerprint enc")
	user := s.text("user")
	file := s.text("config")
	isHashed := s.flag("hash_known_hosts", true) && !s.removes()
	switch {
	case user == "" && file != "" && !path.IsAbs(file):
		s.failAtRun("without user, config must be an absolute path")
		return
	case user != "" && file == ".ssh/known_hosts":
		file = ""
	case file != "":
		file = s.fileOf(user, file)
	}
	key := s.text("key")
	if key == "" && !s.removes() {
		s.scanHost(file, isHashed)
		return
	}
	if key != "" {
		key = strings.TrimSpace(s.keyLine(key))
	}
	s.add("known_host", "name").
		Set("key", hcl.Text(key)).
		Set("port", s.number("port")).
		Set("user", hcl.Text(user)).
		Set("path", hcl.Text(file)).
		Set("hashed", hcl.When(isHashed, "true")).
		Set("ensure", s.ensure())
}

// scanScript takes the file, the scan, a check that ends in ||, and the search for the host's entries. It replaces those of the same types.
const scanScript = `file=%s
keys=$(%s | grep -v '^#' | while read -r host kind key; do
  %secho "$host $kind $key"
done)
[ -n "$keys" ] || { echo 'the server gave no key that fits' >&2; exit 1; }
mkdir -p -m 700 "${file%%/*}" && touch "$file" || exit
old=$(%s | grep -v '^#' | grep -F "$(echo "$keys" | awk '{ print " " $2 " " }')")
[ -z "$old" ] || { kept=$(grep -vxF "$old" "$file"); printf '%%s' "${kept:+$kept
}" > "$file"; }
echo "$keys" >> "$file"
`

// scanHost asks the server for its keys, and keeps those that have the state's fingerprint.
func (s *state) scanHost(file string, isHashed bool) {
	port := cmp.Or(s.text("port"), "22")
	entry := s.name
	if port != "22" {
		entry = "[" + s.name + "]:" + port
	}
	mask := ""
	switch {
	case file != "":
		file = shell(file)
	case s.text("user") != "":
		file = "~/.ssh/known_hosts"
	default:
		file = "/etc/ssh/ssh_known_hosts"
	}
	if s.text("user") != "" {
		mask = "umask 077\n"
	}
	scan := []string{"ssh-keyscan", "-p", port, "-T", cmp.Or(s.text("timeout"), "5")}
	if kind := s.text("enc"); kind != "" {
		scan = append(scan, "-t", kind)
	}
	if isHashed {
		scan = append(scan, "-H")
	}
	scan = append(scan, "--", s.name)
	check := fingerprintCheck(s.text("fingerprint"))
	search := shell("ssh-keygen", "-F", entry) + " -f " + file
	script := mask + fmt.Sprintf(scanScript, file, shell(scan...), check, search)
	b := s.add("command", "").Set("user", s.quoted("user")).Set("live", "true").Set("run", hcl.Script(script))
	s.skipIf(b, search+" | grep -v '^#' | while read -r host kind key rest; do "+check+"echo known; done | grep -q .")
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
