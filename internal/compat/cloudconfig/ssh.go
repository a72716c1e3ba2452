package cloudconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// refusalOptions go before a key that must not log in. They are cloud-init's, since people and scripts
// know the message and the exit code.
const refusalOptions = `no-port-forwarding,no-agent-forwarding,no-X11-forwarding,` +
	`command="echo 'Please login as the user \"$USER\" rather than the user \"$DISABLE_USER\".';echo;sleep 10;exit 142"`

// publicKey is a line of authorized_keys. bare is the line without its options, and id also lacks the comment.
type publicKey struct{ line, bare, id string }

// parseKeys warns of a malformed key and leaves it out, so that the others are still installed.
func (t *translator) parseKeys(text string, from diag.Place) (keys []publicKey) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			t.Add(diag.Warning, from, "An SSH key is left out",
				`It is not a whole public key; one looks like "ssh-ed25519 AAAA… comment".`)
			continue
		}
		id := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
		keys = append(keys, publicKey{line: line, bare: strings.TrimSpace(id + " " + comment), id: id})
	}
	return keys
}

func (t *translator) keysIn(n *yaml11.Node) (keys []publicKey) {
	for _, item := range itemsOrValues(n) {
		keys = append(keys, t.parseKeys(item.Str(), item.Place)...)
	}
	return keys
}

// refused returns the keys with options that tell whoever logs in as user to use another account instead.
func refused(keys []publicKey, options, user, instead string) (changed []publicKey) {
	for _, key := range keys {
		key.line = strings.NewReplacer("$USER", instead, "$DISABLE_USER", user).Replace(options) + " " + key.bare
		changed = append(changed, key)
	}
	return changed
}

// authorizedKeys makes the files of keys in step, and adds the keys in the step that stepFor gives for their file.
func (t *translator) authorizedKeys(step *Step, stepFor func(path string) *Step) {
	var platform []publicKey
	if t.config.Get("allow_public_ssh_keys").Flag(true) {
		platform = t.parseKeys(strings.Join(t.Keys, "\n"), diag.Place{File: "meta-data", Line: 1})
	}
	top := t.config.Get("ssh_authorized_keys")
	var shared []publicKey
	if t.runs("ssh") {
		shared = slices.Concat(platform, t.keysIn(top))
	}
	instead := "NONE"
	if a := t.defaultUser(); a != nil {
		instead = a.name
	}
	forRoot := t.rootKeys(shared, instead)
	t.account("root", top)
	for _, a := range t.users {
		keys := t.keysIn(a.fields.Get("ssh_authorized_keys"))
		if redirect := a.fields.Get("ssh_redirect_user"); redirect.Str() == "default" || redirect.Flag(false) {
			keys = append(keys, refused(platform, refusalOptions, a.name, instead)...)
		}
		if a.name == "root" {
			keys = append(keys, forRoot...)
		} else if a.isDefault {
			keys = append(keys, shared...)
		}
		// cloud-init leaves these users an empty file, which scripts count on when they add a key.
		getsFile := t.Booting && t.runs("ssh") && (a.name == "root" || a.isDefault || a.declared)
		file := t.keysFile(a)
		isUsual := file == a.home()+usualKeysFile
		if (keys == nil && getsFile) || (keys != nil && (!isUsual || stepFor(file) != step)) {
			t.makeKeysFile(step, a, file)
		}
		if keys != nil {
			t.noteUnusableKeys(a, file)
			stepFor(file).Add("authorized_key", a.name, "", a.from).
				Set("user", hcl.Quote(a.name)).
				Set("path", hcl.When(!isUsual, hcl.Quote(file))).
				Set("key", hcl.Texts(distinctLines(keys)...))
		}
	}
}

// rootKeys returns the machine's keys as root gets them. Unless disable_root is false, they only name the default user.
func (t *translator) rootKeys(keys []publicKey, defaultUser string) []publicKey {
	options := cmp.Or(t.config.Get("disable_root_opts").Str(), refusalOptions)
	if !t.config.Get("disable_root").Flag(true) || defaultUser == "root" {
		return keys
	}
	if t.defaultUser() == nil && keys != nil {
		from := cmp.Or(t.config.Get("ssh_authorized_keys"), t.config.Get("users"))
		t.Add(diag.Warning, t.at(from), "The machine's SSH keys let nobody in",
			"They are the default user's, and users does not list default.")
	}
	return refused(keys, options, "root", defaultUser)
}

// distinctLines returns the first line for each key.
func distinctLines(keys []publicKey) (lines []string) {
	seen := map[string]bool{}
	for _, key := range keys {
		if !seen[key.id] {
			seen[key.id] = true
			lines = append(lines, key.line)
		}
	}
	return lines
}

// reloadSSH never waits, since sshd is ordered after the stage that this runs in.
const reloadSSH = `for unit in ssh sshd; do
  if systemctl --quiet is-active $unit; then exec systemctl --no-block reload-or-restart $unit; fi
done
`

// sshdOptions are lines for sshd's configuration. from is the last value that has added one.
type sshdOptions struct {
	text string
	from *yaml11.Node
	// rival is the file in which sshd would meet another value before the drop-in's, or "".
	rival string
}

func (o *sshdOptions) add(line string, from *yaml11.Node) {
	o.text += line + "\n"
	o.from = from
}

