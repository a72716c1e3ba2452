package states

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The SELinux type of the paths that match a pattern.
//
// The files that are there get it too, and so does whatever trueup makes there later. Every service comes after it. It needs `semanage`.
//
//	selinux_context "/srv/site(/.*)?" {
//	  type = "httpd_sys_content_t"
//	}
type selinuxContext struct {
	// A regular expression for whole paths. `(/.*)?` after a directory takes in all below it.
	Pattern string `arg:"pattern,label"`
	// With `"absent"`, the rule goes, and its files get the policy's types again.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The type.
	Type string `arg:"type,public"`
	// The kind of path that it is for.
	Kind string `arg:"kind,early" default:"all" enum:"all,file,directory,symlink,socket,pipe"`
	// Check the labels of the files on every run. For a tree of millions, turn that off: they are then set only when the rule changes.
	CheckFiles bool `arg:"check_files" default:"true"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*selinuxContext)(nil)

// fileClasses has each kind as file_contexts and as semanage spell it.
var fileClasses = map[string]struct{ stored, option string }{
	"all": {"", "a"}, "file": {"--", "f"}, "directory": {"-d", "d"}, "symlink": {"-l", "l"}, "socket": {"-s", "s"}, "pipe": {"-p", "p"},
}

func (c *selinuxContext) Validate(known resource.Known) error {
	if _, err := regexp.Compile(c.Pattern); err != nil {
		return resource.BadArg("pattern", "%v", err)
	}
	if !strings.HasPrefix(c.Pattern, "/") || strings.HasSuffix(c.Pattern, "/") || strings.HasSuffix(c.Pattern, "/*") {
		return resource.BadArg("pattern", `it must be a regular expression for absolute paths, such as "/srv/site(/.*)?"`)
	}
	return errors.Join(plainText("pattern", c.Pattern, " \t"), needed(known, c.Ensure, given{"type", c.Type != ""}), checkSELinuxName("type", c.Type))
}

func (c *selinuxContext) Relations(resource.Known) resource.Relations {
	return selinuxRelations(c.Ensure, resource.Kind("SELinux context").Named(c.Pattern+" for "+c.Kind))
}

// storedType returns the type that this machine's own rule gives, or "".
func (c *selinuxContext) storedType(h *host.Reader) (have string, _ error) {
	stored, err := localSELinux(h, "file_contexts.local")
	for _, rule := range host.ParseLabelRules(strings.Join(stored, "\n")) {
		if rule.Pattern == c.Pattern && rule.Class == fileClasses[c.Kind].stored {
			have = host.LabelType(rule.Label)
		}
	}
	return have, err
}

func (c *selinuxContext) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := c.storedType(h)
	if err != nil {
		return nil, err
	}
	class := fileClasses[c.Kind]
	switch {
	case c.Ensure == absent && have != "":
		remove := semanageDelete(h, "remove the type "+have, "fcontext", "--ftype", class.option, c.Pattern)
		return []resource.Change{remove, relabelling(c.search(h))}, nil
	case c.Ensure == present && have != c.Type:
		set := semanageSet(h, "set the type "+c.Type, "fcontext", "--type", c.Type, "--ftype", class.option, c.Pattern)
		return []resource.Change{set, relabelling(c.search(h))}, nil
	case c.Ensure == present && c.CheckFiles:
		return planRelabel(ctx, h, c.search(h))
	}
	return nil, nil
}

// search starts at the deepest directory that holds all the matches.
func (c *selinuxContext) search(h *host.Reader) host.LabelSearch {
	rule := host.NewLabelRule(c.Pattern, fileClasses[c.Kind].stored, "")
	rest := strings.TrimPrefix(strings.ReplaceAll(c.Pattern, `\`, ""), rule.Prefix())
	root := rule.Prefix()
	if rest != "" && rest != "(/.*)?" {
		root = filepath.Dir(root + "x")
	}
	if real, err := h.RealPath(filepath.Dir(root)); err == nil && real != filepath.Dir(root) {
		root = filepath.Join(real, filepath.Base(root)) // labels go by real paths, so nothing there will match
	}
	return host.LabelSearch{Root: root, Recursive: rest != "", Only: rule.Matches}
}
