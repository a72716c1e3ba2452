package cloudconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// refusal is what a key is given where it must not log in. People and scripts know its words and its exit code.
const refusal = `no-port-forwarding,no-agent-forwarding,no-X11-forwarding,` +
	`command="echo 'Please login as the user \"$USER\" rather than the user \"$DISABLE_USER\".';echo;sleep 10;exit 142"`

// publicKey is a line of authorized_keys. bare has no options, and id no comment either.
type publicKey struct{ line, bare, id string }

// parseKeys leaves out what is no key, which must not keep the others from being installed.
func (t *translator) parseKeys(text string, from diag.Place) (keys []publicKey) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			t.Add(diag.Warning, from, "An SSH key is left out", `It is not a whole public key; one looks like "ssh-ed25519 AAAA… comment".`)
		} else {
			id := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
			keys = append(keys, publicKey{line, strings.TrimSpace(id + " " + comment), id})
		}
	}
	return keys
}

func (t *translator) keysIn(n *yaml11.Node) (keys []publicKey) {
	for _, item := range n.List() {
		keys = append(keys, t.parseKeys(item.Str(), item.Place)...)
	}
	return keys
}

func refused(keys []publicKey, options, user, instead string) (changed []publicKey) {
	for _, key := range keys {
		key.line = strings.NewReplacer("$USER", instead, "$DISABLE_USER", user).Replace(options) + " " + key.bare
		changed = append(changed, key)
	}
	return changed
}

func (t *translator) authorizedKeys(step *Step) {
	var platform []publicKey
	if t.config.Get("allow_public_ssh_keys").Flag(true) {
		platform = t.parseKeys(strings.Join(t.Keys, "\n"), diag.Place{File: "meta-data", Line: 1})
	}
	top := t.config.Get("ssh_authorized_keys")
	shared := slices.Concat(platform, t.keysIn(top))
	instead := "NONE"
	if a := t.defaultUser(); a != nil {
		instead = a.name
	}
	forRoot := shared
	options := cmp.Or(t.config.Get("disable_root_opts").Str(), refusal)
	if t.config.Get("disable_root").Flag(true) && instead != "root" {
		forRoot = refused(shared, options, "root", instead)
		if t.defaultUser() == nil && shared != nil {
			t.Add(diag.Warning, t.at(cmp.Or(top, t.config.Get("users"))), "The machine's SSH keys let nobody in", "They are the default user's, and users does not list default.")
		}
	}
	t.account("root", top)
	for _, a := range t.users {
		keys := t.keysIn(a.fields.Get("ssh_authorized_keys"))
		if redirect := a.fields.Get("ssh_redirect_user"); redirect.Str() == "default" || redirect.Flag(false) {
			keys = append(keys, refused(platform, refusal, a.name, instead)...)
		}
		if a.name == "root" {
			keys = append(keys, forRoot...)
		} else if a.isDefault {
			keys = append(keys, shared...)
		}
		var lines []string
		for i, key := range keys {
			if !slices.ContainsFunc(keys[:i], func(earlier publicKey) bool { return earlier.id == key.id }) {
				lines = append(lines, key.line)
			}
		}
		if lines != nil {
			step.Add("authorized_key", a.name, "", a.from).Set("user", tr.Quote(a.name)).Set("key", tr.Texts(lines...))
		}
	}
}

// reloadSSH never waits, since sshd is ordered after the stage that this runs in.
const reloadSSH = `for unit in ssh sshd; do
  if systemctl --quiet is-active $unit; then exec systemctl --no-block reload-or-restart $unit; fi
done
`

func (t *translator) ssh() {
	step := t.step("ssh", Network)
	options := ""
	var from *yaml11.Node
	for _, pair := range t.config.Get("ssh_keys").Entries() {
		kind, part, _ := strings.Cut(pair.Key.Text, "_")
		suffix, known := map[string]string{"private": "", "public": ".pub", "certificate": "-cert.pub"}[part]
		if !known || !slices.Contains(hostKeyTypes, kind) {
			pair.Value.Take().Note(diag.Warning, pair.Value.Path+" is not carried out", "The types are "+strings.Join(hostKeyTypes, ", ")+".")
			continue
		}
		path := "/etc/ssh/ssh_host_" + kind + "_key" + suffix
		text := strings.TrimSpace(pair.Value.Str()) + "\n"
		step.Add("file", path, "path", pair.Value.Place).Set("source", tr.Quote(t.Asset(path, []byte(text), 0o600))).
			Set("mode", tr.Quote(map[bool]string{true: "0600", false: "0644"}[part == "private"])).Set("sensitive", tr.When(part == "private", "true")).Set("makedirs", "true")
		t.HostKeys.Given = true
		if part == "certificate" {
			options = options + "HostCertificate " + path + "\n"
			from = pair.Value
		}
	}
	if n := t.config.Get("ssh_pwauth"); n.Given() && n.Str() != "unchanged" {
		if allowed, isFlag := n.AsFlag(); isFlag {
			options = options + "PasswordAuthentication " + map[bool]string{true: "yes", false: "no"}[allowed] + "\n"
			from = n
		} else {
			n.Errorf("It must be true, false or unchanged.")
		}
	}
	// sshd takes the first value that it meets, so the top of the file wins, and is in no Match block.
	if main := t.readFile("/etc/ssh/sshd_config"); options != "" && main != "" && !regexp.MustCompile(`(?mi)^\s*Include\s+(/etc/ssh/)?sshd_config\.d/`).MatchString(main) {
		step.Add("file_block", "cloud-config", "", from.Place).Set("path", `"/etc/ssh/sshd_config"`).Set("content", tr.Script(options)).Set("before", `"^"`)
	} else if options != "" {
		step.Add("file", "/etc/ssh/sshd_config.d/50-cloud-init.conf", "path", from.Place).Set("content", tr.Script(options)).Set("mode", `"0600"`).Set("makedirs", "true")
	}
	if changes := refs(step.Blocks); changes != "" {
		step.Add("command", "reload_sshd", "", step.Blocks[0].From).Set("run", tr.Script(reloadSSH)).Set("onchanges", changes)
	}
}

func refs(blocks []*tr.Block) tr.Expr {
	var all []tr.Expr
	for _, b := range blocks {
		all = append(all, b.Ref())
	}
	return tr.List(all...)
}
