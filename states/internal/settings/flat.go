package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// editFlat edits a file of names and values, and then reads it as its program would, with the files
// around it. A line that loses to another in the same file, or in one that this includes, is moved.
func (f File) editFlat(d dialect, text string, all []Setting) (Result, error) {
	before, err := f.newDraft(d, text)
	if err != nil {
		return Result{}, err
	}
	targets, err := before.aimAll(all)
	if err != nil {
		return Result{}, err
	}
	for _, t := range targets {
		if err := before.change(t); err != nil {
			return Result{}, fmt.Errorf("%s: %w", t.Key, err)
		}
	}
	after, err := before.next(targets)
	if err != nil {
		return Result{}, err
	}
	for _, t := range targets {
		if winner, loses := after.beats(t); loses {
			if err := after.moveToWin(t, winner); err != nil {
				return Result{}, fmt.Errorf("%s: %w", t.Key, err)
			}
		}
	}
	after, err = after.next(targets)
	if err != nil {
		return Result{}, err
	}
	return Result{Text: after.text, Overrides: after.overrides(targets)}, nil
}

func (d *draft) aimAll(all []Setting) ([]target, error) {
	var targets []target
	for _, s := range all {
		t, err := d.aim(s, d.all, d.file.OwnQuotes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Key, err)
		}
		other, isTaken := d.declared[place{t.scope, t.key}]
		switch {
		case isTaken && other.removes() && t.removes():
			continue
		case isTaken:
			return nil, fmt.Errorf("%s and %s are the same setting to %s", other.Key, s.Key, d.reader)
		}
		d.declared[place{t.scope, t.key}] = t
		targets = append(targets, t)
	}
	targets = append(targets, d.synonymsOfRemoved(targets)...)
	for i, t := range targets {
		var err error
		targets[i], err = d.vet(d, t)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Key, err)
		}
	}
	return targets, nil
}

// synonymsOfRemoved returns a removal for each other name under which the file has a key that is to go.
func (d *draft) synonymsOfRemoved(targets []target) (more []target) {
	for _, t := range targets {
		if !t.removes() || !d.removesSynonyms {
			continue
		}
		for _, h := range d.reading.bySubject[d.subject(t.scope, t.key)] {
			if _, isDeclared := d.declared[place{t.scope, h.key}]; h.file == "" && !isDeclared {
				synonym := t
				synonym.key = h.key
				d.declared[place{t.scope, h.key}] = synonym
				more = append(more, synonym)
			}
		}
	}
	return more
}

func (d *draft) change(t target) error {
	own := d.own(t)
	switch {
	case t.Words != nil:
		return d.changeWords(t)
	case t.removes():
		d.removeSection(t)
		return d.remove(own...)
	case t.isList:
		return d.setList(t, own)
	case len(own) == 0:
		return d.insert(t, t.values...)
	}
	return d.setOne(t, own, t.values[0])
}

// setOne gives a value to those of a key's lines that count.
func (d *draft) setOne(t target, own []statement, value string) error {
	switch {
	case d.repeats(t.key):
		own = slices.DeleteFunc(slices.Clone(own), func(st statement) bool { return st.resets })
		if len(own) == 0 {
			return d.insert(t, value)
		}
		if len(own) > 1 && slices.ContainsFunc(own, func(st statement) bool { return !d.agrees(st, t, value) }) {
			return errors.New("it is given more than once, and the values add up; give a list of them all, or use words")
		}
	case !d.everyLine:
		own = inEffect(d.dialect, own, func(st statement) statement { return st })
	}
	for _, st := range own {
		if d.agrees(st, t, value) {
			continue
		}
		if err := d.setValue(st, value); err != nil {
			return err
		}
	}
	return nil
}

// setList gives a key a line for each value. Lines that are right already stay as they are.
func (d *draft) setList(t target, own []statement) error {
	values := t.values
	for len(values) > 0 && len(own) > 0 {
		staysAt := slices.IndexFunc(own, func(st statement) bool { return d.agrees(st, t, values[0]) })
		isNeededLater := slices.ContainsFunc(values[1:], func(value string) bool { return d.agrees(own[0], t, value) })
		var err error
		switch {
		case staysAt >= 0:
			err = d.remove(own[:staysAt]...)
			own = own[staysAt:]
		case isNeededLater:
			if err := d.insertAt(own[0].start, own[0].indent, t, values[0]); err != nil {
				return err
			}
			values = values[1:]
			continue
		default:
			err = d.setValue(own[0], values[0])
		}
		values = values[1:]
		if err == nil && len(own) == 1 {
			return d.insertAt(own[0].end, own[0].indent, t, values...)
		}
		if err != nil {
			return err
		}
		own = own[1:]
	}
	return errors.Join(d.remove(own...), d.insert(t, values...))
}

// removeSection removes the section that a lone name may stand for, up to its last assignment.
func (d *draft) removeSection(t target) {
	if t.section != "" {
		return
	}
	for _, b := range d.blocks[d.foldSection(t.name)] {
		if b.heading == nil || d.foldSection(t.name) == "" {
			continue
		}
		end := b.heading.end
		if b.last != nil {
			end = b.last.end
		}
		d.splices = append(d.splices, splice{from: b.heading.start, to: end})
	}
}

// moveToWin puts a setting's line where it beats the winner, if the file has such a place.
func (d *draft) moveToWin(t target, winner heard) error {
	own := d.own(t)
	if winner.via == nil || winner.strong || len(own) == 0 || d.repeats(t.key) || winner.adds {
		return nil
	}
	if d.firstWins && winner.via.scope != t.scope {
		return nil
	}
	moved := inEffect(d.dialect, own, func(st statement) statement { return st })[0]
	whole := strings.TrimRight(d.text[moved.start:moved.end], "\r\n")
	if d.firstWins {
		d.insertLines(d.aboveComments(winner.via.start), whole)
	} else {
		d.appendInSection(t, whole)
	}
	return d.remove(moved)
}

// next returns the draft of the edited text, once it has made sure that nothing else has changed.
func (d *draft) next(targets []target) (*draft, error) {
	text, err := d.render()
	if err != nil || text == d.text {
		return d, err
	}
	after, err := d.file.newDraft(d.dialect, text)
	if err != nil {
		return nil, err
	}
	after.declared = d.declared
	removedSections := map[string]bool{}
	for _, t := range targets {
		if t.removes() && t.section == "" {
			removedSections[d.foldSection(t.name)] = true
		}
	}
	others := func(of *draft) (all []string) {
		for _, st := range of.all {
			_, isDeclared := d.declared[place{st.scope, st.key}]
			if st.role == assignment && !isDeclared && !removedSections[st.scope] {
				all = append(all, st.scope, st.key, st.value)
			}
		}
		return all
	}
	if !slices.Equal(others(d), others(after)) {
		return nil, fmt.Errorf("the file is laid out so that this edit would change what %s reads for another key; use file_replace", d.reader)
	}
	return after, nil
}
