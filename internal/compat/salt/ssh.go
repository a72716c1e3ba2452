package salt

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var sshFunctions = map[string]func(*state){
	"ssh_auth.present": (*state).authorizedKey, "ssh_auth.absent": (*state).authorizedKey,
	"ssh_auth.manage": func(s *state) {
		s.ignore("fingerprint_hash_type")
		keys := s.texts("text")
		for _, key := range s.arg("ssh_keys").Strs() {
			keys = append(keys, s.keyLine(key))
		}
		s.addFor("user", "name", s.text("user")).Set("authorized_keys", cmp.Or(hcl.Texts(keys...), "[]")).Set("exclusive_keys", "true")
	},
	"ssh_known_hosts.present": (*state).knownHost, "ssh_known_hosts.absent": (*state).knownHost,
}

// keyLine makes a whole line of a key, which may be one already or only its base64.
func (s *state) keyLine(key string) string {
	kind := cmp.Or(s.text("enc"), "ssh-rsa")
	options := strings.Join(s.arg("options").Strs(), ",")
	comment := s.text("comment")
	key = strings.TrimSpace(key)
	if !regexp.MustCompile(`(^|\s)(ssh|ecdsa|sk)-\S+\s`).MatchString(key) {
		key = cmp.Or(map[string]string{"rsa": "ssh-rsa", "dss": "ssh-dss", "dsa": "ssh-dss", "ed25519": "ssh-ed25519", "ecdsa": "ecdsa-sha2-nistp256"}[kind], kind) + " " + key
	}
	if !regexp.MustCompile(`^(ssh|ecdsa|sk)-`).MatchString(key) {
		return key
	}
	if len(strings.Fields(key)) == 2 {
		key += " " + comment
	}
	return strings.TrimSpace(options + " " + key)
}

func (s *state) authorizedKey() {
	s.ignore("fingerprint_hash_type enc options comment config")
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
		// What is no key cannot be there.
		key = s.keyLine(key)
		if s.absent() == "" || regexp.MustCompile(`(ssh|ecdsa|sk)-\S+\s+[A-Za-z0-9+/]+=*(\s|$)`).MatchString(key) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return
	}
	b := s.add("authorized_key", "").Set("user", hcl.Quote(user)).Set("key", oneOrMore(keys)).Set("ensure", s.absent())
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
	} else if s.absent() == "" {
		s.scanHost()
		return
	}
	s.add("known_host", "name").Set("key", hcl.Text(key)).Set("port", s.number("port")).Set("user", s.quoted("user")).Set("ensure", s.absent())
}

// scanHost asks the server for its key, and keeps it if it has the fingerprint.
func (s *state) scanHost() {
	port := cmp.Or(s.text("port"), "22")
	entry := s.name
	file := "/etc/ssh/ssh_known_hosts"
	if port != "22" {
		entry = "[" + s.name + "]:" + port
	}
	if s.text("user") != "" {
		file = "~/.ssh/known_hosts"
	}
	scan := []string{"ssh-keyscan", "-p", port, "-T", cmp.Or(s.text("timeout"), "5")}
	check := ""
	if kind := s.text("enc"); kind != "" {
		scan = append(scan, "-t", kind)
	}
	if want := strings.ToLower(s.text("fingerprint")); want != "" {
		sum := cmp.Or(map[int]string{47: "md5sum", 59: "sha1sum"}[len(want)], "sha256sum")
		check = `[ "$(echo "$key" | base64 -d | ` + sum + ` | cut -d' ' -f1)" != ` + shell(strings.ReplaceAll(want, ":", "")) + " ] || "
		if !regexp.MustCompile(`^[0-9a-f:]+$`).MatchString(want) {
			check = `! echo "$kind $key" | ssh-keygen -lf - | grep -qF ` + shell(strings.TrimRight(s.text("fingerprint"), "=")+" ") + " || "
		}
	}
	s.skipIf(s.add("command", "").Set("user", s.quoted("user")).Set("live", "true").Set("run", hcl.Script(
		"keys=$("+shell(append(scan, "--", s.name)...)+" | grep -v '^#' | while read -r host kind key; do\n  "+check+`echo "$host $kind $key"`+"\ndone)\n"+
			`[ -n "$keys" ] || { echo 'the server gave no key that fits' >&2; exit 1; }`+"\n"+
			"mkdir -p -m 700 "+path.Dir(file)+` && echo "$keys" >> `+file+"\n")), shell("ssh-keygen", "-F", entry)+" -f "+file)
}
