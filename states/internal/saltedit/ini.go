package saltedit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// INI is the ini states. A Setting without a key is its section.
type INI struct {
	Set       []Setting `arg:"set"`
	Remove    []Setting `arg:"remove"`
	Separator string    `arg:"separator"`
	Strict    bool      `arg:"strict"`
}

// iniFile is a file as Salt reads it, except that nothing is lost of repeated keys and sections, or of indented keys.
type iniFile struct {
	// sections starts with the one that has no name.
	sections  []*section
	separator string
	option    *regexp.Regexp
	isChanged bool
}

type section struct {
	name  string
	items []item
}

// item is an option, or without a key any other line.
type item struct{ indent, key, value string }

// Rewrite returns the edited text. If it changes anything, it lays the whole file out anew.
func (e *INI) Rewrite(text string) (string, error) {
	f := readINI(text, cmp.Or(e.Separator, "="))
	if e.Strict {
		f.keepOnly(e.Set)
	}
	for _, s := range e.Set {
		f.set(s)
	}
	for _, s := range e.Remove {
		f.remove(s)
	}
	if !f.isChanged {
		return text, nil
	}
	return f.String(), nil
}

var sectionHeader = lazy.Regexp(`(?m)^\s*\[(.+?)\]\s*$`)

func readINI(text, separator string) *iniFile {
	f := &iniFile{separator: separator, option: regexp.MustCompile(`^(\s*)(.+?)\s*` + regexp.QuoteMeta(separator) + `\s*(.*)`)}
	text = strings.Join(bareLines(text), "\n")
	name := ""
	done := 0
	for _, at := range sectionHeader().FindAllStringSubmatchIndex(text, -1) {
		f.readSection(name, text[done:at[0]])
		name = text[at[2]:at[3]]
		done = at[1]
	}
	f.readSection(name, text[done:])
	return f
}

func (f *iniFile) readSection(name, text string) {
	s := &section{name: name}
	f.sections = append(f.sections, s)
	width := func(line string) int {
		return len(strings.ReplaceAll(strings.TrimSuffix(line, strings.TrimLeft(line, " \t")), "\t", "    "))
	}
	indent := 0
	for _, line := range bareLines(strings.Trim(text, "\n")) {
		switch found := f.option.FindStringSubmatch(line); {
		case isComment(line):
			s.items = append(s.items, item{value: line})
		case width(line) > indent && s.items != nil:
			s.items[len(s.items)-1].value += "\n" + line
		case found != nil:
			indent = width(line)
			f.add(s, item{indent: found[1], key: found[2], value: found[3]})
		default:
			s.items = append(s.items, item{value: line})
		}
	}
}

func isComment(line string) bool { return strings.IndexAny(strings.TrimSpace(line), "#;") == 0 }

// add puts a section's first option of some key in the place of a comment that has that key, or else at the end.
func (f *iniFile) add(s *section, added item) {
	at := slices.IndexFunc(s.items, func(i item) bool {
		if i.key != "" || !strings.HasPrefix(i.value, "#") || !strings.Contains(i.value, added.key) || strings.Contains(i.value, "\n") {
			return false
		}
		found := f.option.FindStringSubmatch(strings.TrimLeft(i.value, "#"))
		return found != nil && found[2] == added.key
	})
	if at >= 0 && !slices.ContainsFunc(s.items, func(i item) bool { return i.key == added.key }) {
		s.items[at] = added
	} else {
		s.items = append(s.items, added)
	}
}

func (f *iniFile) named(name string) []*section {
	return slices.DeleteFunc(slices.Clone(f.sections), func(s *section) bool { return s.name != name })
}

func (f *iniFile) set(wanted Setting) {
	if len(f.named(wanted.Section)) == 0 {
		f.sections = append(f.sections, &section{name: wanted.Section})
		f.isChanged = true
	}
	if wanted.Key == "" {
		return
	}
	sections := f.named(wanted.Section)
	var first, last *item
	for _, s := range sections {
		for i := range s.items {
			if s.items[i].key == wanted.Key {
				last = &s.items[i]
				first = cmp.Or(first, last)
			}
		}
	}
	added := item{key: wanted.Key, value: wanted.Value}
	switch {
	case last == nil:
		for _, i := range sections[0].items { // with less, it would turn the options below it into its value
			if i.key != "" {
				added.indent = i.indent
			}
		}
		f.add(sections[0], added)
	case last.value == wanted.Value:
		return
	default:
		first.value = wanted.Value
		isFirst := true
		f.drop(sections, func(key string) bool {
			isRepeated := key == wanted.Key && !isFirst
			isFirst = isFirst && key != wanted.Key
			return isRepeated
		})
	}
	f.isChanged = true
}

// drop removes the options for whose keys a function is true. It asks once for each, in order.
func (f *iniFile) drop(sections []*section, drops func(key string) bool) {
	for _, s := range sections {
		var kept []item
		for _, i := range s.items {
			if i.key != "" && drops(i.key) {
				f.isChanged = true
			} else {
				kept = append(kept, i)
			}
		}
		s.items = kept
	}
}

// keepOnly removes the other options from the top of the file, and from the sections that the settings name.
func (f *iniFile) keepOnly(settings []Setting) {
	keys := map[string][]string{"": nil}
	for _, s := range settings {
		keys[s.Section] = append(keys[s.Section], s.Key)
	}
	for name, kept := range keys {
		f.drop(f.named(name), func(key string) bool { return !slices.Contains(kept, key) })
	}
}

func (f *iniFile) remove(unwanted Setting) {
	sections := f.named(unwanted.Section)
	switch {
	case unwanted.Key != "":
		f.drop(sections, func(key string) bool { return key == unwanted.Key })
	case unwanted.Section != "" && len(sections) > 0:
		f.sections = slices.DeleteFunc(f.sections, func(s *section) bool { return s.name == unwanted.Section })
		f.isChanged = true
	}
}

func (f *iniFile) String() string {
	between := " " + f.separator + " "
	if f.separator == " " {
		between = " "
	}
	var out strings.Builder
	for _, s := range f.sections {
		if s.name != "" {
			out.WriteString("\n[" + s.name + "]\n")
		}
		for _, i := range s.items {
			if i.key != "" {
				out.WriteString(i.indent + i.key + between)
			}
			out.WriteString(i.value + "\n")
		}
	}
	return strings.TrimLeft(out.String(), "\n")
}
