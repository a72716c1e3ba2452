package host

import (
	"bytes"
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
	limit := c.Limit
	if limit == 0 {
		limit = defaultOutputLimit
	}
	stdout := &tailBuffer{limit: limit}
	stderr := &tailBuffer{limit: limit}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	readLog := func() {}
	if c.Log != "" {
		log, err := os.OpenFile(c.Log, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
		if err != nil {
			return Outcome{}, err
		}
		defer log.Close()
		start, _ := log.Seek(0, io.SeekEnd) // what has no end has nothing to read back
		cmd.Stdout = log
		cmd.Stderr = log
		readLog = func() {
			end, _ := log.Seek(0, io.SeekEnd) // likewise
			_, _ = io.Copy(stdout, io.NewSectionReader(log, start, max(end-start, 0)))
		}
	}
	if len(c.Argv) == 0 {
		script, feed, err := os.Pipe()
		if err != nil {
			return Outcome{}, err
		}
		defer script.Close()
		cmd.ExtraFiles = []*os.File{script}
		go func() {
			_, _ = io.WriteString(feed, c.Script) // fails only if the shell is gone, which Wait reports
			_ = feed.Close()
		}()
	}
	if err := cmd.Start(); err != nil {
		return Outcome{}, fmt.Errorf("start %s: %w", c.name(), err)
	}

	killed := make(chan struct{})
	stopWatching := context.AfterFunc(ctx, func() {
		endGroup(cmd.Process.Pid)
		close(killed)
	})
	err = cmd.Wait()
	readLog()
	out := Outcome{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String(), Cut: stdout.cut(), quiet: c.Quiet}
	var exit *exec.ExitError
	switch {
	case !stopWatching():
		<-killed
		return out, fmt.Errorf("%s was ended: %w%s", c.name(), context.Cause(ctx), out.tail())
	case out.Code < 0:
		return out, fmt.Errorf("%s died: %w%s", c.name(), err, out.tail())
	case err == nil, errors.As(err, &exit), errors.Is(err, exec.ErrWaitDelay):
		return out, nil
	}
	return out, fmt.Errorf("run %s: %w", c.name(), err)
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
		// A daemon that the command leaves behind holds its output open for good.
		WaitDelay: 250 * time.Millisecond,
	}
	if len(c.Argv) == 0 {
		cmd.Args = []string{cmp.Or(c.Shell, "/bin/sh"), "-c", scriptLoader}
	}
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	env := inheritedEnv()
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
		env["HOME"] = user.Home
		env["USER"] = user.Name
		env["LOGNAME"] = user.Name
		env["SHELL"] = user.Shell
		if home, err := os.Stat(user.Home); cmd.Dir == "" && err == nil && home.IsDir() {
			cmd.Dir = user.Home
		}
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
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	cmd.Path = lookPath(cmd.Args[0], env["PATH"])
	if cmd.Path == "" {
		return nil, fmt.Errorf("start %s: %w", cmd.Args[0], exec.ErrNotFound)
	}
	return cmd, nil
}

// inheritedEnv is our environment without variables' values, and with a PATH that finds the
// system's tools even under cron.
func inheritedEnv() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, ok := strings.Cut(entry, "="); ok && !strings.HasPrefix(name, "TRUEUP_VAR_") {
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

// tailBuffer keeps the end of what is written to it.
type tailBuffer struct {
	limit   int
	data    []byte
	written int
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	t.written += len(p)
	t.data = append(t.data, p...)
	if len(t.data) > 2*t.limit {
		t.data = append(t.data[:0], t.data[len(t.data)-t.limit:]...)
	}
	return len(p), nil
}

func (t *tailBuffer) cut() bool { return t.written > t.limit }

func (t *tailBuffer) String() string {
	if !t.cut() {
		return string(t.data)
	}
	// Half a line may hold half a secret, which could no longer be recognised and scrubbed.
	_, whole, _ := bytes.Cut(t.data[len(t.data)-t.limit:], []byte("\n"))
	return leftOut + "\n" + string(whole)
}
