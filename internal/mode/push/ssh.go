package push

import (
	"bufio"
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"trueup/internal/input/inventory"
	"trueup/internal/lang/lazy"
)

//go:embed bootstrap.sh
var bootstrap string

// opening is the first that the target's shell reads. It is one command, so that the shell has read
// all of it before any of it runs. The mark on standard error tells that all which ssh had to say has come.
//
// If sudo turns out to want a terminal, the bootstrap runs twice: first as the user, for a trueup that
// gives sudo one. That leaves a note, so that sudo has no refusal to log the next time.
const opening = `{ echo "%[1]s connected" >&2; echo "%[1]s connected"; me=$(id -u); script='%[2]s'
if [ "$me" = 0 ] || %[3]t; then set -- %[1]s "$me" agent; eval "$script"; fi
command -v sudo > /dev/null || { echo "the user is not root, and there is no sudo; log in as root, or give --no-sudo" >&2; exit 1; }
with_sudo() { "$@" sudo %[4]s /bin/sh -c "$script" trueup %[1]s 0 agent; }
if [ ! -e "${XDG_CACHE_HOME:-$HOME/.cache}/trueup/push/` + terminalNote + `" ]; then
with_sudo; code=$?
[ $code = 1 ] || exit $code
case $(LC_ALL=C sudo -n /bin/sh -c : 2>&1 < /dev/null) in *"must have a tty"*) echo "%[1]s again" >&2 ;; *) exit 1 ;; esac
fi
set -- %[1]s "$me" terminal; eval "$script"; }
`

var shellComment = lazy.Regexp(`(?m)^\s*#.*\n`)

// SSH says how to drive ssh. What is not said here is left to its own configuration.
type SSH struct {
	Config         string
	Identities     []string
	Options        []string
	ConnectTimeout time.Duration
	// Interactive lets ssh ask at the terminal, which only one at a time can.
	Interactive bool
	NoSudo      bool
	// SudoPassword is nil if there is none.
	SudoPassword []byte

	// gate is shared by the logins of one command.
	gate *loginGate
}

// forHost adds what the inventory says of a host.
func (s SSH) forHost(h inventory.Host) SSH {
	if h.Sudo != nil && !*h.Sudo {
		s.NoSudo = true
	}
	return s
}

// arguments returns those that tell ssh how to reach a host.
func (s SSH) arguments(h inventory.Host) []string {
	var args []string
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				args = append(args, flag, value)
			}
		}
	}
	add("-F", s.Config)
	add("-l", h.User)
	add("-p", h.Port)
	add("-i", append([]string{h.IdentityFile}, s.Identities...)...)
	// The first value of an option counts. A quieter ssh would keep a new or changed host key to itself.
	add("-o", "LogLevel=INFO", "RemoteCommand=none")
	add("-o", s.Options...)
	if !s.Interactive {
		add("-o", "BatchMode=yes")
	}
	add("-o", h.SSHOptions...)
	return append(args, "--", h.Address)
}

func (s SSH) command(h inventory.Host) *exec.Cmd {
	// Any login shell can start this one. Ctrl-C is for us alone, so that the host can be told and heard.
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", `trap "" INT; exec ssh "$@"`, "ssh", "-T"}, s.arguments(h), []string{"/bin/sh"})...)
	// A jump host's ssh gets none of these options; with no terminal, it cannot ask either.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: !s.Interactive}
	return cmd
}

// connection is one ssh process, or before the login one after another.
type connection struct {
	host inventory.Host
	mark string
	// ended is closed when why is set.
	ended chan struct{}

	stdin io.WriteCloser
	in    *listener
	// connected is closed when the mark has come on standard error, and quiet when that has ended.
	connected, quiet chan struct{}
	// code is ssh's exit code, once it has been waited for.
	code int

	mu sync.Mutex
	// cmd is nil unless there is an ssh to wait for.
	cmd   *exec.Cmd
	pipes []io.Closer
	// said is what has come on standard error, and early how much of it came before the mark.
	said  []string
	early int
	// why is the reason that we have ended it for.
	why error
}

// dial returns a connection that can be ended at any time. It is logIn that starts ssh.
func dial(h inventory.Host) (*connection, error) {
	if err := findSSH(); err != nil {
		return nil, err
	}
	return &connection{host: h, mark: "trueup-" + rand.Text()[:12], ended: make(chan struct{})}, nil
}

