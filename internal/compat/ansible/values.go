package ansible

import (
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
)

// Values implements inventory.Foreign. The variables that tell Ansible or trueup what to do are no values.
func (f *fleet) Values(host string, groups []string, noSecrets bool) (values []inventory.ForeignValue, hasUnopened bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.newScope(host, groups, &evaluation{mayDecrypt: !noSecrets})
	if !noSecrets {
		f.checkDecrypted(host, groups)
	}
	for _, name := range s.names() {
		if strings.HasPrefix(name, "ansible_") || isOurs(name) {
			continue
		}
		n, l := s.find(name)
		entry, err := s.entry(name, n, l.isSecret)
		if err != nil {
			if s.hasUnopened { // it may need only what is encrypted
				continue
			}
			entry.Value = cty.NullVal(cty.DynamicPseudoType)
			entry.Fault = err.Error()
		}
		values = append(values, inventory.ForeignValue{Entry: entry, Level: l.level})
	}
	return values, s.hasUnopened
}

// entry works a variable out. Its error is a clause that gives away no secret.
func (s *scope) entry(name string, n *yaml11.Node, isSecret bool) (entry lang.Entry, err error) {
	entry = lang.Entry{Name: name, Range: rangeOf(n.Place), IsOptional: true}
	c := &converter{scope: s, isSecret: isSecret, secrets: lang.NewSecrets()}
	err = jinja.Try(func() { entry.Value, entry.AsTyped = c.convert(n, false) })
	if !c.losesSpelling {
		entry.AsTyped = cty.NilVal
	}
	switch {
	case err == nil:
		return entry, nil
	case strings.HasPrefix(err.Error(), "it is encrypted by"):
		return entry, err
	case s.sawSecret:
		return entry, errors.New("its Jinja cannot be rendered, for a reason that is hidden because it reads a secret")
	}
	return entry, errors.New("its Jinja cannot be rendered: " + err.Error())
}

// converter makes values of nodes. Only the parts that come from a secret are sensitive.
type converter struct {
	*scope
	isSecret bool
	secrets  *lang.Secrets
	// losesSpelling means that it has met a number or a bool such as 0644, 1.10 or yes.
	losesSpelling bool
}

// convert returns a node's value, and its lang.Entry.AsTyped.
func (c *converter) convert(n *yaml11.Node, isLiteral bool) (value, typed cty.Value) {
	isLiteral = isLiteral || n.Tag == unsafeTag
	switch n.Kind {
	case yaml11.List:
		values := make([]cty.Value, len(n.Items))
		texts := make([]cty.Value, len(n.Items))
		for i, item := range n.Items {
			values[i], texts[i] = c.convert(item, isLiteral)
		}
		return cty.TupleVal(values), cty.TupleVal(texts)
	case yaml11.Map:
		values := map[string]cty.Value{}
		texts := map[string]cty.Value{}
		for _, pair := range n.Pairs {
			values[pair.Key.Text], texts[pair.Key.Text] = c.convert(pair.Value, isLiteral)
		}
		return cty.ObjectVal(values), cty.ObjectVal(texts)
	}
	c.sawSecret = c.isSecret
	worked := c.value(n, isLiteral)
	value = fromJinja(worked, 0)
	typed = cty.NullVal(cty.DynamicPseudoType)
	if n.Kind == yaml11.Bool || n.Kind == yaml11.Int || n.Kind == yaml11.Float {
		typed = cty.StringVal(n.Text)
		c.losesSpelling = c.losesSpelling || n.Kind == yaml11.Float || n.Text != strings.ToLower(jinja.Repr(worked))
	}
	if c.sawSecret {
		value = c.secrets.MarkLeaves(value)
	}
	return value, typed
}

func fromJinja(v jinja.Value, depth int) cty.Value {
	switch v := jinja.Defined(v).(type) {
	case jinja.Str:
		return lang.ExactString(string(v))
	case jinja.Bool:
		return cty.BoolVal(bool(v))
	case *jinja.List:
		items := make([]cty.Value, len(v.Items))
		for i, item := range v.Items {
			items[i] = fromJinja(item, jinja.Deeper(depth))
		}
		return cty.TupleVal(items)
	case *jinja.Dict:
		if v.Missing != nil {
			jinja.Fail("of hostvars, only single variables can be read")
		}
		fields := map[string]cty.Value{}
		for key, item := range v.All() {
			fields[jinja.Text(key)] = fromJinja(item, jinja.Deeper(depth))
		}
		return cty.ObjectVal(fields)
	case jinja.Func:
		jinja.Fail("it gives a function")
	}
	if v == jinja.None {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	number, err := cty.ParseNumberVal(jinja.Text(v))
	if err != nil || number.AsBigFloat().IsInf() { // nothing that is not finite is a number here
		return cty.StringVal(jinja.Text(v))
	}
	return number
}
