package host

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"trueup/internal/event"
)

const (
	defaultOutputLimit = 64 << 10
	shownLines         = 30
	// killGrace is how long a process group has between SIGTERM and SIGKILL.
	killGrace  = 2 * time.Second
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// A script comes by descriptor 3, since anyone can read a process's arguments. It is followed by a
	// mark, so that it does not run if we are killed before all of it has been sent.
	readScript = `trueup_script=$(command -p cat <&3) || exit 126; exec 3<&-; case $trueup_script in *"` + scriptEnd + `") ;; *) exit 126; esac; `
	runScript  = `eval "unset trueup_script; ${trueup_script%"` + scriptEnd + `"}"`
	scriptEnd  = "#trueup-end"
)

// Command is a process to run: Argv, or else Script in /bin/sh.
type Command struct {
	Argv   []string
	Script string
	// Shell reads Script, in place of /bin/sh.
	Shell string
	User  string
	// Login gives it the variables that the User has after logging in with that shell.
	Login bool
	// Group is its primary group, in place of the user's own.
	Group string
	// PathFirst has directories that are put before those of its PATH.
	PathFirst string
	Dir       string
	Env       map[string]string
	Stdin     string
	// DropEnv has the prefixes of the variables of our own environment that it does not inherit.
	DropEnv []string
	// Limit is how many bytes of each stream are kept, counted from the end. Zero means 64 KiB.
	Limit int
	// Quiet keeps its output out of errors.
	Quiet bool
	// QuietStdout does that for its standard output alone.
	QuietStdout bool
	// Live lets the user see the last lines of its output while it runs, unless it is quiet.
	Live bool
	// Reword, if set, returns a writer that makes a live standard output fit to be read, and passes it on.
	Reword func(to io.Writer) io.Writer
	// Lends is a directory whose files in Argv the User can open, even without a way to that directory.
	Lends string
	// Log, if set, is a file that both streams are added to as they come. The Outcome has them as Stdout.
	Log string
	// Tracked marks the user's own work, which goes on if we are killed. The context's Tracker follows it.
	Tracked bool
}

// Tool returns a Command for one of the system's programs, whose output we may parse.
func Tool(argv ...string) Command {
	return Command{Argv: argv, Env: map[string]string{"LC_ALL": "C"}, Limit: 256 << 20}
}

// Outcome is how a process ended.
type Outcome struct {
	Code           int
	Stdout, Stderr string
	Cut            bool // the start of standard output was dropped
	StderrCut      bool

	quiet, quietStdout bool
}

const leftOut = "(earlier output left out)"

// Kept returns the streams without the line which says that their start was dropped.
func (o Outcome) Kept() (stdout, stderr string) {
	kept := func(stream string, cut bool) string {
		if cut {
			return strings.TrimPrefix(stream, leftOut+"\n")
		}
		return stream
	}
	return kept(o.Stdout, o.Cut), kept(o.Stderr, o.StderrCut)
}

// Err is nil for exit code 0. Otherwise it names what ran and shows the end of its output.
func (o Outcome) Err(what string) error {
	if o.Code == 0 {
		return nil
	}
	return fmt.Errorf("%s exited with code %d%s", what, o.Code, o.tail())
}

// Shown returns the outcome for a report, with no more of each stream than a Command keeps by
// default. It cuts between lines, since the rest of a secret would not be recognised.
func (o Outcome) Shown() event.Output {
	last := func(stream string) string {
		if len(stream) >= defaultOutputLimit {
			_, stream, _ = strings.Cut(stream[len(stream)-defaultOutputLimit:], "\n")
			return leftOut + "\n" + stream
		}
		return stream
	}
	return event.Output{ExitCode: o.Code, Stdout: last(o.Stdout), Stderr: last(o.Stderr)}
}

func (o Outcome) tail() string {
	if o.quiet {
		return "; its output is hidden, since it is sensitive"
	}
	if o.quietStdout {
		o.Stdout = ""
	}
	var lines []string
	for _, stream := range []string{o.Stdout, o.Stderr} {
		stream = strings.TrimRight(stream, "\r\n")
		if stream != "" {
			all := strings.Split(strings.ReplaceAll(stream, "\r\n", "\n"), "\n")
			if len(all) > shownLines {
				all = append([]string{leftOut}, all[len(all)-shownLines:]...)
			}
			lines = append(lines, all...)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return ":\n" + strings.Join(lines, "\n")
}

// Output runs c and returns its standard output. Any exit code but 0 is an error.
func (r *Reader) Output(ctx context.Context, c Command) (string, error) {
	out, err := r.Run(ctx, c)
	if err != nil {
		return "", err
	}
	return out.Stdout, out.Err(c.name())
}

func (c Command) name() string {
	if len(c.Argv) == 0 {
		return "the command"
	}
	return filepath.Base(c.Argv[0])
}

// Run runs c to its end. An exit code is an Outcome, not an error. A caller that has only a Reader
// must run only what reads.
func (r *Reader) Run(ctx context.Context, c Command) (Outcome, error) {
	return r.machine.Programs.Run(ctx, c)
}

// Which returns the file that would run for a program, or "". A path comes back as it is.
func (r *Reader) Which(program string) string { return r.machine.Programs.Which(program) }

// Has reports whether a program is installed.
func (r *Reader) Has(program string) bool { return r.Which(program) != "" }

// ShellQuote returns text as one word of shell.
func ShellQuote(text string) string {
	special := func(c rune) bool {
		return c > '~' || (!unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-./:@+,", c))
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
