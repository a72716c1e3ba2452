package states

import (
	"cmp"
	"maps"
	"slices"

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
	return &resource.Declaration{Type: "service", Label: s.unit(), Args: map[string]ctyjson.SimpleJSONValue{
		"reload":  {Value: cty.BoolVal(s.Reload)},
		"restart": {Value: cty.StringVal(cmp.Or(s.Restart, "manual"))},
	}}
}

// AfterUndo returns the resources that an undo runs once it has restored some paths, given what the
// run's record has of their watchers. They refresh what runs, and start and enable nothing.
func AfterUndo(restored []string, watchers []resource.Declaration) []resource.Declaration {
	var all []resource.Declaration
	if slices.ContainsFunc(restored, isUnitPath) {
		all = append(all, resource.Declaration{Type: "command", Label: "daemon-reload", Args: map[string]ctyjson.SimpleJSONValue{
			"run": {Value: cty.StringVal("! test -d /run/systemd/system || systemctl daemon-reload")},
		}})
	}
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
