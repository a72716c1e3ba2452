package cloudconfig

import (
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

const (
	sudoFile = "/etc/sudoers.d/90-cloud-init-users"
	doasFile = "/etc/doas.conf"
)

func (t *translator) sudoRules(step *Step) {
	var made bool
	for _, a := range t.users {
		sudo := a.fields.Get("sudo")
		allowed, isFlag := sudo.AsFlag()
		if isFlag && allowed {
			sudo.Errorf(`It must be a rule, such as "ALL=(ALL) NOPASSWD:ALL".`)
			continue
		}
		if isFlag || sudo.Strs() == nil {
			continue
		}
		if !made {
			step.Add("directory", "/etc/sudoers.d", "path", sudo.Place).Set("mode", `"0750"`)
			step.Add("file", sudoFile, "path", sudo.Place).Set("mode", `"0440"`)
			made = true
		}
		text := "# User rules for " + a.name + "\n"
		for _, rule := range sudo.Strs() {
			text += a.name + " " + strings.TrimSpace(rule) + "\n"
		}
		// visudo may be missing, since packages are installed in a later step.
		step.Add("file_block", "sudo_"+a.name, "", sudo.Place).
			Set("path", hcl.Quote(sudoFile)).
			Set("markers", "false").
			Set("content", hcl.Script(text)).
			Set("validate", hcl.Quote("! command -v visudo > /dev/null || visudo -cf %s"))
	}
}

// doasRule has a group for the user that a rule of doas.conf is about.
var doasRule = lazy.Regexp(`^(?:permit|deny)(?:\s+(?:nolog|nopass|persist|keepenv|setenv\s*\{[^}\n]*\}))*\s+(\S+)[^\n]*$`)

func (t *translator) doasRules(step *Step) {
	makeFile := func(from diag.Place) {
		if !slices.ContainsFunc(step.Blocks, func(b *hcl.Block) bool { return b.Label == doasFile }) {
			step.Add("file", doasFile, "path", from).Set("mode", `"0440"`).Set("creates", hcl.Quote(doasFile))
		}
	}
	for _, a := range t.users {
		doas := a.fields.Get("doas")
		rules := doas.Strs()
		isOthers := func(rule string) bool {
			match := doasRule().FindStringSubmatch(rule)
			return match == nil || match[1] != a.name
		}
		if slices.ContainsFunc(rules, isOthers) {
			doas.Errorf(`Each must be a rule for this user, such as "permit nopass %s".`, a.name)
		} else if rules != nil {
			makeFile(doas.Place)
			step.Add("file_block", "doas_"+a.name, "", doas.Place).
				Set("path", hcl.Quote(doasFile)).
				Set("markers", "false").
				Set("content", hcl.Script("# User rules for "+a.name+"\n"+strings.Join(rules, "\n")+"\n"))
		}
	}
}
