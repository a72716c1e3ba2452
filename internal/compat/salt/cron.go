package salt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var cronFunctions = stateFunctions{
	"cron.present":     (*state).cron,
	"cron.absent":      (*state).cron,
	"cron.file":        (*state).cronFile,
	"cron.env_present": (*state).cronVariable,
	"cron.env_absent":  (*state).cronVariable,
}

func (s *state) cronUser() string { return cmp.Or(s.text("user"), "root") }

func (s *state) cronVariable() {
	line := ""
	if !s.removes() {
		line = s.name + "=" + cmp.Or(pythonText(s.arg("value")), `""`)
	}
	if strings.Contains(line, "\n") {
		jinja.Fail("a variable of a crontab cannot hold a newline")
	}
	if !s.here {
		s.importCronVariable(line)
		return
	}
	s.addCrontabStep("", editCrontab(func(c *crontab) { c.setVariable(s.name, line) }))
}

func (s *state) cron() {
	job := cronJob{command: strings.TrimSpace(s.name), comment: strings.TrimSpace(s.text("comment")), isDisabled: s.flag("commented", false)}
	job.identifier = job.command
	if given := s.args.Get("identifier"); given != nil && (!given.Is(yaml11.Bool) || given.Flag(false)) {
		job.identifier = pythonText(given)
	}
	if strings.Contains(job.command+job.identifier, "\n") {
		jinja.Fail("a job must be one line")
	}
	special := s.text("special")
	fields := s.cronSchedule()
	if s.removes() {
		s.refuseOnly("")
	}
	if !s.here {
		job.schedule = cmp.Or(special, s.chooseTimes(fields, job, ""))
		s.importCronJob(job)
		return
	}
	s.addCrontabStep("/etc/cron.d/trueup-"+s.cronFileName(job), editCrontab(func(c *crontab) {
		old, found := c.find(job)
		wanted := job
		wanted.schedule = cmp.Or(special, s.chooseTimes(fields, job, old.schedule))
		wanted.comment = cmp.Or(job.comment, old.comment)
		switch {
		case s.removes():
			if found && (old.schedule == special || (special == "" && !old.isSpecial())) {
				c.remove(old)
			}
		case wanted != old:
			c.remove(old)
			c.jobs = append(c.jobs, wanted)
		}
	}))
}

// cronFileName names the job's file in /etc/cron.d, which an import declares and earlier releases wrote.
func (s *state) cronFileName(job cronJob) string {
	id := cmp.Or(job.identifier, s.name)
	if id == job.command && s.arg("identifier") == nil {
		id = s.name
	}
	name := s.cronUser() + "-" + id
	if fileNameOf(name) != name || len(name) > 60 { // two identifiers must not share a file, however alike they are
		name = fmt.Sprintf("%.40s-%.4x", fileNameOf(name), sha256.Sum256([]byte(name)))
	}
	return name
}

// cronFields are the fields of a schedule, each with the values from which "random" picks one.
var cronFields = []struct {
	name        string
	first, last int
}{
	{name: "minute", first: 0, last: 59},
	{name: "hour", first: 0, last: 23},
	{name: "daymonth", first: 1, last: 28},
	{name: "month", first: 1, last: 12},
	{name: "dayweek", first: 0, last: 6},
}

func (s *state) cronSchedule() (fields []string) {
	for _, field := range cronFields {
		given := s.arg(field.name)
		value := cmp.Or(given.Str(), "*")
		if given.Is(yaml11.Int) {
			value = strconv.Itoa(given.Number(0))
		}
		fields = append(fields, strings.ToLower(value))
	}
	return fields
}

// chooseTimes returns a schedule with a number for each field that is "random" or a range such as 5:20. One that an earlier
// schedule has stays.
func (s *state) chooseTimes(fields []string, job cronJob, earlier string) string {
	fields = slices.Clone(fields)
	had := strings.Fields(earlier)
	for i, field := range cronFields {
		if n, _ := fmt.Sscanf(fields[i], "%d:%d", &field.first, &field.last); n != 2 && fields[i] != "random" {
			continue
		}
		first := min(field.first, field.last)
		last := max(field.first, field.last)
		if len(had) == len(cronFields) {
			number, err := strconv.Atoi(had[i])
			if had[i] != "*" && (fields[i] == "random" || (err == nil && number >= first && number <= last)) {
				fields[i] = had[i]
				continue
			}
		}
		fields[i] = strconv.Itoa(first + s.StableRandom(cmp.Or(job.identifier, job.command)+field.name, last-first+1))
	}
	return strings.Join(fields, " ")
}

