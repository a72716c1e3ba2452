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
		script := check.String()
		if check.Dir != "" { // the states may be gone by then, and most commands do not need them
			script = "cd " + host.ShellQuote(check.Dir) + " 2> /dev/null\n" + script
		}
		args["validate"] = ctyjson.SimpleJSONValue{Value: cty.StringVal(script)}
	}
	return &resource.Declaration{Type: "service", Label: s.unit(), Args: args}
}

// AfterUndo returns the resources that an undo runs once it has restored some paths, given what the
// run's record has of their watchers. They refresh what runs, and start and enable nothing.
func AfterUndo(watchers []resource.Declaration) []resource.Declaration {
	var all []resource.Declaration
	for _, watcher := range watchers {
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
