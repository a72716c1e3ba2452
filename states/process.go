package states

import (
	"trueup/internal/host"
	"trueup/internal/resource"
)

// process is the arguments that say what to run, and how.
type process struct {
	// A string is given to `/bin/sh`, by a descriptor and not as an argument, so it may hold
	// secrets. A list is a program and its arguments, which no shell reads.
	Run resource.Program `arg:"run,required"`
	// A POSIX shell to take the place of `/bin/sh`, such as `"/bin/bash"`; also for its guards.
	Shell string `arg:"shell,public"`
	// Who runs it. Another user starts with a clean environment. Guards run as this user too, and
	// with the same `cwd` and `env`.
	User string `arg:"user,public"`
	// Give it the variables that `user` has after logging in, such as a `PATH` from `~/.profile`. That runs the profile, also in a plan.
	Login bool `arg:"login" default:"false"`
	// Where it runs. Without this, the module's directory, or the home of `user`.
	Cwd string `arg:"cwd,path"`
	// Environment variables to add.
	Env map[string]string `arg:"env"`
	// Text for its standard input.
	Stdin string `arg:"stdin"`
	// Never show its text or its output.
	Sensitive bool `arg:"sensitive,early" default:"false"`
	// It needs the running machine, so a bake skips it.
	NeedsMachine bool `arg:"live,early" default:"false"`
}

func (p *process) Validate(resource.Known) error { return resource.CheckEnv(p.Env) }

func (p *process) Relations(resource.Known) resource.Relations {
	var r resource.Relations
	if p.User != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.User.Named(p.User), Why: "user"})
	}
	if p.Cwd != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(p.Cwd), Why: "working directory"})
	}
	return r
}

func (p *process) GuardSettings() host.Command {
	return host.Command{Shell: p.Shell, User: p.User, Login: p.Login, Dir: p.Cwd, Env: p.Env}
}

func (p *process) command() host.Command {
	cmd := p.Run.In(p.GuardSettings())
	cmd.Stdin = p.Stdin
	return cmd
}
