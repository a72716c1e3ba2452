package states

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// Rules for sudo, in `/etc/sudoers.d/NAME`.
//
// visudo checks the file before it takes effect. Give either `content`, or `users` or `groups`
// with `commands`. Where sudo is sudo-rs, a rule that it would never match is an error: one with a wildcard or a
// pattern in a command's arguments, or with a host's address.
//
//	sudoers "operators" {
//	  groups   = ["adm"]
//	  commands = ["/usr/bin/systemctl restart nginx"]
//	  nopasswd = true
//	}
type sudoers struct {
	// The file's name: letters, digits, `_` and `-`, since sudo skips a file with a dot.
	Name string `arg:"name,label"`
	// Whether the file exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Rules in sudo's own syntax.
	Content *string `arg:"content"`
	// The users who may run the commands.
	Users resource.Strings `arg:"users"`
	// The groups whose members may run them.
	Groups resource.Strings `arg:"groups"`
	// `"ALL"`, or programs by their absolute path, each with the arguments that it may have. Commas, colons
	// and the like are escaped; `*` and `?` are sudo's wildcards. With no arguments, any are allowed.
	Commands resource.Strings `arg:"commands"`
	// Whom they may run them as.
	RunAs resource.Strings `arg:"run_as" default:"root"`
	// Ask for no password.
	NoPasswd bool `arg:"nopasswd" default:"false"`

	provesPaths
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Holder
	resource.Prover
} = (*sudoers)(nil)

func (s *sudoers) Validate(known resource.Known) error {
	hasWho := len(s.Users)+len(s.Groups) > 0
	hasRule := hasWho || s.Commands != nil
	ruleArg := "commands"
	if s.Commands == nil && len(s.Users) > 0 {
		ruleArg = blame(known, "commands", "users")
	} else if s.Commands == nil {
		ruleArg = blame(known, "commands", "groups")
	}
	errs := []error{fileStem(s.Name, ""), atMostOne(given{"content", s.Content != nil}, given{ruleArg, hasRule})}
	// Beside any part of a rule, late content can only be right by being null.
	if s.Content == nil && (hasRule || !known.IsLate("content")) {
		errs = append(errs, needed(known, s.Ensure,
			given{"users", hasWho || known.IsLate("groups")}, given{"commands", len(s.Commands) > 0}, given{"run_as", len(s.RunAs) > 0}))
	}
	errs = append(errs, checkSudoNames("users", s.Users), checkSudoNames("groups", s.Groups), checkSudoNames("run_as", s.RunAs))
	for _, command := range s.Commands {
		if command != "ALL" && !strings.HasPrefix(command, "/") {
			errs = append(errs, resource.BadArg("commands", `%q must start with the program's whole path, or be "ALL"`, command))
		}
		// sudo unescapes a backslash twice, and reads an argument that starts with ^ as a regular expression.
		errs = append(errs, plainText("commands", command, `\^`))
	}
	return errors.Join(errs...)
}

func (s *sudoers) Relations(resource.Known) resource.Relations {
	r := ownedRelations(s.Ensure, s.path())
	r.Needs = packageNeed("sudo", "sudo-rs")
	for _, name := range s.Users {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.User.Named(name), Why: "user"})
	}
	for _, name := range s.Groups {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Group.Named(name), Why: "group"})
	}
	return r
}

func (s *sudoers) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(s.Ensure, s.path())
}

func (s *sudoers) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if s.Ensure == present {
		if err := refuseIgnored(ctx, h, s.render()); err != nil {
			return nil, err
		}
	}
	changes, err := ownedFile{
		path: s.path(), ensure: s.Ensure, text: s.render(), mode: new(resource.Mode(0o440)),
		wording: "ALL NOPASSWD", check: checkSudoers,
	}.plan(h)
	if changes != nil && s.Ensure == present && !h.Has("visudo-rs") {
		changes[0].Missing = missingProgram(h, "visudo", "sudo")
	}
	return changes, err
}

// sudoAlias matches what sudo would take for one of its own words, rather than a name.
var sudoAlias = lazy.Regexp(`^[A-Z][A-Z0-9_]*$|^(Defaults|\w+_Alias)`)

func (s *sudoers) path() string { return "/etc/sudoers.d/" + s.Name }

func checkSudoNames(arg string, names []string) error {
	var errs []error
	for _, name := range names {
		runsAsAnyone := arg == "run_as" && name == "ALL"
		if sudoAlias().MatchString(name) && !runsAsAnyone {
			errs = append(errs, resource.BadArg(arg, "sudo would not take %q for a name; if that is meant, use content", name))
		}
		errs = append(errs, checkAccountName(arg, name))
	}
	return errors.Join(errs...)
}

func (s *sudoers) render() string {
	if s.Content != nil {
		return strings.TrimSuffix(strings.ReplaceAll(*s.Content, "\r\n", "\n"), "\n") + "\n"
	}
	who := append([]string{}, s.Users...)
	for _, group := range s.Groups {
		who = append(who, "%"+group)
	}
	tag := ""
	if s.NoPasswd {
		tag = "NOPASSWD: "
	}
	text := managedNotice
	for _, command := range s.Commands {
		command = strings.NewReplacer(",", `\,`, ":", `\:`, "=", `\=`, "#", `\#`).Replace(command)
		text += fmt.Sprintf("%s ALL=(%s) %s%s\n", strings.Join(who, ", "), strings.Join(s.RunAs, ", "), tag, command)
	}
	return text
}
