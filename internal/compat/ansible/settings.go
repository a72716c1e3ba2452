package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// The variables that stand for arguments of our own inventory.
const (
	afterVariable      = "trueup_after"
	batchVariable      = "trueup_batch"
	exportsVariable    = "trueup_exports"
	loginCheckVariable = "trueup_login_check"
)

func ourVariables() []string {
	return []string{afterVariable, batchVariable, exportsVariable, loginCheckVariable}
}

func isOurs(name string) bool { return slices.Contains(ourVariables(), name) }

// checkSpelling reports the variables that are nearly ours, and so would be taken for values.
func (f *fleet) checkSpelling(vars variables) {
	const prefix = "trueup_"
	var ours []string
	for _, name := range ourVariables() {
		ours = append(ours, strings.TrimPrefix(name, prefix))
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		rest, hasPrefix := strings.CutPrefix(strings.ReplaceAll(strings.ToLower(name), "-", "_"), prefix)
		if !hasPrefix || isOurs(name) {
			continue
		}
		if !slices.Contains(ours, rest) {
			rest = diag.Nearest(rest, ours)
		}
		if rest != "" {
			f.errorOnce(vars[name].Place, "Unknown setting "+name, fmt.Sprintf("Did you mean %q? If it is a value, give it a name that is less alike.", prefix+rest))
		}
	}
}

var (
	settingName = lazy.Regexp(`^ansible_((ssh_)?(host|port|user|private_key_file)|ssh_(common_|extra_)?args|connection|sudo|become(_method|_user)?)$`)
	// passwordName matches the variables that hold what Ansible logs in with.
	passwordName = lazy.Regexp(`^ansible_(\w+_)?(pass|password|passphrase|private_key)$`)
)

// isSetting reports whether a variable is read by Settings or by Groups.
func isSetting(name string) bool { return isOurs(name) || settingName().MatchString(name) }

func isPassword(name string) bool { return passwordName().MatchString(name) }

// Settings implements inventory.Foreign.
func (f *fleet) Settings(host string, groups []string) inventory.Settings {
	f.mu.Lock()
	defer f.mu.Unlock()
	if settings, again := f.settings[host]; again {
		return settings
	}
	r := &settingsReader{scope: f.newScope(host, groups, &evaluation{isForSettings: true})}
	f.groupsByHost[host] = groups
	for _, file := range r.unopened {
		r.result.Unopened = append(r.result.Unopened, inventory.Unopened{Path: f.shortPath(file), IsForSecrets: f.isForSecrets(file)})
	}
	r.result.Reach = map[inventory.Level]inventory.Reach{}
	r.reach()
	r.sshOptions()
	r.exports()
	r.checkOthers()
	f.settings[host] = r.result
	return r.result
}

type settingsReader struct {
	*scope
	result inventory.Settings
}

// refuse makes the host one that cannot be reached, because of a variable.
func (r *settingsReader) refuse(name, format string, args ...any) {
	n, _ := r.find(name)
	why := fmt.Sprintf("its %s (%s:%d) %s", name, filepath.Base(n.File), n.Line, fmt.Sprintf(format, args...))
	r.result.Unreachable = cmp.Or(r.result.Unreachable, why)
}

// setting is the text of a variable that says how to reach a host. It is zero if there is none.
type setting struct {
	name, text string
	level      inventory.Level
}

// get returns the first of some spellings that the host has, at whatever level.
func (r *settingsReader) get(names ...string) setting {
	for _, name := range names {
		n, l := r.find(name)
		if !n.Given() {
			continue
		}
		s := setting{name: name, text: n.Text, level: l.level}
		r.sawSecret = false
		var err error
		if n.Kind >= yaml11.String {
			err = jinja.Try(func() {
				s.text = ""
				if value := r.value(n, false); value != jinja.None {
					s.text = jinja.Text(value)
				}
			})
		}
		switch {
		case r.sawSecret:
			r.refuse(name, "holds a password, which would show in the process list")
		case err != nil:
			r.refuse(name, "cannot be used: %v", err)
		default:
			return s
		}
		break
	}
	return setting{}
}

func (r *settingsReader) flag(s setting) *bool {
	if s.name == "" {
		return nil
	}
	switch strings.ToLower(s.text) {
	case "true", "yes", "on", "1", "y", "t":
		return new(true)
	case "false", "no", "off", "0", "n", "f":
		return new(false)
	}
	r.refuse(s.name, "must be true or false")
	return nil
}

func (r *settingsReader) set(s setting, change func(*inventory.Reach)) {
	reach := r.result.Reach[s.level]
	change(&reach)
	r.result.Reach[s.level] = reach
}

