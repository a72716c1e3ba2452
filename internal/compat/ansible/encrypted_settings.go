package ansible

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// Settings are worked out without decrypting anything. This file keeps that from giving another result than Ansible's.

// shortPath is the path from group_vars or host_vars on.
func (f *fleet) shortPath(file *varsFile) string {
	return strings.TrimPrefix(file.path, f.dir+string(filepath.Separator))
}

// isForSecrets reports whether a file is named as one that holds only secrets, such as group_vars/db/vault.yml.
func (f *fleet) isForSecrets(file *varsFile) bool {
	parts := strings.SplitN(strings.ToLower(f.shortPath(file)), "/", 3)
	return len(parts) == 3 && (strings.Contains(parts[2], "vault") || strings.Contains(parts[2], "secret"))
}

// refuseMaybeEncrypted fails for a name that a setting reads and no plain file has, so that no default
// stands in for what an encrypted file says.
func (s *scope) refuseMaybeEncrypted(name string) {
	ofJinja := []string{"range", "dict", "namespace", "cycler", "joiner"}
	if s.isForSettings && s.unopened != nil && !isSetting(name) && !slices.Contains(ofJinja, name) {
		jinja.Fail("%s is in no plain file and may be in the encrypted %s; define it in a plain one", name, s.shortPath(s.unopened[len(s.unopened)-1]))
	}
}

// peek is open for a file that may be another host's. One that cannot be read has no variables.
func (f *fleet) peek(file *varsFile) variables {
	if file.peeked == nil {
		file.peeked = variables{}
		if text, err := f.vault.decrypt(string(file.sealed)); err == nil {
			file.peeked = variablesOf(&yaml11.Findings{}, file.path, text)
		}
	}
	return file.peeked
}

// checkDecrypted reports each setting of a host that encrypted files change. Of the other hosts it
// checks, once, what this one's states can read.
func (f *fleet) checkDecrypted(host string, groups []string) {
	if !f.hasEncrypted {
		return
	}
	f.compareSettings(host, groups, isSetting)
	if f.checkedOthers {
		return
	}
	f.checkedOthers = true
	isShared := func(name string) bool {
		return name == "ansible_host" || name == "ansible_ssh_host" || name == exportsVariable
	}
	for _, other := range slices.Sorted(maps.Keys(f.groupsByHost)) {
		f.compareSettings(other, f.groupsByHost[other], isShared)
	}
}

func (f *fleet) compareSettings(host string, groups []string, isWanted func(name string) bool) {
	plain := f.newScope(host, groups, &evaluation{isForSettings: true})
	whole := f.newScope(host, groups, &evaluation{mayDecrypt: true, peeks: true})
	for _, name := range whole.names() {
		if !isWanted(name) {
			continue
		}
		n, l := whole.find(name)
		if l.isSecret {
			f.refuseEncrypted(name, n)
			continue
		}
		used, err := plain.spell(n)
		if err != nil { // Settings has refused it
			continue
		}
		if right, err := whole.spell(n); err != nil || right != used {
			f.errorOnce(n.Place, name+" depends on an encrypted variable",
				"An encrypted file overrides a variable that it reads, and hosts are listed and reached without decrypting anything. Move that variable to a plain file.")
		}
	}
}

// spell returns a node's value as text that can be compared.
func (s *scope) spell(n *yaml11.Node) (text string, err error) {
	err = jinja.Try(func() { text = jinja.Repr(s.value(n, false)) })
	return text, err
}

func (f *fleet) refuseEncrypted(name string, n *yaml11.Node) {
	f.errorOnce(n.Place, name+" cannot be encrypted", "Hosts are listed and reached without decrypting anything. Move it to a plain file.")
}