// cronFile translates cron.file, whose name is the source of a whole crontab.
func (s *state) cronFile() {
	defer s.refuseOnly("")
	s.ignore("backup source_hash_name")
	src := s.source(s.args.Like(yaml11.String, s.name))
	if src == nil {
		return
	}
	text := string(s.content(src, s.name))
	replaces := s.flag("replace", true)
	if !s.here {
		s.importCrontab(text, replaces)
		return
	}
	s.addCrontabStep("", func(old string) string {
		if old != "" && !replaces {
			return old
		}
		return text
	})
}

// editCrontab makes a rewrite of an edit. A crontab in which that changes nothing keeps its text.
func editCrontab(edit func(*crontab)) func(string) string {
	return func(text string) string {
		c := parseCrontab(text)
		before := c.String()
		edit(c)
		if c.String() == before {
			return text
		}
		return c.String()
	}
}

// addCrontabStep adds the step that rewrites the user's crontab, and then removes a file that has the same job, if one is named.
func (s *state) addCrontabStep(formerFile string, rewrite func(string) string) {
	owner := s.cronUser()
	s.addStep(func(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
		changes, err := planCrontab(ctx, h, owner, rewrite)
		if err != nil || formerFile == "" {
			return changes, err
		}
		removal, err := removalOf(formerFile).plan(h)
		return append(changes, removal...), err
	})
}

func planCrontab(ctx context.Context, h *host.Reader, owner string, rewrite func(string) string) ([]resource.Change, error) {
	path := spoolFile(h, owner)
	text, err := readCrontab(ctx, h, owner, path)
	edited := rewrite(text)
	if err != nil || edited == text {
		return nil, err
	}
	change := resource.Change{Summary: "update the crontab of " + owner, Apply: func(ctx context.Context, w *host.Writer) error {
		install := crontabCommand(owner, "-")
		install.Stdin = edited
		_, err := w.Output(ctx, install)
		return err
	}}
	if os.Geteuid() == 0 {
		change.Files = []resource.FileChange{{
			Path: path, Kind: host.File, Attrs: host.Attrs{Mode: new(host.SecretFileMode)},
			Old: host.Bytes([]byte(text)), New: host.Bytes([]byte(edited)), Partial: true,
		}}
	}
	if !h.Has("crontab") {
		change.Missing = append(change.Missing, resource.Requirement{Thing: resource.Package.Named("cron"), Problem: "crontab is not installed"})
	}
	account, err := h.LookupUser(ctx, owner)
	if account == nil {
		change.Missing = append(change.Missing, resource.Requirement{Thing: resource.User.Named(owner), Problem: "there is no user " + owner})
	}
	return []resource.Change{change}, err
}

// spoolFile returns where cron keeps a user's crontab.
func spoolFile(h *host.Reader, owner string) string {
	for _, dir := range []string{"/var/spool/cron/crontabs/", "/var/spool/cron/tabs/"} {
		if found, _ := h.Exists(strings.TrimSuffix(dir, "/")); found { // what cannot be seen is not used
			return dir + owner
		}
	}
	return "/var/spool/cron/" + owner
}

func crontabCommand(owner, argument string) host.Command {
	if own, err := user.Current(); err == nil && own.Username == owner {
		return host.Tool("crontab", argument)
	}
	return host.Tool("crontab", "-u", owner, argument)
}

// readCrontab returns what crontab -l would. Root needs no process for that.
func readCrontab(ctx context.Context, h *host.Reader, owner, path string) (string, error) {
	if os.Geteuid() != 0 && h.Has("crontab") {
		out, err := h.Run(ctx, crontabCommand(owner, "-l"))
		if strings.Contains(out.Stderr, "no crontab") {
			return "", nil
		}
		return out.Stdout, cmp.Or(err, out.Err("crontab"))
	}
	text, err := readIfAny(h, path)
	if lines := strings.SplitAfterN(text, "\n", 4); strings.HasPrefix(text, "# DO NOT EDIT THIS FILE") && len(lines) == 4 {
		return lines[3], err
	}
	return text, err
}
