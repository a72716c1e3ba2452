package states

import (
	"cmp"
	"maps"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// Standalone keeps how the service is refreshed. A late `restart` counts as "manual", the safe choice.
func (s *service) Standalone() *resource.Declaration {
	if s.Ensure != running {
		return nil
	}
	args := map[string]ctyjson.SimpleJSONValue{
		"reload":  {Value: cty.BoolVal(s.Reload)},
		"restart": {Value: cty.StringVal(cmp.Or(s.Restart, "manual"))},
	}
	if check := s.Validator; check != nil && !check.Sensitive {
		args["validate"] = textArg(scriptInItsDir(check))
	}
	return &resource.Declaration{Type: "service", Label: s.unit(), Args: args}
}

func textArg(text string) ctyjson.SimpleJSONValue {
	return ctyjson.SimpleJSONValue{Value: cty.StringVal(text)}
}

// scriptInItsDir spells a program for a time when its states may be gone, which most commands do not need.
func scriptInItsDir(p *resource.Program) string {
	if p.Dir == "" {
		return p.String()
	}
	return "cd " + host.ShellQuote(p.Dir) + " 2> /dev/null\n" + p.String()
}

// Repetition has a time limit, since nobody is there to end it.
func (c *command) Repetition(label string) *resource.Declaration {
	script := c.Run.String()
	if c.Cwd == "" && c.User == "" {
		script = scriptInItsDir(&c.Run)
	}
	args := map[string]ctyjson.SimpleJSONValue{"login": {Value: cty.BoolVal(c.Login)}, "timeout": textArg("1m")}
	for name, text := range map[string]string{"run": script, "shell": c.Shell, "user": c.User, "cwd": c.Cwd, "stdin": c.Stdin} {
		if text != "" {
			args[name] = textArg(text)
		}
	}
	env := map[string]cty.Value{}
	for name, text := range c.Env {
		env[name] = cty.StringVal(text)
	}
	args["env"] = ctyjson.SimpleJSONValue{Value: cty.ObjectVal(env)}
	return &resource.Declaration{Type: "command", Label: label, Args: args}
}

// AfterUndo returns the resources that an undo runs once it has restored some paths, given what the
// run's record has of their watchers. They refresh what runs, and start and enable nothing.
func AfterUndo(watchers []resource.Declaration) []resource.Declaration {
	var all []resource.Declaration
	for _, watcher := range watchers {
		if watcher.Type != "service" {
			all = append(all, watcher)
			continue
		}
		isUp := "set -- " + host.ShellQuote(watcher.Label) + `; systemctl cat -- "$1" && [ "$(systemctl is-active -- "$1")" != inactive ]`
		args := map[string]ctyjson.SimpleJSONValue{
			"auto_enable": {Value: cty.False},
			"onlyif":      {Value: cty.StringVal(isUp)},
		}
		maps.Copy(args, watcher.Args)
		watcher.Args = args
		all = append(all, watcher)
	}
	return all
}