// reach reads the settings that ours have a name for. As in Ansible, the older spelling wins.
func (r *settingsReader) reach() {
	address := r.get("ansible_ssh_host", "ansible_host")
	r.result.HasNoAddress = r.result.Unreachable != "" // nothing else has been read yet
	if s := r.get("ansible_connection"); s.text != "" {
		plugin := s.text[strings.LastIndexByte(s.text, '.')+1:]
		if !slices.Contains([]string{"ssh", "smart", "paramiko", "paramiko_ssh"}, plugin) {
			r.refuse(s.name, "is %s, and trueup connects only by ssh; leave it out with --limit '!%s'", s.text, r.host)
		}
	}
	r.set(address, func(to *inventory.Reach) { to.Address = strings.Trim(address.text, "[]") })
	port := r.get("ansible_ssh_port", "ansible_port")
	r.set(port, func(to *inventory.Reach) { to.Port = port.text })
	user := r.get("ansible_ssh_user", "ansible_user")
	r.set(user, func(to *inventory.Reach) { to.User = user.text })
	key := r.get("ansible_ssh_private_key_file", "ansible_private_key_file")
	r.set(key, func(to *inventory.Reach) { to.IdentityFile = localPath(key.text) })
	check := r.get(loginCheckVariable)
	r.set(check, func(to *inventory.Reach) { to.LoginCheck = r.flag(check) })
	become := r.get("ansible_become", "ansible_sudo")
	sudo := r.flag(become)
	r.set(become, func(to *inventory.Reach) { to.Sudo = sudo })
	if sudo != nil && !*sudo {
		return
	}
	if s := r.get("ansible_become_user"); s.text != "" && s.text != "root" {
		r.refuse(s.name, "is %s, and trueup runs as root, or with ansible_become=false as the user who logs in", s.text)
	}
	if s := r.get("ansible_become_method"); s.text != "" && !strings.HasSuffix(s.text, "sudo") && user.text != "root" {
		r.refuse(s.name, "is %s, and trueup uses only sudo; set ansible_user=root, or ansible_become=false", s.text)
	}
}

// localPath makes a path absolute as Ansible does, from the working directory.
func localPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir() // without one, the file is not found
		return filepath.Join(home, rest)
	}
	if path == "" || path[0] == '~' {
		return path
	}
	abs, _ := filepath.Abs(path) // without a working directory, the file is not found
	return abs
}

func (r *settingsReader) sshOptions() {
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		options, err := asOptions(r.get(name).text)
		if err != nil {
			r.refuse(name, "cannot be used: %v", err)
		}
		r.result.SSHOptions = append(r.result.SSHOptions, options...)
	}
}

// asOptions turns arguments of ssh into the values of its -o. Those that share a connection are left out,
// since each of ours is its own.
func asOptions(arguments string) (options []string, err error) {
	words, err := splitWords(arguments, false)
	withValue := map[string]string{"-o": "", "-J": "ProxyJump=", "-i": "IdentityFile=", "-l": "User=", "-p": "Port="}
	alone := map[string]string{
		"-A": "ForwardAgent=yes", "-a": "ForwardAgent=no", "-C": "Compression=yes", "-4": "AddressFamily=inet", "-6": "AddressFamily=inet6",
		"-K": "GSSAPIAuthentication=yes", "-x": "ForwardX11=no", "-q": "", "-t": "", "-tt": "", "-T": "",
	}
	for ; len(words) > 0; words = words[1:] {
		option, isKnown := alone[words[0]]
		flag := words[0][:min(2, len(words[0]))]
		if prefix, takesValue := withValue[flag]; takesValue {
			value := words[0][2:]
			if value == "" && len(words) > 1 {
				words = words[1:]
				value = words[0]
			}
			option = prefix + value
			isKnown = value != ""
		}
		if !isKnown {
			return nil, errors.New("of ssh's arguments, " + flag + " is not taken from an inventory; write it as -o NAME=VALUE, or give push its -F")
		}
		if option != "" && !strings.HasPrefix(strings.ToLower(option), "control") {
			options = append(options, option)
		}
	}
	return options, err
}

func (r *settingsReader) exports() {
	n, l := r.find(exportsVariable)
	if !n.Given() {
		return
	}
	entry, err := r.entry(exportsVariable, n, false)
	switch {
	case err != nil:
		r.errorAt(n.Place, "Invalid "+exportsVariable, "Other hosts are sent it, so it must be known without any secret, but "+err.Error()+".")
	case lang.IsSensitive(entry.Value):
		r.errorAt(n.Place, "A secret cannot be exported", "It holds a password, and exports are sent to other hosts.")
	case !lang.IsMapping(entry.Value):
		r.errorAt(n.Place, "Invalid "+exportsVariable, "It must be a mapping, such as {'port': 80}.")
	default:
		r.result.Exports = map[inventory.Level][]lang.Entry{l.level: entriesOf(entry.Value, n)}
	}
}

func entriesOf(mapping cty.Value, n *yaml11.Node) (entries []lang.Entry) {
	for name, value := range mapping.Elements() {
		entries = append(entries, lang.Entry{Name: name.AsString(), Value: value, Range: rangeOf(n.Place)})
	}
	return entries
}

// checkOthers reports the variables that are meant for trueup or for logging in, and have no effect.
func (r *settingsReader) checkOthers() {
	for _, l := range r.layers {
		for _, name := range []string{afterVariable, batchVariable} {
			if n := l.vars[name]; n != nil && l.level.Group == "" {
				r.errorAt(n.Place, "Invalid "+name, "It is a variable of a group, other than all.")
			}
		}
	}
	for _, name := range []string{"ansible_password", "ansible_ssh_pass", "ansible_ssh_password", "ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"} {
		if n, _ := r.find(name); n != nil && !r.saidPassword {
			r.saidPassword = true
			r.findings.Add(diag.Warning, n.Place, "The inventory's "+name+" is not used", "ssh logs in with a key or an agent, and --ask-sudo-pass asks for sudo's password.")
		}
	}
}
