package salt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"

	hcl "trueup/internal/translation"
)

var cronFunctions = map[string]func(*state){
	"cron.present": (*state).cron, "cron.absent": (*state).cron,
	// Each of the user's jobs takes these up.
	"cron.env_present": func(s *state) { s.ignore("user value") }, "cron.env_absent": func(s *state) { s.ignore("user") },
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
	b, schedule := s.addFor("cron", "name", name), cmp.Or(s.text("special"), strings.Join(fields, " "))
	if s.flag("commented", false) || s.absent() != "" {
		b.Set("ensure", `"absent"`)
		return
	}
	var env []hcl.Field
	for _, other := range s.states {
		if other.module == "cron" && other.function == "env_present" && other.cronUser() == s.cronUser() {
			env = append(env, hcl.Field{Name: other.name, Value: hcl.Quote(strings.Trim(other.text("value"), `"`))})
		}
	}
	b.Set("schedule", hcl.Quote(schedule)).Set("command", hcl.Quote(strings.ReplaceAll(strings.TrimSpace(s.name), `\%`, "%"))).Set("user", s.quoted("user")).Set("env", hcl.Object(env...))
}

// leaveCrontab takes out the job that Salt has put in the user's crontab, which would otherwise run twice.
func (s *state) leaveCrontab(id string) {
	pattern := `^#.*SALT_CRON_IDENTIFIER:` + regexp.QuoteMeta(id) + `\n.*\n`
	for _, dir := range []string{"/var/spool/cron/crontabs/", "/var/spool/cron/", "/var/spool/cron/tabs/"} {
		if text, err := os.ReadFile(dir + s.cronUser()); err == nil && s.here && regexp.MustCompile("(?m)"+pattern).Match(text) {
			s.part("file_replace", "crontab").Set("path", hcl.Quote(dir+s.cronUser())).Set("pattern", hcl.Quote(pattern)).Set("replacement", `""`)
		}
	}
}
