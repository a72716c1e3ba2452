package cloudconfig

import (
	"errors"
	"slices"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

// foreignDialect says why a mapping is meant for another program than cloud-init, or returns "".
func foreignDialect(config *yaml11.Node) string {
	if !config.Is(yaml11.Map) {
		return ""
	}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(config.Pairs, func(pair yaml11.Pair) bool { return slices.Contains(keys, pair.Key.Text) })
	}
	switch {
	case has("autoinstall") || (has("version") && has("identity", "late-commands", "interactive-sections")):
		return "it has the answers for Ubuntu's installer, and not the settings of a boot; those are below its key user-data"
	case has("coreos"):
		return "it is in CoreOS's dialect, which cloud-init does not know either"
	case has("ignition") || (has("variant") && has("version")):
		return "it is for Ignition, which CoreOS and Flatcar have in cloud-init's place"
	}
	return ""
}

// keepOnlyKeys takes all from a refused cloud-config but its SSH keys, with which its owner can log in and see why.
func keepOnlyKeys(config *yaml11.Node) {
	keys := config.Get("ssh_authorized_keys")
	config.Pairs = slices.DeleteFunc(config.Pairs, func(pair yaml11.Pair) bool { return pair.Value != keys })
}

// forgotHeader matches a line that shows a text to be cloud-config, or the answers of a Red Hat or Debian installer.
var forgotHeader = lazy.Regexp(`(?m)^(users|packages|package_up\w+|runcmd|bootcmd|write_files|ssh_\w+|chpasswd|password|apt|mounts):|^(%packages|d-i )`)

// takeUnmarked deals with a part whose first line says nothing. A boot only warns of what seems to be data for
// an application, since that is what much user-data is for.
func (t *translator) takeUnmarked(all *parts, p part, text []byte) error {
	if why := foreignDialect((&yaml11.Findings{}).Parse(yaml11.Source{Text: text})); why != "" {
		return errors.New(why)
	}
	if all.count == 0 && (!t.Booting || forgotHeader().Match(text)) {
		return errors.New("its first line does not say what it is; for YAML put #cloud-config there, and for a script #!/bin/sh")
	}
	t.Add(diag.Warning, p.place(), p.name+" is not carried out", "Its first line does not say what it is, as #cloud-config or #!/bin/sh would.")
	return nil
}
