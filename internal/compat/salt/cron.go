package salt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var cronFunctions = map[string]func(*state){
	"cron.present": (*state).cron, "cron.absent": (*state).cron,
	"cron.env_present": (*state).cronVariable, "cron.env_absent": (*state).cronVariable,
}

// cronVariable keeps one in the user's crontab, from which each of that user's jobs takes it up.
func (s *state) cronVariable() {
	crontab := shell("crontab", "-u", s.cronUser())
	line := s.name + "=" + s.text("value")
	others := shell("grep", "-v", "^"+s.name+" *=")
	run := crontab + " -l | " + others + " | " + crontab + " -"
	done := "! " + crontab + " -l | " + shell("grep", "-q", "^"+s.name+" *=")
	if s.absent() == "" {
		run = "{ " + shell("printf", `%s\n`, line) + "; " + crontab + " -l | " + others + "; } | " + crontab + " -"
		done = crontab + " -l | " + shell("grep", "-qxF", "--", line)
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(run)), done)
}

// crontab returns the path and the text of the user's, if there is one.
func (s *state) crontab() (path, text string) {
	for _, dir := range []string{"/var/spool/cron/crontabs/", "/var/spool/cron/", "/var/spool/cron/tabs/"} {
		if data, err := os.ReadFile(dir + s.cronUser()); err == nil {
			return dir + s.cronUser(), string(data)
		}
	}
	return "", ""
}

// cronEnvironment returns the variables of the user's crontab, as the states will leave them.
func (s *state) cronEnvironment() hcl.Expr {
	_, text := s.crontab()
	values := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+) *= *(.*)$`).FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	for _, other := range s.states {
		if other.module == "cron" && strings.HasPrefix(other.function, "env_") && other.cronUser() == s.cronUser() {
			values[other.name] = other.text("value")
			if other.absent() != "" {
				delete(values, other.name)
			}
		}
	}
	var env []hcl.Field
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, hcl.Field{Name: name, Value: hcl.Quote(strings.Trim(values[name], `"'`))})
	}
	return hcl.Object(env...)
}

func (s *state) cronUser() string { return cmp.Or(s.text("user"), "root") }

func (s *state) cron() {
	s.ignore("comment")
	id := cmp.Or(s.text("identifier"), s.name)
	s.leaveCrontab(id)
	// Two identifiers must not share a file, however alike they are.
	name := s.cronUser() + "-" + id
	if stem(name) != name || len(name) > 60 {
		name = fmt.Sprintf("%.40s-%.4x", stem(name), sha256.Sum256([]byte(name)))
	}
	var fields []string
	for _, field := range []struct {
		name       string
		low, count int
	}{{"minute", 0, 60}, {"hour", 0, 24}, {"daymonth", 1, 28}, {"month", 1, 12}, {"dayweek", 0, 7}} {
		value := cmp.Or(s.text(field.name), "*")
		if value == "random" {
			value = fmt.Sprint(field.low + s.Steady(id+field.name, field.count))
		}
		fields = append(fields, value)
	}
	b := s.addFor("cron", "name", name)
	schedule := cmp.Or(s.text("special"), strings.Join(fields, " "))
	if s.flag("commented", false) || s.absent() != "" {
		b.Set("ensure", `"absent"`)
		return
	}
	b.Set("schedule", hcl.Quote(schedule)).Set("command", hcl.Quote(strings.ReplaceAll(strings.TrimSpace(s.name), `\%`, "%"))).Set("user", s.quoted("user")).Set("env", s.cronEnvironment())
}

// leaveCrontab takes out the job that Salt has put in the user's crontab, which would otherwise run twice.
func (s *state) leaveCrontab(id string) {
	pattern := `^#.*SALT_CRON_IDENTIFIER:` + regexp.QuoteMeta(id) + `\n.*\n`
	if path, text := s.crontab(); regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		s.part("file_replace", "crontab").Set("path", hcl.Quote(path)).Set("pattern", hcl.Quote(pattern)).Set("replacement", `""`)
	}
}
