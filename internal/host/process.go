package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// processes are the machine's real programs.
type processes struct{ host *Reader }

// Run runs c in a session of its own, out of reach of the terminal's Ctrl-C and unable to prompt.
// If ctx ends, so does its whole process group. An exit code is an Outcome, not an error.
func (p processes) Run(ctx context.Context, c Command) (Outcome, error) {
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	cmd, err := p.prepare(ctx, c)
	if err != nil {
		return Outcome{}, err
	}
	child := &child{Command: c, cmd: cmd, tracker: trackerFor(ctx, c)}
	defer func() { _ = closeAll(child.files) }() // some are closed already
	if err := child.openFiles(); err != nil {
		return Outcome{}, err
	}
	endFollowing := child.follow(ctx)
	defer endFollowing()
	return child.run(ctx)
}

// child is a command as it is run.
type child struct {
	Command
	cmd     *exec.Cmd
	tracker Tracker
	output  output

	// files are all that have been opened for it. feed is where its script goes, and log is that of Command.Log.
	files     []*os.File
	feed, log *os.File
	logStart  int64
}

func (c *child) openFiles() (err error) {
	if len(c.Argv) == 0 {
		script, feed, err := os.Pipe()
		if err != nil {
			return err
		}
		c.files = append(c.files, script, feed)
		c.feed = feed
		c.cmd.ExtraFiles = []*os.File{script}
	}
	if c.tracker.Receipt != "" {
		receipt, err := os.OpenFile(c.tracker.Receipt, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		c.files = append(c.files, receipt)
		addReceipt(c.cmd, c.Command, receipt)
	}
	if err := c.lendFiles(); err != nil {
		return err
	}
	c.output.stdout.limit = cmp.Or(c.Limit, defaultOutputLimit)
	c.output.stderr.limit = c.output.stdout.limit
	if c.Log == "" {
		return c.output.connect(c.cmd)
	}
	c.log, err = os.OpenFile(c.Log, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	c.files = append(c.files, c.log)
	c.logStart, _ = c.log.Seek(0, io.SeekEnd) // what has no end has nothing to read back
	c.cmd.Stdout = c.log
	c.cmd.Stderr = c.log
	return nil
}

func (c *child) run(parent context.Context) (Outcome, error) {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	if c.Tracked {
		c.output.standBy()
	}
	if err := c.cmd.Start(); err != nil {
		c.output.finish()
		return Outcome{}, fmt.Errorf("start %s: %w", c.name(), err)
	}
	pid := c.cmd.Process.Pid
	killed := make(chan struct{})
	stopWatching := context.AfterFunc(ctx, func() {
		endGroup(pid)
		close(killed)
	})
	if err := c.announce(pid); err != nil {
		end(err)
	}
	err := c.cmd.Wait()
	out := c.outcome()
	var exit *exec.ExitError
	switch {
	case !stopWatching():
		<-killed
		return out, fmt.Errorf("%s was ended: %w%s", c.name(), context.Cause(ctx), out.tail())
	case out.Code < 0:
		if c.tracker.Receipt != "" { // the signal was meant for the command below the shell
			endGroup(pid)
		}
		return out, fmt.Errorf("%s died: %w%s", c.name(), err, out.tail())
	case err == nil, errors.As(err, &exit), errors.Is(err, exec.ErrWaitDelay):
		return out, nil
	}
	return out, fmt.Errorf("run %s: %w", c.name(), err)
}

// announce tells the tracker of the process, and only then lets a script begin.
func (c *child) announce(pid int) error {
	if c.tracker.Started != nil {
		if err := c.tracker.Started(processWithID(pid)); err != nil {
			return err
		}
	}
	if c.feed != nil {
		go func() {
			_, _ = io.WriteString(c.feed, c.Script+scriptEnd) // fails only if the shell is gone, which Wait reports
			_ = c.feed.Close()
		}()
	}
	return nil
}

func (c *child) outcome() Outcome {
	c.output.finish()
	if c.log != nil {
		end, _ := c.log.Seek(0, io.SeekEnd) // as for its start
		_, _ = io.Copy(&c.output.stdout, io.NewSectionReader(c.log, c.logStart, max(end-c.logStart, 0)))
	}
	out := Outcome{Code: c.cmd.ProcessState.ExitCode(), quiet: c.Quiet, quietStdout: c.QuietStdout}
	out.Stdout, out.Cut = c.output.stdout.text()
	out.Stderr, out.StderrCut = c.output.stderr.text()
	return out
}

func endGroup(pid int) {
	_ = syscall.Kill(-pid, syscall.SIGTERM)
	for deadline := time.Now().Add(killGrace); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if syscall.Kill(-pid, 0) != nil {
			return
		}
	}
	_ = syscall.Kill(-pid, syscall.SIGKILL)
}

func (p processes) prepare(ctx context.Context, c Command) (*exec.Cmd, error) {
	cmd := &exec.Cmd{
		Args:        c.Argv,
		Dir:         c.Dir,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		// A process that it leaves in the background may hold its input open, and never read it.
		WaitDelay: outputGrace,
	}
	if len(c.Argv) == 0 {
		cmd.Args = []string{cmp.Or(c.Shell, "/bin/sh"), "-c", readScript + runScript}
	}
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	env := inheritedEnv()
	for _, prefix := range c.DropEnv {
		maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	}
	if c.User != "" {
		user, err := p.host.LookupUser(ctx, c.User)
		if err != nil {
			return nil, err
		}
		if user == nil {
			return nil, fmt.Errorf("user %s does not exist", c.User)
		}
		if user.UID != os.Geteuid() {
			cmd.SysProcAttr.Credential, err = p.host.credential(user)
			if err != nil {
				return nil, err
			}
			// Root's environment may hold tokens that are not this user's to see.
			env = map[string]string{"PATH": systemPath, "LANG": env["LANG"]}
		}
		env["LOGNAME"] = user.Name
		env["SHELL"] = user.Shell
		maps.Copy(env, p.loginEnv(ctx, c))
		env["HOME"] = user.Home
		env["USER"] = user.Name
		if home, err := os.Stat(user.Home); cmd.Dir == "" && err == nil && home.IsDir() {
			cmd.Dir = user.Home
		}
	}
	if c.Group != "" {
		credential, err := p.withGroup(ctx, cmd.SysProcAttr.Credential, c.Group)
		if err != nil {
			return nil, err
		}
		cmd.SysProcAttr.Credential = credential
	}
	if cmd.Dir == "" {
		cmd.Dir = "/"
	} else if info, err := os.Stat(cmd.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the working directory %s does not exist", cmd.Dir)
	}
	env["PWD"] = cmd.Dir
	if p.host.IsImage() { // systemctl then links units, and ignores a request to start one
		env["SYSTEMD_OFFLINE"] = "1"
	}
	maps.Copy(env, c.Env)
	if c.PathFirst != "" {
		env["PATH"] = c.PathFirst + ":" + cmp.Or(env["PATH"], systemPath)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	cmd.Path = lookPath(cmd.Args[0], env["PATH"])
	if cmd.Path == "" {
		return nil, fmt.Errorf("start %s: %w", cmd.Args[0], exec.ErrNotFound)
	}
	return cmd, nil
}

// inheritedEnv is our environment without the values of variables and arguments, and with a PATH that finds the
// system's tools even under cron.
func inheritedEnv() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, ok := strings.Cut(entry, "="); ok && !isOwnVariable(name) {
			env[name] = value
		}
	}
	dirs := filepath.SplitList(env["PATH"])
	for _, dir := range filepath.SplitList(systemPath) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	env["PATH"] = strings.Join(dirs, ":")
	return env
}

func isOwnVariable(name string) bool {
	return strings.HasPrefix(name, "TRUEUP_VAR_") || strings.HasPrefix(name, "TRUEUP_ARG_") || name == "TRUEUP_PLAN_KEY"
}

// Which returns the file that would run for a program, or "". A path comes back as it is.
func (processes) Which(program string) string { return lookPath(program, inheritedEnv()["PATH"]) }

func lookPath(program, path string) string {
	if strings.Contains(program, "/") {
		return program
	}
	for _, dir := range filepath.SplitList(path) {
		file := filepath.Join(dir, program)
		if info, err := os.Stat(file); filepath.IsAbs(dir) && err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}
