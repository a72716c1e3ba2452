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

var cronFunctions = stateFunctions{
	"cron.present":     (*state).cron,
	"cron.absent":      (*state).cron,
	"cron.env_present": (*state).cronVariable,
	"cron.env_absent":  (*state).cronVariable,
}

// cronVariable sets or removes a variable in the user's crontab. cronEnvironment passes it on to the user's jobs.
func (s *state) cronVariable() {
	crontab := shell("crontab", "-u", s.cronUser())
	line := s.name + "=" + s.text("value")
	others := shell("grep", "-v", "^"+s.name+" *=")
	run := crontab + " -l | " + others + " | " + crontab + " -"
	done := "! " + crontab + " -l | " + shell("grep", "-q", "^"+s.name+" *=")
	if !s.removes() {
		run = "{ " + shell("printf", `%s\n`, line) + "; " + crontab + " -l | " + others + "; } | " + crontab + " -"
		done = crontab + " -l | " + shell("grep", "-qxF", "--", line)
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(run)), done)
}

// crontab returns the path and the text of the user's crontab, which are empty if there is none.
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
		if other.module != "cron" || !strings.HasPrefix(other.function, "env_") || other.cronUser() != s.cronUser() {
			continue
		}
		values[other.name] = other.text("value")
		if other.removes() {
			delete(values, other.name)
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
	if s.removes() {
		defer s.refuseOnly("")
	}
	id := cmp.Or(s.text("identifier"), s.name)
	s.removeSaltJob(id)
	// Two identifiers must not share a file, however alike they are.
	name := s.cronUser() + "-" + id
	if fileNameOf(name) != name || len(name) > 60 {
		name = fmt.Sprintf("%.40s-%.4x", fileNameOf(name), sha256.Sum256([]byte(name)))
	}
	schedule := s.cronSchedule(id)
	b := s.addFor("cron", "name", name)
	if s.flag("commented", false) || s.removes() {
		b.Set("ensure", `"absent"`)
		return
	}
	command := strings.ReplaceAll(strings.TrimSpace(s.name), `\%`, "%")
	b.Set("schedule", hcl.Quote(schedule))
	b.Set("command", hcl.Quote(command))
	b.Set("user", s.quoted("user"))
	b.Set("env", s.cronEnvironment())
}

// cronFields are the fields of a schedule, each with the values from which "random" picks one.
var cronFields = []struct {
	name         string
	first, count int
}{
	{name: "minute", first: 0, count: 60},
	{name: "hour", first: 0, count: 24},
	{name: "daymonth", first: 1, count: 28},
	{name: "month", first: 1, count: 12},
	{name: "dayweek", first: 0, count: 7},
}

func (s *state) cronSchedule(id string) string {
	var fields []string
	for _, field := range cronFields {
		value := cmp.Or(s.text(field.name), "*")
		if value == "random" {
			value = fmt.Sprint(field.first + s.StableRandom(id+field.name, field.count))
		}
		fields = append(fields, value)
	}
	return cmp.Or(s.text("special"), strings.Join(fields, " "))
}

// removeSaltJob removes the job that Salt has put in the user's crontab, which would otherwise run twice.
func (s *state) removeSaltJob(id string) {
	pattern := `^#.*SALT_CRON_IDENTIFIER:` + regexp.QuoteMeta(id) + `\n.*\n`
	if path, text := s.crontab(); regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		s.addPart("file_replace", "crontab").
			Set("path", hcl.Quote(path)).
			Set("pattern", hcl.Quote(pattern)).
			Set("replacement", `""`)
	}
}
