package settings

import (
	"errors"
	"slices"
	"strings"

	"trueup/states/internal/lines"
)

// place is what tells one setting of a file from another.
type place struct{ scope, key string }

// block is a stretch of a file under one heading. That is nil for the stretch that the file starts with.
type block struct {
	heading, first, last *statement
	// anchor is the last assignment after which a new one is certain to stand by itself, and in this block.
	anchor   *statement
	includes bool
	// end is where the next heading starts.
	end int
}

// draft is a flat file as it was parsed, and the changes to it so far.
type draft struct {
	dialect
	file      File
	text, eol string
	all       []statement
	byPlace   map[place][]statement
	suggested map[place]statement
	blocks    map[string][]*block
	reading   reading
	declared  map[place]target

	splices []splice
	// added has the lines for each section that is opened at the end of the file, and opened their order.
	added  map[string][]string
	opened []target
}

func (f File) newDraft(d dialect, text string) (*draft, error) {
	made := &draft{
		dialect: d, file: f, text: text, eol: lines.End(text), all: append([]statement{}, d.read(text)...),
		byPlace: map[place][]statement{}, suggested: map[place]statement{}, declared: map[place]target{},
		blocks: map[string][]*block{}, added: map[string][]string{},
	}
	if f.Format == "environment" { // its reader would take a CR for part of the value
		made.eol = "\n"
	}
	made.index()
	var err error
	made.reading, err = f.readAround(d, made.all)
	return made, err
}

func (d *draft) index() {
	current := &block{end: len(d.text)}
	d.blocks[d.foldSection("")] = []*block{current}
	for i := range d.all {
		st := &d.all[i]
		at := place{st.scope, st.key}
		switch st.role {
		case heading:
			current.end = st.start
			current = &block{heading: st, end: len(d.text)}
			d.blocks[st.scope] = append(d.blocks[st.scope], current)
		case suggestion:
			if _, isKnown := d.suggested[at]; !isKnown && !st.strong {
				d.suggested[at] = *st
			}
		case assignment:
			d.byPlace[at] = append(d.byPlace[at], *st)
			current.add(st, d.leaksSection)
		}
	}
}

func (b *block) add(st *statement, leaksSection bool) {
	if b.first == nil {
		b.first = st
	}
	b.last = st
	b.includes = b.includes || st.includes != nil
	mayHaveLeft := b.includes && leaksSection
	if !st.open && !mayHaveLeft && st.name != "" {
		b.anchor = st
	}
}

// own returns the lines that the file has for a setting.
func (d *draft) own(t target) []statement { return d.byPlace[place{t.scope, t.key}] }

func (d *draft) remove(all ...statement) error {
	for _, st := range all {
		if st.obstacle != "" {
			return errors.New(st.obstacle)
		}
		d.splices = append(d.splices, splice{from: st.start, to: st.end})
	}
	return nil
}

func (d *draft) setValue(st statement, value string) error {
	if st.obstacle != "" {
		return errors.New(st.obstacle)
	}
	spelt, err := d.spelling(value, st)
	change := splice{from: st.from, to: st.to, text: strings.ReplaceAll(spelt, "\n", d.eol)}
	switch {
	case spelt == noValue:
		change = splice{from: st.nameEnd, to: st.to}
	case st.value == noValue:
		change.text = d.usualSeparator() + change.text
	case st.spelt == "" && d.text[st.from-1] == '=' && d.text[st.nameEnd] == ' ':
		change.text = " " + change.text
	}
	if strings.HasPrefix(change.text, " "+d.eol) {
		change.text = change.text[1:]
	}
	d.splices = append(d.splices, change)
	return err
}

// usualSeparator returns the dialect's, or else that of the first assignment that has a value.
func (d *draft) usualSeparator() string {
	if d.separator != "" {
		return d.separator
	}
	for _, st := range d.all {
		if st.role != assignment || st.spelt == "" || st.name == "" {
			continue
		}
		switch between := d.text[st.nameEnd:st.from]; {
		case strings.Contains(between, ":"):
			return ": "
		case between == "=":
			return "="
		}
		return " = "
	}
	return "="
}

// spellLines returns a new line for each value.
func (d *draft) spellLines(indent string, t target, values []string) ([]string, error) {
	var all []string
	for _, value := range values {
		spelt, err := d.spelling(value, statement{name: t.name, key: t.key, indent: indent})
		separator := d.usualSeparator()
		switch {
		case err != nil:
			return nil, err
		case spelt == noValue:
			all = append(all, indent+t.name)
			continue
		case spelt == "" || spelt[0] == '\n':
			separator = strings.TrimRight(separator, " ")
		}
		all = append(all, strings.Split(indent+t.name+separator+spelt, "\n")...)
	}
	return all, nil
}

