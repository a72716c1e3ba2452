package ansible

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

func isTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#")
}

// value returns a node with its secrets decrypted and, unless isLiteral, its templates rendered. It fails as Jinja does.
func (s *scope) value(n *yaml11.Node, isLiteral bool) jinja.Value {
	isLiteral = isLiteral || n.Tag == unsafeTag
	switch {
	case n.Kind == yaml11.List:
		list := jinja.NewList()
		for _, item := range n.Items {
			list.Items = append(list.Items, s.value(item, isLiteral))
		}
		return list
	case n.Kind == yaml11.Map:
		d := &jinja.Dict{}
		for _, pair := range n.Pairs {
			d.Set(jinja.FromYAML(pair.Key, false), s.value(pair.Value, isLiteral))
		}
		return d
	case n.Tag == vaultTag:
		return jinja.Str(s.decrypt(n.Text))
	case n.Kind == yaml11.String && !isLiteral && isTemplate(n.Text):
		return s.render(n.Text)
	}
	return jinja.FromYAML(n, false)
}

func (s *scope) decrypt(sealed string) string {
	if !s.mayDecrypt {
		s.hasUnopened = true
		jinja.Fail("it is encrypted by ansible-vault")
	}
	text, err := s.vault.decrypt(sealed)
	if err != nil {
		jinja.Fail("it is encrypted by ansible-vault, and %v", err)
	}
	s.sawSecret = true
	return string(text)
}

// printTag matches a {{ }}, in whose strings Ansible takes a backslash for itself.
var printTag = lazy.Regexp(`(?s)\{\{.*?\}\}`)

// render returns the text of a template, or the value itself if all that it prints is one value.
func (s *scope) render(text string) jinja.Value {
	var printed []jinja.Value
	env := &jinja.Env{Globals: jinja.NewObject(s.lookup), Filters: filters(), Chainable: true, Spacing: jinja.Spacing{TrimBlocks: true}}
	env.Finalize = func(v jinja.Value) jinja.Value {
		printed = append(printed, v)
		if v == jinja.None {
			return jinja.Str("")
		}
		return v
	}
	text = printTag().ReplaceAllStringFunc(text, func(tag string) string { return strings.ReplaceAll(tag, `\`, `\\`) })
	out, err := env.Render("", text, nil)
	if err != nil {
		jinja.Fail("%s", err.Problem)
	}
	rendered := out.String()
	if strings.HasSuffix(text, "\n") { // which Jinja drops, and Render adds
		rendered = strings.TrimSuffix(rendered, "\n")
	}
	// Ansible gives the result at least as many newlines at its end as the template has.
	padded := rendered + strings.Repeat("\n", max(finalNewlines(text)-finalNewlines(rendered), 0))
	if len(printed) == 0 && rendered == "" {
		return jinja.None
	}
	if len(printed) != 1 {
		return jinja.Str(padded)
	}
	only := printed[0]
	_, isUndefined := only.(jinja.Undefined)
	if _, isText := only.(jinja.Str); !isText && !isUndefined && (rendered == jinja.Text(only) || (only == jinja.None && rendered == "")) {
		return only
	}
	return jinja.Str(padded)
}

func finalNewlines(text string) int { return len(text) - len(strings.TrimRight(text, "\n")) }

// filters are those of Ansible's own that inventories commonly use.
func filters() map[string]jinja.Func {
	return map[string]jinja.Func{
		"bool": func(a jinja.Args) jinja.Value {
			return jinja.Bool(slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(jinja.Text(a.List[0]))))
		},
		"mandatory": func(a jinja.Args) jinja.Value { return jinja.Defined(a.List[0]) },
		"ternary": func(a jinja.Args) jinja.Value {
			if ifNone := a.Get(3, "none_val", jinja.None); a.List[0] == jinja.None && ifNone != jinja.None {
				return ifNone
			}
			if jinja.Truth(a.List[0]) {
				return a.Need(1, "true_val")
			}
			return a.Need(2, "false_val")
		},
	}
}
