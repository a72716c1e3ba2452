package cloudconfig

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// ownOutput is the descriptor on which a script reaches the boot's own log, wherever its streams have been sent.
const ownOutput = "7"

// destination is where the output of a boot's commands goes.
type destination struct {
	log string
	// wrapper is a shell script that sends the streams elsewhere and then runs its arguments, or "" if log will do.
	wrapper string
}

// plainFile matches a value of output that names one file and no more. Its last group is the file.
var plainFile = lazy.Regexp(`^\s*(>>?|\|\s*tee\s+(?:-a\s+)?)?\s*(/[\w./@+-]+)\s*$`)

// output returns the destination for the module list whose steps are being added.
func (t *translator) output() destination {
	if !t.Booting {
		return destination{}
	}
	config := t.config.Get("output").Take()
	given := cmp.Or(config.Get(string(t.list)), config.Get("all"))
	var out, errs string
	switch {
	case given.Is(yaml11.Map):
		out = given.Get("output").Str()
		errs = given.Get("error").Str()
	case given.Is(yaml11.List):
		out = itemAt(given.List(), 0).Str()
		errs = itemAt(given.List(), 1).Str()
	default:
		out = given.Str()
		errs = out
	}
	if errs == "&1" {
		errs = out
	}
	if out == "" && errs == "" {
		return destination{log: OutputLog}
	}
	if file := t.asLog(out); out == errs && file != "" {
		return destination{log: file}
	}
	wrapper := "exec " + ownOutput + ">&2\n" + redirection("1", out)
	if out == errs {
		wrapper += "exec 2>&1\n"
	} else {
		wrapper += redirection("2", errs)
	}
	return destination{log: OutputLog, wrapper: wrapper + `exec "$@"` + "\n"}
}

// asLog returns the regular file that a value of output names, or "".
func (t *translator) asLog(target string) string {
	match := plainFile().FindStringSubmatch(target)
	if match == nil {
		return ""
	}
	file := match[2]
	if file != OutputLog && (strings.HasPrefix(file, "/dev/") || !t.exists(path.Dir(file)) || t.isLink(file)) {
		return ""
	}
	return file
}

// throughPipe feeds a stream to a command that nobody waits for, since a daemon that the script starts may keep the pipe open.
const throughPipe = `dir=$(mktemp -d /run/trueup-output.XXXXXX) && mkfifo "$dir/pipe" && {
  sh -c %s <"$dir/pipe" %s &
  exec %s>"$dir/pipe"
  rm -r "$dir"
}
`

// redirection returns the shell's lines that send a stream to a file or a command. If that fails, the script still runs.
func redirection(stream, target string) string {
	target = strings.TrimSpace(target)
	command, isPipe := strings.CutPrefix(target, "|")
	switch {
	case target == "":
		return ""
	case !isPipe:
		return "command exec " + stream + ">>" + host.ShellQuote(strings.TrimLeft(target, "> \t")) + "\n"
	case strings.Contains(command, OutputLog): // the log would otherwise get each line twice
		return fmt.Sprintf(throughPipe, host.ShellQuote(command), ">/dev/null", stream)
	}
	return fmt.Sprintf(throughPipe, host.ShellQuote(command), ">&"+ownOutput, stream)
}