// sshModule adds the host keys and sshd's options, and the accounts if no earlier module has.
func (t *translator) sshModule() {
	if !t.runs("users_groups") {
		t.accountsAndTheirFiles()
	}
	if t.runs("ssh") {
		t.step(HostKeysStep, Network)
	}
	t.ssh()
}

func (t *translator) ssh() {
	step := t.step("ssh", Network)
	var options sshdOptions
	for _, pair := range t.config.Get("ssh_keys").Entries() {
		t.hostKey(step, pair, &options)
	}
	t.derivePublicKeys(step)
	if n := t.config.Get("ssh_pwauth"); n.Given() && n.Str() != "unchanged" {
		allowed, isFlag := n.AsFlag()
		switch {
		case !isFlag:
			n.Errorf("It must be true, false or unchanged.")
		case allowed:
			t.setPasswordLogins(&options, "yes", n)
		default:
			t.setPasswordLogins(&options, "no", n)
		}
	}
	if options.text != "" {
		t.configureSSHD(step, options)
	}
	if changes := refs(step.Blocks); changes != "" {
		step.Add("command", "reload_sshd", "", step.Blocks[0].From).
			Set("run", hcl.Script(reloadSSH)).
			Set("onchanges", changes)
	}
}

// setPasswordLogins sets PasswordAuthentication. Only user-data may allow passwords against an earlier file of sshd's.
func (t *translator) setPasswordLogins(options *sshdOptions, value string, from *yaml11.Node) {
	options.add("PasswordAuthentication "+value, from)
	search := t.searchSSHD(&sshdSearch{keyword: "passwordauthentication", account: &account{}, planned: sshdDropIn})
	if search.global == nil || strings.EqualFold(search.global[0], value) {
		return
	}
	if value == "no" || strings.HasPrefix(from.File, t.start.File) {
		options.rival = search.globalFile
	} else {
		from.Note(diag.Warning, "ssh_pwauth has no effect", "sshd first reads another value in "+search.globalFile+".")
	}
}

// hostKeySuffixes has the end of the file's name for each part of a host key.
var hostKeySuffixes = map[string]string{"private": "", "public": ".pub", "certificate": "-cert.pub"}

// hostKey installs an entry of ssh_keys, such as rsa_private.
func (t *translator) hostKey(step *Step, entry yaml11.Pair, options *sshdOptions) {
	value := entry.Value
	kind, part, _ := strings.Cut(entry.Key.Text, "_")
	suffix, known := hostKeySuffixes[part]
	if !known || !slices.Contains(hostKeyTypes, kind) {
		value.Take().Note(diag.Warning, value.Path+" is not carried out", "The types are "+strings.Join(hostKeyTypes, ", ")+".")
		return
	}
	path := "/etc/ssh/ssh_host_" + kind + "_key" + suffix
	text := strings.TrimSpace(value.Str()) + "\n"
	b := step.Add("file", path, "path", value.Place).Set("source", hcl.Quote(t.Asset(path, []byte(text), 0o600)))
	if part == "private" {
		b.Set("mode", `"0600"`).Set("sensitive", "true")
	} else {
		b.Set("mode", `"0644"`)
	}
	b.Set("makedirs", "true")
	t.HostKeys.Given = true
	if part == "certificate" {
		options.add("HostCertificate "+path, value)
	}
}

// derivePublicKeys makes the public half of each host key of which only the private one is given.
func (t *translator) derivePublicKeys(step *Step) {
	given := t.config.Get("ssh_keys")
	for _, kind := range hostKeyTypes {
		private := given.Get(kind + "_private")
		signer, err := ssh.ParsePrivateKey([]byte(private.Str()))
		if err != nil || given.Get(kind+"_public").Given() {
			continue
		}
		line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " root@localhost\n"
		step.Add("file", "/etc/ssh/ssh_host_"+kind+"_key.pub", "path", private.Place).Set("content", hcl.Quote(line)).Set("mode", `"0644"`)
	}
}

// configureSSHD puts the options in a drop-in, or at the top of sshd_config if that includes none or another value
// would win. sshd takes the first value that it meets, and the top of a file is outside any Match block.
func (t *translator) configureSSHD(step *Step, options sshdOptions) {
	target := "/etc/ssh/sshd_config"
	main := t.readFile(target)
	includesDropIns := regexp.MustCompile(`(?mi)^\s*Include\s+(/etc/ssh/)?sshd_config\.d/`).MatchString(main)
	if main == "" && options.rival != "" {
		options.from.Errorf("sshd first reads another value in %s, and there is no %s to overrule it.", options.rival, target)
	}
	if main == "" || (includesDropIns && options.rival == "") {
		target = sshdDropIn
	}
	if target == sshdDropIn && !t.writes(target, early) && !t.writes(target, afterUsers) {
		step.Add("file", target, "path", options.from.Place).
			Set("content", hcl.Script(options.text)).
			Set("mode", `"0600"`).
			Set("makedirs", "true")
		return
	}
	step.Add("file_block", "cloud-config", "", options.from.Place).
		Set("path", hcl.Quote(target)).
		Set("content", hcl.Script(options.text)).
		Set("before", `"^"`)
}

func refs(blocks []*hcl.Block) hcl.Expr {
	var all []hcl.Expr
	for _, b := range blocks {
		all = append(all, b.Ref())
	}
	return hcl.List(all...)
}
