package salt

import (
	"slices"
	"strings"

	shellwords "mvdan.cc/sh/v3/shell"

	hcl "trueup/internal/compat/hclgen"
)

// patch runs the program of that name, unless the patch is in the files already.
func (s *state) patch() {
	s.ignore("source_hash_name skip_verify")
	src := s.source(s.arg("source"))
	if src == nil {
		return
	}
	options, err := shellwords.Fields(strings.Join(s.arg("options").Strs(), " "), func(string) string { return "" })
	if err != nil {
		s.fault("options: %v", err)
	}
	for _, option := range options {
		isOurs := func(prefix string) bool { return strings.HasPrefix(option, prefix) }
		if slices.ContainsFunc([]string{"-N", "--forward", "-r", "--reject-file", "-o", "--output"}, isOurs) {
			s.failAtRun("the option " + option + " is not allowed")
			return
		}
	}
	strip := "-p0"
	if s.text("strip") != "" {
		strip = "-p" + string(s.number("strip"))
	}
	// The name may be a file or a directory, which only the run can tell.
	name := shell(s.absolutePath())
	start := "if [ -d " + name + " ]; then set -- -d " + name + " " + strip + "; else set -- " + name + "; fi\n" +
		`try() { printf %s "$PATCH_TEXT" | ` + shell("patch") + ` "$@" ` + shell(options...) + "; }\n"
	rejects := "-"
	if s.text("reject_file") != "" {
		rejects = s.text("reject_file")
	}
	b := s.add("command", "").
		Set("run", hcl.Script(start+"test -e "+name+` && try -N -t -r `+shell(rejects)+` -o /dev/null "$@" && try -N -t -r - "$@"`+"\n")).
		Set("env", hcl.Object(hcl.Field{Name: "PATCH_TEXT", Value: hcl.Quote(string(s.content(src, s.name)))}))
	s.skipIf(b, start+`! try -N -t --dry-run "$@" && try -R -f --dry-run "$@"`)
	s.refuseOnly("")
}
