package salt

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/lang/lazy"
)

// An import declares each job as a cron block, which has a file in /etc/cron.d.

func (s *state) importCronJob(job cronJob) {
	s.removeSaltJob(job)
	b := s.addFor("cron", "name", s.cronFileName(job))
	if job.isDisabled || s.removes() {
		b.Set("ensure", `"absent"`)
		return
	}
	if strings.Count(job.command, "%") > strings.Count(job.command, `\%`) {
		s.warn("A % of the job "+s.id+" stays a %", "In a crontab it would end the command, and start its input.")
	}
	b.Set("schedule", hcl.Quote(job.schedule))
	b.Set("command", hcl.Quote(strings.ReplaceAll(job.command, `\%`, "%")))
	b.Set("user", s.quoted("user"))
	b.Set("env", s.cronEnvironment())
}

// removeSaltJob removes the job from the user's crontab on any machine that has it there, where it would otherwise run twice.
func (s *state) removeSaltJob(job cronJob) {
	if job.identifier == "" {
		return
	}
	crontab := shell("crontab", "-u", s.cronUser())
	mark := " " + identifierMark + job.identifier
	const filter = `'skip { skip = 0; next } /^#/ && substr($0, length($0) - length(ENVIRON["MARK"]) + 1) == ENVIRON["MARK"] { skip = 1; next } 1'`
	b := s.addPart("command", "crontab").
		Set("run", hcl.Quote(`kept=$(`+crontab+` -l | awk `+filter+`) && printf '%s\n' "$kept" | `+crontab+" -")).
		Set("env", hcl.Object(hcl.Field{Name: "MARK", Value: hcl.Quote(mark)}))
	s.skipIf(b, "! "+crontab+" -l | "+shell("grep", "-qE", "--", "^#.*"+regexp.QuoteMeta(mark)+"$"))
}

// importCronVariable gives a variable its line in the user's crontab, or for "" removes it. cronEnvironment passes it on to the jobs.
func (s *state) importCronVariable(line string) {
	crontab := shell("crontab", "-u", s.cronUser())
	others := shell("grep", "-v", "^"+s.name+" *=")
	run := crontab + " -l | " + others + " | " + crontab + " -"
	done := "! " + crontab + " -l | " + shell("grep", "-q", "^"+s.name+" *=")
	if line != "" {
		run = "{ " + shell("printf", `%s\n`, line) + "; " + crontab + " -l | " + others + "; } | " + crontab + " -"
		done = crontab + " -l | " + shell("grep", "-qxF", "--", line)
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(run)), done)
}

func (s *state) importCrontab(text string, replaces bool) {
	list := shell("crontab", "-u", s.cronUser(), "-l")
	b := s.add("command", "").Set("run", hcl.Texts("crontab", "-u", s.cronUser(), "-")).Set("stdin", hcl.Script(text))
	if replaces {
		s.skipIf(b, `test "$(`+list+`)" = `+shell(strings.TrimRight(text, "\n")))
	} else {
		s.skipIf(b, list+" | grep -q .")
	}
}

var crontabVariable = lazy.Regexp(`(?m)^(\w+) *= *(.*)$`)

// cronEnvironment returns the variables of the user's crontab, as the states will leave them.
func (s *state) cronEnvironment() hcl.Expr {
	values := map[string]string{}
	machine := s.Machine()
	text, _ := readIfAny(machine, spoolFile(machine, s.cronUser())) // only root may read it
	for _, match := range crontabVariable().FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	undeclared := maps.Clone(values)
	for _, other := range s.states {
		if other.module != "cron" || !strings.HasPrefix(other.function, "env_") || other.cronUser() != s.cronUser() {
			continue
		}
		delete(undeclared, other.name)
		values[other.name] = other.text("value")
		if other.removes() {
			delete(values, other.name)
		}
	}
	if len(undeclared) > 0 {
		s.warn(s.id+" is frozen with variables of this machine's crontab", "They are "+strings.Join(slices.Sorted(maps.Keys(undeclared)), ", ")+".")
	}
	var env []hcl.Field
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, hcl.Field{Name: name, Value: hcl.Quote(strings.Trim(values[name], `"'`))})
	}
	return hcl.Object(env...)
}