// start runs ssh, unless the connection has been ended.
func (c *connection) start(s SSH) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.why != nil {
		return c.why
	}
	cmd := s.command(c.host)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.cmd = cmd
	c.stdin = stdin
	c.in = newListener(stdout)
	c.pipes = []io.Closer{stdout, c.stdin}
	c.said = nil
	c.early = 0
	c.connected = make(chan struct{})
	c.quiet = make(chan struct{})
	go c.hear(stderr, s.SudoPassword)
	return nil
}

// hear reads standard error, where sudo also asks for its password.
func (c *connection) hear(stderr io.Reader, password []byte) {
	defer close(c.quiet)
	const maxKept = 200
	asked := 0
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadString('\n')
		line = strings.TrimSpace(line)
		c.mu.Lock()
		switch {
		case strings.HasSuffix(line, c.mark+" connected") && c.early == 0:
			c.said = append(c.said, "")
			c.early = len(c.said)
			close(c.connected)
		case strings.HasSuffix(line, c.mark+" again"): // sudo's complaint of no terminal is being dealt with
			c.said = c.said[:c.early]
		case strings.HasSuffix(line, c.mark+" password"):
			asked++
		case line != "" && len(c.said) < maxKept:
			c.said = append(c.said, line)
		case line != "":
			c.said[maxKept-1] = line
		}
		c.mu.Unlock()
		if isPrompt := strings.HasSuffix(line, c.mark+" password"); isPrompt && asked == 1 {
			_, _ = c.stdin.Write(append(slices.Clip(password), '\n')) // a cut connection shows elsewhere
		} else if isPrompt {
			c.end(errors.New("sudo refused the password"))
		}
		if err != nil {
			return
		}
	}
}

// end cuts the connection, for a reason.
func (c *connection) end(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.why != nil {
		return
	}
	c.why = why
	close(c.ended)
	if c.cmd == nil {
		return
	}
	if pid := c.cmd.Process.Pid; c.cmd.SysProcAttr.Setsid {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // with its ProxyCommand
	}
	_ = c.cmd.Process.Kill()
	for _, pipe := range c.pipes {
		_ = pipe.Close()
	}
}

var errClosed = errors.New("closed")

// close hangs up, and returns ssh's exit code and what was said on standard error before and after the mark.
func (c *connection) close() (code int, early, late string) {
	if c.cmd != nil {
		c.hangUp()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cmd = nil
	split := cmp.Or(c.early, len(c.said))
	return c.code, strings.TrimSpace(strings.Join(c.said[:split], "\n")), strings.Join(c.said[split:], "\n")
}

func (c *connection) hangUp() {
	_ = c.stdin.Close()
	cmd := c.cmd
	exited := make(chan int, 1)
	go func() {
		code := -1
		if state, err := cmd.Process.Wait(); err == nil {
			code = state.ExitCode()
		}
		exited <- code
	}()
	select {
	case c.code = <-exited:
	case <-time.After(2 * time.Second):
		if c.isOverForUs() {
			return
		}
		c.end(errClosed) // something that a profile has started holds the streams open
		c.code = <-exited
	}
	if c.code != 0 {
		select {
		case <-c.quiet:
		case <-time.After(time.Second): // ssh's own ControlPersist may hold standard error
		}
	}
	_ = cmd.Wait() // only to close the pipes
	<-c.quiet
}

// isOverForUs reports whether our session has ended although ssh has not. It is then a ControlMaster, and
// to kill it would cut the sessions that share its connection. It exits after the last of those.
func (c *connection) isOverForUs() bool {
	over := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, c.in)
		over <- err
	}()
	select {
	case err := <-over:
		c.mu.Lock()
		defer c.mu.Unlock()
		return err == nil && c.early > 0
	case <-time.After(100 * time.Millisecond):
		return false
	}
}

// reason returns why we ended the connection, if we did.
func (c *connection) reason() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.why, errClosed) {
		return nil
	}
	return c.why
}

// await returns the rest of the next line that has the mark. A banner or a profile may print anything around it.
func (c *connection) await() (string, error) {
	for {
		line, err := c.in.ReadString('\n')
		if err != nil {
			return "", err
		}
		if _, rest, marked := strings.Cut(line, c.mark+" "); marked {
			return strings.TrimSpace(rest), nil
		}
	}
}

