package states

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/go-version"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// sudo-rs, which Ubuntu has in sudo's place, accepts some rules that it then never matches.

var (
	// sudoCommand captures the arguments of each command in a rule.
	sudoCommand = lazy.Regexp(`[\s=:,)!]/(?:[^\s,\\]|\\.)*[ \t]+((?:[^,#\\]|\\.)+)`)
	// sudoPattern matches arguments with a wildcard or a regular expression.
	sudoPattern = lazy.Regexp(`(^|[^\\])[*?\[]|^\^`)
	// sudoHostByAddress matches a rule for hosts with an address or in a netgroup.
	sudoHostByAddress = lazy.Regexp(`^[^=]*[\s,!](\d+\.\d+\.\d+\.\d+|\+\w)[^=]*=`)
)

// sudoRSAnyRest is the first release in which a lone * at the end stands for any further arguments.
const sudoRSAnyRest = "0.2.13"

// sudoRSVersion returns nil if the machine's sudo is the original, or there is none.
func sudoRSVersion(ctx context.Context, h *host.Reader) *version.Version {
	out, err := h.Run(ctx, host.Tool("sudo", "--version"))
	said := strings.Fields(out.Stdout + out.Stderr)
	if err != nil || len(said) < 2 || said[0] != "sudo-rs" {
		return nil
	}
	release, _ := version.NewVersion(said[1]) // without a number, nothing is known against it
	return release
}

// refuseIgnored fails if the machine's sudo would pass over one of the rules. Only a rule that is in doubt costs a process.
func refuseIgnored(ctx context.Context, h *host.Reader, text string) error {
	for i, line := range strings.Split(strings.ReplaceAll(text, "\\\n", " "), "\n") {
		if whyIgnored(line, nil) == "" {
			continue
		}
		release := sudoRSVersion(ctx, h)
		if release == nil {
			return nil
		}
		if why := whyIgnored(line, release); why != "" {
			return fmt.Errorf("this machine's sudo is sudo-rs %s, which would never match the rule on line %d: %s", release, i+1, why)
		}
	}
	return nil
}

// whyIgnored says what a release of sudo-rs lacks for a line. With nil, that is the oldest.
func whyIgnored(line string, release *version.Version) string {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "Defaults") || strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "##") {
		return ""
	}
	if sudoHostByAddress().MatchString(line) {
		return "it knows hosts only by name"
	}
	for _, match := range sudoCommand().FindAllStringSubmatch(line, -1) {
		arguments := " " + strings.TrimSpace(match[1])
		if release != nil && release.Core().GreaterThanOrEqual(version.Must(version.NewVersion(sudoRSAnyRest))) {
			arguments = strings.TrimSuffix(arguments, " *")
		}
		if sudoPattern().MatchString(strings.TrimSpace(arguments)) {
			return "it has no wildcards or patterns in a command's arguments; list each command, or leave the arguments out to allow any"
		}
	}
	return ""
}

// checkSudoers runs the visudo of the sudo that is in use, since a machine may have both.
func checkSudoers(ctx context.Context, h *host.Reader, staged string) error {
	program := "visudo"
	if h.Has("visudo-rs") && sudoRSVersion(ctx, h) != nil {
		program = "visudo-rs"
	}
	return validateWith(&resource.Program{Argv: []string{program, "--check", "--file", "%s"}}, false)(ctx, h, staged)
}
