package salt

import (
	"slices"
	"strings"
)

// These mark Salt's part of a crontab, a job's identifier and a job that is commented out.
const (
	crontabMark    = "# Lines below here are managed by Salt, do not edit"
	identifierMark = "SALT_CRON_IDENTIFIER:"
	disabledMark   = "#DISABLED#"
)

// crontab is a user's crontab in Salt's layout.
type crontab struct {
	// own has the lines above the mark, which are the user's.
	own []string
	// variables has the lines NAME=VALUE below it, and any that is neither a job nor a comment.
	variables []string
	jobs      []cronJob
}

type cronJob struct {
	// schedule is five fields, or a word such as @daily.
	schedule, command, identifier, comment string
	isDisabled                             bool
}

func (j cronJob) isSpecial() bool { return strings.HasPrefix(j.schedule, "@") }

// is reports whether the job is the one that a state means. One without an identifier is known by its command.
func (j cronJob) is(other cronJob) bool {
	if j.identifier == "" {
		return j.command == other.command
	}
	return j.identifier == other.identifier
}

func parseCrontab(text string) *crontab {
	lines := linesOf(text)
	mark := slices.Index(lines, crontabMark)
	if mark < 0 {
		return &crontab{own: lines}
	}
	c := &crontab{own: lines[:mark:mark]}
	var (
		job      cronJob
		comments []string
	)
	for _, line := range lines[mark+1:] {
		line, job.isDisabled = strings.CutPrefix(line, disabledMark)
		fields := strings.Split(line, " ")
		switch {
		case line == crontabMark || strings.TrimSpace(line) == "":
			continue
		case line[0] == '#':
			comment, identifier, hasOne := strings.Cut(strings.TrimLeft(line, "# "), identifierMark)
			if hasOne {
				job.identifier = identifier
			}
			comments = append(comments, strings.TrimRight(comment, " "))
			continue
		case line[0] == '@':
			job.schedule, job.command, _ = strings.Cut(line, " ")
		case len(fields) > 5 && !strings.Contains(fields[0], "="):
			job.schedule = strings.Join(fields[:5], " ")
			job.command = strings.Join(fields[5:], " ")
		default:
			c.variables = append(c.variables, line)
			continue
		}
		job.comment = strings.TrimRight(strings.Join(comments, "\n"), "\n")
		c.jobs = append(c.jobs, job)
		job = cronJob{}
		comments = nil
	}
	return c
}

func (c *crontab) String() string {
	lines := slices.Concat(c.own, []string{crontabMark}, c.variables)
	for _, special := range []bool{false, true} {
		for _, job := range c.jobs {
			if job.isSpecial() == special {
				lines = append(lines, job.lines()...)
			}
		}
	}
	return textOf(lines)
}

func (j cronJob) lines() (lines []string) {
	head := "#"
	if j.comment != "" {
		head += " " + strings.ReplaceAll(j.comment, "\n", "\n# ")
	}
	if j.identifier != "" {
		head += " " + identifierMark + j.identifier
	}
	if head != "#" {
		lines = append(lines, head)
	}
	line := j.schedule + " " + j.command
	if j.isDisabled {
		line = disabledMark + line
	}
	return append(lines, line)
}

// find returns the job that a state means, or none.
func (c *crontab) find(wanted cronJob) (job cronJob, found bool) {
	i := slices.IndexFunc(c.jobs, func(j cronJob) bool { return j.is(wanted) })
	if i < 0 {
		return job, false
	}
	return c.jobs[i], true
}

func (c *crontab) remove(job cronJob) {
	if i := slices.Index(c.jobs, job); i >= 0 {
		c.jobs = slices.Delete(c.jobs, i, i+1)
	}
}

// setVariable gives a variable its line, or for "" removes it.
func (c *crontab) setVariable(name, line string) {
	isIt := func(other string) bool { return strings.HasPrefix(other, name+"=") }
	isOwn := line != "" && slices.Contains(c.own, line) && !slices.ContainsFunc(c.variables, isIt)
	if isOwn || slices.Contains(c.variables, line) {
		return
	}
	c.variables = slices.DeleteFunc(c.variables, isIt)
	if line != "" {
		c.variables = append(c.variables, line)
	}
}
