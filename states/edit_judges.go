package states

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/states/internal/lines"
)

// judgedBy has the program that reads a format check the edit, unless the block has a check of its own.
// Only what it says of the new lines counts, so that a file with other faults can still be mended.
func (e edit) judgedBy(format string) edit {
	var judge func(context.Context, *host.Reader, editedFile) ([]string, error)
	switch {
	case e.check != nil:
		return e
	case format == "sshd":
		judge = askSSHDOfWhole
	case format == sshdLines:
		judge = askSSHD
	case format == "postgresql":
		judge = askPostgreSQL
	default:
		return e
	}
	e.check = func(ctx context.Context, h *host.Reader, staged string) error {
		before, err := readText(h, e.path)
		if err != nil {
			return err
		}
		after, err := readText(h, staged)
		if err != nil {
			return err
		}
		complaints, err := judge(ctx, h, editedFile{path: e.path, staged: staged, before: lines.Split(before).Lines, after: lines.Split(after).Lines})
		if err != nil || complaints == nil {
			return err
		}
		said := strings.ReplaceAll(strings.Join(complaints, "\n"), staged, e.path)
		return fmt.Errorf("the new content was refused, and the file is as it was: %s", said)
	}
	return e
}

// editedFile is a file whose new content waits under another name.
type editedFile struct {
	path, staged  string
	before, after []string
}

// blamesNewLine reports whether a message gives the number of a line that the edit has brought.
func (f editedFile) blamesNewLine(message string) bool {
	match := regexp.MustCompile(regexp.QuoteMeta(f.staged) + `[":]* line (\d+)`).FindStringSubmatch(message)
	if match == nil {
		return false
	}
	number, _ := strconv.Atoi(match[1]) // one that is too large is no line's
	return number >= 1 && number <= len(f.after) && !slices.Contains(f.before, f.after[number-1])
}

// sshdLines is the format of an edit that may be one of several, between which the whole need not be valid.
const sshdLines = "lines of sshd's"

// askSSHDOfWhole also minds what sshd says of settings that do not go together, unless it has said so before.
func askSSHDOfWhole(ctx context.Context, h *host.Reader, f editedFile) ([]string, error) {
	complaints, err := askSSHD(ctx, h, f)
	if err != nil || complaints != nil || !h.Has("sshd") {
		return complaints, err
	}
	ask := func(path string) (host.Outcome, error) {
		cmd := host.Tool(h.Which("sshd"), "-t", "-f", "/dev/stdin")
		cmd.Stdin = "Include " + strconv.Quote(path) + "\n"
		if dir, isDropIn := strings.CutSuffix(filepath.Dir(f.path), ".d"); isDropIn {
			cmd.Stdin += "Include " + strconv.Quote(dir) + "\n"
		}
		return h.Run(ctx, cmd)
	}
	after, err := ask(f.staged)
	if err != nil || after.Code == 0 {
		return nil, err
	}
	before, err := ask(f.path)
	for _, message := range lines.Split(after.Stderr).Lines {
		isOld := strings.Contains(before.Stderr, message) || strings.Contains(message, f.staged) || missingRuntimeDir().MatchString(message)
		if !isOld && (before.Code == 0 || missingRuntimeDir().MatchString(before.Stderr)) {
			complaints = append(complaints, "sshd says "+message)
		}
	}
	return complaints, err
}

func askSSHD(ctx context.Context, h *host.Reader, f editedFile) (complaints []string, _ error) {
	if !h.Has("sshd") {
		return nil, nil
	}
	out, err := h.Run(ctx, host.Tool(h.Which("sshd"), "-t", "-f", f.staged))
	for _, message := range lines.Split(out.Stderr).Lines {
		isWarning := strings.Contains(message, "Deprecated option") || strings.Contains(message, "Unsupported option")
		if out.Code != 0 && !isWarning && f.blamesNewLine(message) {
			complaints = append(complaints, "sshd says "+message)
		}
	}
	return complaints, err
}

var (
	debianCluster  = lazy.Regexp(`^/etc/postgresql/([\d.]+)/`)
	namedParameter = lazy.Regexp(`parameter "([\w.]+)"`)
)

func askPostgreSQL(ctx context.Context, h *host.Reader, f editedFile) (complaints []string, _ error) {
	program := postgresOf(h, f.path)
	if program == "" {
		return nil, nil
	}
	out, err := h.Run(ctx, host.Tool(program, "-C", "port", "-D", filepath.Dir(f.path), "-c", "config_file="+f.staged))
	for _, message := range lines.Split(out.Stderr).Lines {
		name := namedParameter().FindStringSubmatch(message)
		setsIt := func(line string) bool {
			return name != nil && strings.HasPrefix(strings.ToLower(strings.TrimSpace(line)), strings.ToLower(name[1])) && !slices.Contains(f.before, line)
		}
		if out.Code != 0 && (f.blamesNewLine(message) || slices.ContainsFunc(f.after, setsIt)) {
			_, said, _ := strings.Cut(message, ":  ")
			complaints = append(complaints, "PostgreSQL says "+said)
		}
	}
	return complaints, err
}

// postgresOf returns the server of the version that a file is for, or "" if that is not known.
func postgresOf(h *host.Reader, path string) string {
	version, _ := readText(h, filepath.Dir(path)+"/PG_VERSION") // without it, the path may tell
	version = strings.TrimSpace(version)
	if match := debianCluster().FindStringSubmatch(path); match != nil {
		version = match[1]
	}
	for _, program := range []string{"/usr/lib/postgresql/" + version + "/bin/postgres", "/usr/pgsql-" + version + "/bin/postgres"} {
		if found, _ := h.Exists(program); found && version != "" {
			return program
		}
	}
	if filepath.Dir(path) == "/var/lib/pgsql/data" { // the distribution's only version
		return h.Which("postgres")
	}
	return ""
}
