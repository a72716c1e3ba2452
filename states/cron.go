package states

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// A cron job, in a file of its own: `/etc/cron.d/trueup-NAME`.
//
// The job is known by its name, so a new command replaces the old. It does not install cron.
//
//	cron "clean-uploads" {
//	  schedule = "30 3 * * *"
//	  command  = "find /srv/uploads -mtime +30 -delete; date +%F > /var/log/cleaned"
//	}
type cron struct {
	// The job's name: letters, digits, `_` and `-`, since cron skips files with other names.
	Name string `arg:"name,label"`
	// Whether the job exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// When it runs: five fields, or a word such as `"@daily"` or `"@reboot"`.
	Schedule string `arg:"schedule"`
	// One line of shell. A `%` stays a `%`. Crons differ on `\\` and `\%`, so those are refused.
	Command string `arg:"command"`
	// Who runs it.
	User string `arg:"user,public" default:"root"`
	// Its environment, such as `PATH` or `MAILTO`.
	Env map[string]string `arg:"env"`

	provesPaths
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Holder
	resource.Prover
} = (*cron)(nil)

func (c *cron) Validate(known resource.Known) error {
	errs := []error{fileStem(c.Name, "")}
	if !known.IsLate("user") {
		errs = append(errs, checkAccountName("user", c.User))
	}
	errs = append(errs,
		plainText("command", c.Command, ""),
		needed(known, c.Ensure, given{"schedule", c.Schedule != ""}, given{"command", c.Command != ""}),
	)
	if err := checkSchedule(c.Schedule); c.Schedule != "" && err != nil {
		errs = append(errs, resource.BadArg("schedule", "%v", err))
	}
	escapedLength := len(c.Command) + strings.Count(c.Command, "%")
	if strings.Contains(c.Command, `\\`) || strings.Contains(c.Command, `\%`) || escapedLength > maxCronCommand {
		errs = append(errs, resource.BadArg("command",
			`cron would alter \\, \%% or more than %d bytes; write a plain %%, or put the command in a script`, maxCronCommand))
	}
	for name, value := range c.Env {
		if !variableName().MatchString(name) {
			errs = append(errs, resource.BadArg("env", "%q is not a variable's name", name))
		}
		errs = append(errs, plainText("env", value, `"`))
	}
	return errors.Join(errs...)
}

func (c *cron) Relations(resource.Known) resource.Relations {
	r := pathRelations(c.path(), c.Ensure, ownership{Owner: c.User})
	r.Needs = append(r.Needs, packageNeed("cron", "cronie")...)
	return r
}

func (c *cron) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(c.Ensure, c.path())
}

func (c *cron) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	text := managedNotice
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		text += name + `="` + c.Env[name] + "\"\n"
	}
	text += strings.Join(strings.Fields(c.Schedule), " ") + " " + c.User + " " + strings.ReplaceAll(c.Command, "%", `\%`) + "\n"
	changes, err := planOwned(h, c.path(), c.Ensure, text, 0o600)
	if err != nil || changes == nil || c.Ensure == absent {
		return changes, err
	}
	account, err := h.LookupUser(ctx, c.User)
	if account == nil {
		changes[0].Missing = []resource.Requirement{noAccount(resource.User, c.User)}
	}
	return changes, err
}

// maxCronCommand is the most that cron reads of a command.
const maxCronCommand = 990

var (
	cronRange    = lazy.Regexp(`^(?:\*|(\w+)-(\w+))(?:/[1-9]\d*)?$|^(\w+)$`)
	variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)
)

func (c *cron) path() string { return "/etc/cron.d/trueup-" + c.Name }

// cronField is one of the five fields of a schedule.
type cronField struct {
	name      string
	low, high int
	// words are the names that may stand for its numbers.
	words []string
}

var (
	cronFields = []cronField{
		{"minute", 0, 59, nil},
		{"hour", 0, 23, nil},
		{"day of the month", 1, 31, nil},
		{"month", 1, 12, []string{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}},
		{"day of the week", 0, 7, []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}},
	}
	cronShortcuts = []string{"@reboot", "@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"}
)

// checkSchedule is strict because cron silently ignores a whole file that it cannot read.
func checkSchedule(schedule string) error {
	texts := strings.Fields(schedule)
	if len(texts) == 1 && slices.Contains(cronShortcuts, texts[0]) {
		return nil
	}
	if len(texts) != len(cronFields) {
		return errors.New(`it must be five fields, such as "30 3 * * *", or a word such as "@daily"`)
	}
	for i, field := range cronFields {
		for item := range strings.SplitSeq(texts[i], ",") {
			if !field.accepts(item) {
				return fmt.Errorf("%q is no %s; that runs from %d to %d", item, field.name, field.low, field.high)
			}
		}
	}
	return nil
}

// accepts checks one item of a list: a value, or a * or a range with an optional step.
func (f cronField) accepts(item string) bool {
	match := cronRange().FindStringSubmatch(item)
	if match == nil {
		return false
	}
	for _, value := range match[1:] {
		if value == "" || slices.Contains(f.words, strings.ToLower(value)) {
			continue
		}
		if number, err := strconv.Atoi(value); err != nil || number < f.low || number > f.high {
			return false
		}
	}
	return true
}
