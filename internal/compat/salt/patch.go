package salt

import (
	"os"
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
	if s.here { // an import takes the path for the kind that it is now
		s.dependsOnMachine()
	}
	text := hcl.Quote(string(s.content(src, s.name)))
	if info, err := os.Stat(s.absolutePath()); err == nil && !info.IsDir() && s.text("reject_file") == "" {
		s.ignore("strip")
		s.addEdit("patch", editField("text", text), editField("options", hcl.Texts(options...)))
	} else {
		s.patchByCommand(text, options)
	}
	s.refuseOnly("")
}

// patchByCommand patches a directory, or what may turn out to be one.
func (s *state) patchByCommand(text hcl.Expr, options []string) {
	strip := "-p0"
	if s.text("strip") != "" {
		strip = "-p" + string(s.number("strip"))
	}
	name := shell(s.absolutePath())
	start := "if [ -d " + name + " ]; then set -- -d " + name + " " + strip + "; else set -- " + name + "; fi\n" +
		`try() { printf %s "$PATCH_TEXT" | patch "$@" ` + shell(options...) + "; }\n"
	rejects := "-"
	if s.text("reject_file") != "" {
		rejects = s.text("reject_file")
	}
	b := s.add("command", "").
		Set("run", hcl.Script(start+"test -e "+name+` && try -N -t -r `+shell(rejects)+` -o /dev/null "$@" && try -N -t -r - "$@"`+"\n")).
		Set("env", hcl.Object(hcl.Field{Name: "PATCH_TEXT", Value: text}))
	s.skipIf(b, start+`! try -N -t --dry-run "$@" && try -R -f --dry-run "$@"`)
}
