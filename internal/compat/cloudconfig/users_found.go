package cloudconfig

import (
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// newUsersFile lists the users that the boots of this instance make. A boot that repeats the step after a power
// cut still takes those for new, and so finishes them.
const newUsersFile = instanceDir + "/new-users"

// foundUser is an account that the image, or an earlier instance, has made.
type foundUser struct{ uid, home, shell, hash string }

// fieldsOf returns the line for a name in a file such as /etc/passwd, split at its colons, or nil.
func (t *translator) fieldsOf(file, name string, count int) []string {
	for line := range strings.Lines(t.readFile(file)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if fields[0] == name && len(fields) >= count {
			return fields
		}
	}
	return nil
}

// findUser returns the account of that name which a boot must leave as it is, or nil.
func (t *translator) findUser(name string) *foundUser {
	if !t.Booting {
		return nil
	}
	entry := t.fieldsOf("/etc/passwd", name, 7)
	if entry == nil || slices.Contains(strings.Fields(t.readFile(newUsersFile)), name) {
		return nil
	}
	found := &foundUser{uid: entry[2], home: entry[5], shell: entry[6]}
	if shadow := t.fieldsOf("/etc/shadow", name, 2); shadow != nil {
		found.hash = shadow[1]
	}
	return found
}

func (t *translator) recordNewUsers(step *Step) {
	var names string
	for _, a := range t.users {
		if a.declared && a.found == nil {
			names += a.name + "\n"
		}
	}
	if t.Booting && names != "" {
		step.Add("file_block", "new_users", "", t.start).
			Set("path", hcl.Quote(newUsersFile)).
			Set("create", "true").
			Set("markers", "false").
			Set("content", hcl.Quote(names))
	}
}

// creationFields are those that cloud-init uses only when it makes a user.
var creationFields = []string{
	"uid", "homedir", "shell", "groups", "passwd", "gecos", "primary_group", "create_groups", "no_user_group", "system",
	"no_create_home", "no_log_init", "expiredate", "inactive", "selinux_user",
}

// fieldsToApply returns the fields that describe the account itself. For a user who was found there are none,
// and a warning names what the user asked for and does not get.
func (t *translator) fieldsToApply(a *account) *yaml11.Node {
	if a.found == nil {
		return a.fields
	}
	var kept []string
	for _, key := range creationFields {
		n := a.fields.Get(key).Take()
		if n.Given() && !t.isImages(n) && n.Place != t.start && t.differs(a, key, n) {
			kept = append(kept, key)
		}
	}
	if kept != nil {
		t.Add(diag.Warning, a.from, "The user "+a.name+" exists, so "+strings.Join(kept, ", ")+" is not carried out",
			"A boot gives such a user only hashed_passwd, plain_text_passwd, lock_passwd, sudo and doas rules, and SSH keys.")
	}
	return nil
}

// differs reports whether a found user lacks what one of the fields that matter most asks for.
func (t *translator) differs(a *account, key string, n *yaml11.Node) bool {
	switch key {
	case "uid":
		return n.Text != a.found.uid
	case "homedir":
		return n.Text != a.found.home
	case "shell":
		return n.Text != a.found.shell
	case "passwd":
		return !strings.Contains(a.found.hash, "$")
	case "groups":
		return slices.ContainsFunc(groupNames(n), func(group string) bool {
			entry := t.fieldsOf("/etc/group", group, 4)
			return group != a.name && (entry == nil || !slices.Contains(strings.Split(entry[3], ","), a.name))
		})
	}
	return false
}