func (d *draft) insertAt(at int, indent string, t target, values ...string) error {
	all, err := d.spellLines(indent, t, values)
	d.insertLines(at, all...)
	return err
}

func (d *draft) insertLines(at int, all ...string) {
	for _, text := range all {
		d.splices = append(d.splices, splice{from: at, to: at, text: text + d.eol})
	}
}

// insert adds lines for a setting where a person would.
func (d *draft) insert(t target, values ...string) error {
	if len(values) == 0 {
		return nil
	}
	if own := d.own(t); own != nil && !own[len(own)-1].open {
		return d.insertAt(own[len(own)-1].end, own[0].indent, t, values...)
	}
	if hint, isSuggested := d.suggested[place{t.scope, t.key}]; isSuggested && d.usesSuggestions {
		return d.insertAt(hint.end, hint.indent, t, values...)
	}
	b := d.blockFor(t)
	switch {
	case b == nil:
		all, err := d.spellLines(d.sectionIndent(), t, values)
		d.appendInSection(t, all...)
		return err
	case b.heading == nil && (d.title == nil || d.firstWins):
		return d.insertAt(d.aboveComments(b.end), "", t, values...)
	case b.anchor != nil:
		return d.insertAt(b.anchor.end, b.anchor.indent, t, values...)
	}
	at := 0
	indent := ""
	if b.heading != nil {
		at = b.heading.end
		indent = d.sectionIndent()
	}
	if b.first != nil {
		indent = b.first.indent
	}
	return d.insertAt(at, indent, t, values...)
}

// blockFor returns the block that a new line belongs in, or nil if its section must be opened.
func (d *draft) blockFor(t target) *block {
	all := d.blocks[t.scope]
	if d.firstWins && all != nil {
		return all[0]
	}
	// Several headings may share a scope, as in php.ini.
	for _, b := range slices.Backward(all) {
		if b.heading != nil && strings.EqualFold(b.heading.section, t.section) {
			return b
		}
	}
	for _, b := range all {
		if b.heading != nil || b.first != nil || (t.section == "" && len(all) == 1) {
			return b
		}
	}
	if all != nil && len(d.blocks) > 1 && !d.leaksSection { // the end of the file is in another scope
		return all[0]
	}
	return nil
}

// sectionIndent returns how the file indents the lines under a heading.
func (d *draft) sectionIndent() string {
	for _, st := range d.all {
		if st.role == assignment && st.section != "" {
			return st.indent
		}
	}
	if d.firstWins {
		return "\t"
	}
	return ""
}

// aboveComments moves an offset up over the comments that introduce its line, and one blank line.
func (d *draft) aboveComments(at int) int {
	if at == len(d.text) {
		return at
	}
	return startOfComments(d.text, at)
}

func startOfComments(text string, at int) int {
	for start := at; start > 0; {
		above := strings.LastIndexByte(text[:start-1], '\n') + 1
		switch previous := strings.TrimSpace(text[above:start]); {
		case previous == "":
			return above
		case previous[0] != '#':
			return start
		}
		start = above
	}
	return at // they are the file's own introduction
}

// appendInSection adds lines at the end of the file, under a heading of their own if there are sections.
func (d *draft) appendInSection(t target, all ...string) {
	if d.added[t.scope] == nil {
		d.opened = append(d.opened, t)
	}
	d.added[t.scope] = append(d.added[t.scope], all...)
}

// render returns the text with all the changes.
func (d *draft) render() (string, error) {
	text := d.text
	all := slices.Clone(d.splices)
	addsAtEnd := slices.ContainsFunc(all, func(s splice) bool { return s.from == len(text) && strings.HasSuffix(s.text, "\n") })
	if text != "" && !strings.HasSuffix(text, "\n") && addsAtEnd {
		for i, s := range all {
			if s.to == len(d.text) && (s.text == "" || strings.HasSuffix(s.text, "\n")) {
				all[i].to += len(d.eol)
			}
			if s.from == len(d.text) && strings.HasSuffix(s.text, "\n") {
				all[i].from += len(d.eol)
			}
		}
		text += d.eol
	}
	text, err := spliced(text, all)
	for _, t := range d.opened {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += d.eol
		}
		if d.title != nil && t.section != "" {
			if text != "" && !strings.HasSuffix(text, d.eol+d.eol) {
				text += d.eol
			}
			text += d.title(t.section) + d.eol
		}
		text += strings.Join(d.added[t.scope], d.eol) + d.eol
	}
	return text, err
}
