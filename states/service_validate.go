package states

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

func isSSHUnit(unit string) bool {
	return slices.Contains([]string{"ssh.service", "sshd.service", "ssh.socket", "sshd.socket"}, unit)
}

// checkFiles comes before any job that has the unit or its parts read their files.
func (s *service) checkFiles(ctx context.Context, w *host.Writer, u systemd.Unit, parts []part) error {
	err := s.runValidator(ctx, w, u, parts)
	if err == nil && s.checksContainerd() {
		err = s.beforeContainerd(ctx, w.Reader)
	}
	s.refused = err != nil
	if err != nil {
		return fmt.Errorf("its files were refused, so %s is left as it is: %w", u.Name, err)
	}
	return s.noteParts(ctx, parts)
}

func (s *service) CheckFiles(ctx context.Context, w *host.Writer) error {
	u, err := systemd.For(w.Reader).Unit(ctx, s.unit())
	if err != nil {
		return err
	}
	parts, err := s.partsOf(ctx, w.Reader, u)
	if err != nil {
		return err
	}
	if err := s.runValidator(ctx, w, u, parts); err != nil {
		return fmt.Errorf("%s would refuse its files at its next start: %w", u.Name, err)
	}
	return nil
}

func (s *service) runValidator(ctx context.Context, w *host.Writer, u systemd.Unit, parts []part) error {
	if s.Validator != nil {
		cmd := s.Validator.In(host.Command{})
		out, err := w.Run(ctx, cmd)
		if err != nil {
			return err
		}
		return out.Err("validate")
	}
	if u.Serves != "" {
		served, err := systemd.For(w.Reader).Unit(ctx, u.Serves)
		if err != nil {
			return err
		}
		u = served
	}
	if err := checkByDefault(ctx, w, u); err != nil {
		return err
	}
	if err := s.checkSSHPorts(ctx, w.Reader, u); err != nil {
		return err
	}
	for _, p := range parts {
		if p.due || p.Active() {
			if err := checkCluster(ctx, w.Reader, p.Unit); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkByDefault asks the daemons that we know whether they would take their files.
func checkByDefault(ctx context.Context, w *host.Writer, u systemd.Unit) error {
	var start systemd.Command
	if u.Exists() && strings.HasSuffix(u.Name, ".service") {
		var err error
		start, err = systemd.For(w.Reader).Command(ctx, u.Name)
		if err != nil || start.OwnView {
			return err
		}
	}
	switch program := filepath.Base(start.Program); {
	case program == "sshd":
		args, err := start.Arguments(w.Reader)
		if err != nil {
			return err
		}
		return checkSSHD(ctx, w, u, append([]string{start.Program, "-t"}, args...))
	case isSSHUnit(u.Name) && w.Has("sshd"):
		return checkSSHD(ctx, w, u, []string{w.Which("sshd"), "-t"})
	case program == "nginx" && u.Active():
		return checkNginx(ctx, w.Reader, start)
	}
	return checkCluster(ctx, w.Reader, u)
}

func passes(ctx context.Context, h *host.Reader, what string, argv []string) error {
	out, err := h.Run(ctx, host.Tool(argv...))
	if err != nil {
		return err
	}
	return out.Err(what)
}

// clusterUnit matches Debian's unit for a PostgreSQL cluster, and captures its version and name.
var clusterUnit = lazy.Regexp(`^postgresql@([\d.]+)-([\w.-]+)\.service$`)

// checkCluster has PostgreSQL read its settings. At a reload it would only log a wrong one, and refuse it at its next start.
func checkCluster(ctx context.Context, h *host.Reader, u systemd.Unit) error {
	match := clusterUnit().FindStringSubmatch(u.Name)
	if match == nil || u.Down() {
		return nil
	}
	program := "/usr/lib/postgresql/" + match[1] + "/bin/postgres"
	settings := "/etc/postgresql/" + match[1] + "/" + match[2] + "/postgresql.conf"
	for _, path := range []string{program, settings} {
		if found, err := h.Exists(path); err != nil || !found {
			return err
		}
	}
	if err := passes(ctx, h, "postgres -C", []string{program, "-C", "port", "-c", "config_file=" + settings}); err != nil {
		return err
	}
	return checkAccessRules(ctx, h, match[1]+"/"+match[2])
}

// checkAccessRules has a running cluster read its pg_hba.conf. Nothing else can, so one that does not let
// its own account in goes unchecked.
func checkAccessRules(ctx context.Context, h *host.Reader, cluster string) error {
	const faults = "select 'line ' || line_number || ': ' || error from pg_hba_file_rules where type is null and error is not null"
	query := host.Tool("/usr/bin/psql", "--cluster", cluster, "--no-psqlrc", "--no-password", "-Atc", faults)
	query.User = "postgres"
	query.Dir = "/"
	query.Env["PGCONNECT_TIMEOUT"] = "5"
	if out, err := h.Run(ctx, query); err == nil && out.Code == 0 && out.Stdout != "" {
		return fmt.Errorf("the pg_hba.conf of %s is not valid, at %s", cluster, strings.TrimSpace(out.Stdout))
	}
	return nil
}

var missingRuntimeDir = lazy.Regexp(`Missing privilege separation directory: ((?:/var)?/run/[\w./-]+)`)

// checkSSHD runs sshd -t. That also wants two things which are no part of its configuration, and which
// its unit provides when it starts: a runtime directory, and on a new machine the host keys.
func checkSSHD(ctx context.Context, w *host.Writer, u systemd.Unit, argv []string) error {
	out, err := w.Run(ctx, host.Tool(argv...))
	if err != nil {
		return err
	}
	keys, _ := filepath.Glob("/etc/ssh/ssh_host_*_key") // the pattern is valid
	if keys == nil && !u.Active() && strings.Contains(out.Stderr, "no hostkeys available") {
		dir, err := os.MkdirTemp("", host.TemporaryPrefix)
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		key := filepath.Join(dir, "key")
		if err := runTool(ctx, w, "ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key); err != nil {
			return err
		}
		argv = append(argv, "-h", key)
		out, err = w.Run(ctx, host.Tool(argv...))
		if err != nil {
			return err
		}
	}
	if match := missingRuntimeDir().FindStringSubmatch(out.Stderr); match != nil {
		if err := w.MkdirAll(match[1]); err != nil {
			return err
		}
		return passes(ctx, w.Reader, "sshd -t", argv)
	}
	return out.Err("sshd -t")
}