// keyNews returns what ssh has said of a host key that it went on with.
func (c *connection) keyNews() (added []string, changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range c.said {
		changed = changed || strings.Contains(line, "REMOTE HOST IDENTIFICATION HAS CHANGED")
		if strings.HasPrefix(line, "Warning: Permanently added") {
			added = append(added, strings.TrimPrefix(line, "Warning: "))
		}
	}
	return added, changed
}

// logIn returns once a shell on the host answers. It tries again if an sshd on the way has dropped the
// connection for having too many, since nothing has then run on the host.
func (c *connection) logIn(s SSH) error {
	l := &login{gate: cmp.Or(s.gate, &loginGate{})}
	for {
		if !l.enter(c.ended) {
			l.finish(false)
			return errClosed
		}
		err := c.tryLogIn(s)
		l.leave()
		if err == nil || c.reason() != nil {
			l.finish(err == nil)
			return err
		}
		_, early, _ := c.close()
		pause, again := l.dropped(classifyDrop(early))
		if !again || c.early > 0 {
			l.finish(false)
			return err
		}
		select {
		case <-time.After(pause):
		case <-c.ended:
		}
	}
}

func (c *connection) tryLogIn(s SSH) error {
	if err := c.start(s); err != nil {
		c.end(err)
		return err
	}
	if !s.Interactive {
		late := time.AfterFunc(s.ConnectTimeout, func() {
			c.end(fmt.Errorf("there was no login within %s; --connect-timeout gives it longer", s.ConnectTimeout))
		})
		defer late.Stop()
	}
	sudo := "-n"
	if s.SudoPassword != nil {
		sudo = "-S -p '" + c.mark + " password\n'"
	}
	// If the write fails, so does the read.
	_, _ = fmt.Fprintf(c.stdin, opening, c.mark, shellComment().ReplaceAllString(bootstrap, ""), s.NoSudo, sudo)
	if _, err := c.await(); err != nil {
		return err
	}
	select {
	case <-c.connected:
	case <-c.quiet:
	case <-time.After(2 * time.Second): // a profile has sent standard error elsewhere
	}
	if _, changed := c.keyNews(); changed {
		c.end(errors.New("its host key has changed. ssh is set to go on all the same, but nothing was sent; if the new key is right, remove the old one with ssh-keygen -R"))
		return c.reason()
	}
	return nil
}

// startAgent answers the bootstrap until it has started the binary, which it sends if it must.
func (c *connection) startAgent(builds *binaries, sending func(done, total int64)) (*hello, error) {
	waiting := make(chan struct{})
	defer close(waiting)
	go c.in.watch(waiting, func() { c.end(errors.New("it has stopped answering")) })
	for started := false; !started; {
		line, err := c.answerBootstrap(builds, sending)
		if err != nil {
			return nil, err
		}
		started = line == "agent"
	}
	m, err := c.in.next()
	if err == nil && (m.Hello == nil || m.Hello.Protocol != protocolVersion) {
		err = errors.New("the build of trueup for its architecture is of another release than this one")
		c.end(err)
	}
	return m.Hello, err
}

// answerBootstrap takes one run of the bootstrap, and returns what that has started the binary as.
func (c *connection) answerBootstrap(builds *binaries, sending func(done, total int64)) (string, error) {
	line, err := c.await()
	if err != nil {
		return "", err
	}
	build, err := builds.forSystem(strings.TrimPrefix(line, "system "))
	if err != nil {
		c.end(err)
		return "", err
	}
	_, _ = fmt.Fprintln(c.stdin, build.sha256, build.size) // if the write fails, so does the read
	line, err = c.await()
	if line != "send" {
		return line, err
	}
	err = send(c.stdin, io.NewSectionReader(build.file, 0, build.size), build.size, func(done int64) {
		c.in.touch()
		sending(done, build.size)
	})
	if err != nil {
		return "", err
	}
	return c.await()
}

// send copies exactly size bytes, and tells how far it is.
func send(to io.Writer, from io.Reader, size int64, progress func(done int64)) error {
	for done := int64(0); done < size; {
		n, err := io.CopyN(to, from, min(size-done, 128<<10))
		if err != nil {
			return err
		}
		done += n
		progress(done)
	}
	return nil
}
