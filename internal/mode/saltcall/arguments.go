package saltcall

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt"
	"trueup/internal/compat/salt/render"
)

// Names splits lists that have commas.
func Names(lists ...string) (names []string) {
	for _, list := range lists {
		names = append(names, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
	}
	return names
}

// arguments reads each word as YAML, as far as it is that.
func arguments(words []string) jinja.Args {
	args := jinja.Args{Named: &jinja.Dict{}}
	for _, word := range words {
		name := ""
		if match := regexp.MustCompile(`(?s)^(\w+)=([^=].*)?$`).FindStringSubmatch(word); match != nil {
			name = match[1]
			word = match[2]
		}
		var value jinja.Value = jinja.Str(word)
		if regexp.MustCompile(`^([\[{]|(?i:true|false|\d+)$)`).MatchString(word) {
			_ = jinja.Try(func() { value = render.Load(word) }) // then it is text
		}
		if name == "" {
			args.List = append(args.List, value)
		} else {
			args.Named.Put(name, value)
		}
	}
	return args
}

// takeOptions reads the arguments of the functions of state.
func (c *Call) takeOptions(args jinja.Args) error {
	switch c.Function {
	case "state.single":
		return c.takeSingle(args)
	case "state.sls_id":
		id := args.Get(0, "id_", nil)
		if id == nil || args.Get(1, "mods", nil) == nil {
			return errors.New("state.sls_id needs an id and the name of an SLS")
		}
		c.Tree.OnlyID = jinja.Text(id)
		args.List = args.List[min(1, len(args.List)):]
		args.Named.Delete(jinja.Str("id_"))
	}
	if len(args.List) > 1 || (len(args.List) == 1 && strings.HasSuffix(c.Function, "highstate")) {
		return fmt.Errorf("%s has too many arguments; name SLS files with commas between them, and only for state.apply, state.sls or state.show_sls", c.Function)
	}
	list := func(v jinja.Value) []string {
		if _, isList := v.(*jinja.List); isList {
			return jinja.Texts(v)
		}
		return Names(jinja.Text(v))
	}
	c.Tree.SLS = list(args.Get(0, "mods", jinja.Str("")))
	if named := args.Get(0, "mods", jinja.None); named != jinja.None && len(c.Tree.SLS) == 0 {
		return fmt.Errorf("the name of the SLS for %s is empty; leave it out to mean the top file's", c.Function)
	}
	for key, value := range args.Named.All() {
		var err error
		switch name := jinja.Text(key); name {
		case "mods", "saltenv", "pillarenv", "queue", "concurrent": // a run always waits for another
		case "test":
			c.test, err = strictBool(name, value)
		case "failhard":
			c.Tree.Failhard, err = strictBool(name, value)
		case "exclude":
			c.Tree.Exclude = list(value)
		case "pillar":
			if _, ok := value.(*jinja.Dict); !ok {
				return fmt.Errorf(`%s must be a mapping, as in pillar='{"port": 80}'`, name)
			}
			c.Tree.Pillar = render.Dump(value, true, false)
		default:
			return fmt.Errorf("%s takes no %s; there are test, pillar, exclude, failhard, saltenv and pillarenv", c.Function, name)
		}
		if err != nil {
			return err
		}
	}
	if c.Tree.SLS == nil && strings.HasSuffix(c.Function, "sls") {
		return fmt.Errorf("%s needs the name of an SLS", c.Function)
	}
	return nil
}

// takeSingle reads the arguments of state.single. All but its options are the state's.
func (c *Call) takeSingle(args jinja.Args) (err error) {
	function := args.Get(0, "fun", nil)
	name := args.Get(1, "name", nil)
	if function == nil || name == nil || len(args.List) > 2 {
		return errors.New("state.single takes a function, a name and NAME=VALUE arguments, as in state.single pkg.installed vim")
	}
	own := (&jinja.Dict{}).Put("name", name)
	for key, value := range args.Named.All() {
		switch option := jinja.Text(key); option {
		case "fun", "name", "queue", "concurrent":
		case "test":
			c.test, err = strictBool(option, value)
		case "pillar":
			c.Tree.Pillar = render.Dump(value, true, false)
		default:
			own.Set(key, value)
		}
	}
	c.Tree.States = salt.Single(jinja.Text(function), own)
	return err
}

// strictBool refuses what is not plainly true or false, so that a typo cannot turn a trial into a change.
func strictBool(name string, value jinja.Value) (bool, error) {
	switch strings.ToLower(jinja.Text(value)) {
	case "true", "1", "yes":
		return true, nil
	case "false", "0", "no":
		return false, nil
	}
	return false, fmt.Errorf("%s must be True or False", name)
}
