package states

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
	"trueup/states/internal/traces"
)

// These work out the texts that a file may have once an edit is taken back.

// candidates returns the file without the part, the best way first.
func (u *unedit) candidates() ([]string, error) {
	text := u.now.text
	var err error
	switch {
	case u.IsCreated && u.isEmpty(text):
	case u.Kind == hostKey:
		text = u.rejoin(u.withoutHostKey(text))
	case u.Kind == hostAlias:
		text = u.dropAlias()
	case u.IsWithheld && (!listsAccess(u.path) || u.Kind == freeEdit):
		err = resource.StaysForGood("what it has found or replaced may be a secret, which pruning never brings back")
	case u.Kind == settingWord:
		text, err = u.dropWord()
	case u.isNested():
		text, err = u.putKeyBack()
	case u.IsHidden && !u.isIn(u.now):
		err = changedSince()
	case u.IsHidden:
		text = u.replaceLines(u.now, nil)
	default:
		return u.revertLines()
	}
	return []string{text}, err
}

func (u *unedit) rejoin(text string) string { return u.now.Join(traces.Split(text).Lines, u.Unended) }

// replaceLines puts other lines where the part's first is, and drops its others.
func (u *unedit) replaceLines(v *fileView, with []traces.Removal) string {
	var changes []traces.Change
	for _, span := range traces.Spans(u.linesIn(v)) {
		changes = append(changes, traces.Change{New: span})
	}
	trace := traces.Record(v.Text, v.Text, changes, nil)
	trace.Removed = with
	if slices.ContainsFunc(with, func(r traces.Removal) bool { return r.For > len(trace.Added) }) {
		trace = trace.Gathered()
	}
	return u.revert(v, trace, trace.Find(v.Text, nil))
}

func (u *unedit) revert(v *fileView, trace traces.Trace, starts []int) string {
	others := slices.DeleteFunc(slices.Clone(u.neighbours), func(other *heldPart) bool { return other.Kind == settingWord && slices.Equal(other.Key, u.Key) })
	return v.Join(u.withoutEmptySection(trace.Revert(v.Text, starts, tracesOf(others))), u.Unended)
}

// withoutEmptySection drops a heading that trueup has added, once there is nothing under it.
func (u *unedit) withoutEmptySection(all []string) []string {
	if u.Heading == 0 || !u.isSetting() {
		return all
	}
	layout := u.file().Layout(strings.Join(all, ""))
	_, own := layout.Section(u.Key)
	if own == nil {
		return all
	}
	at := own[len(own)-1]
	isBlank := func(line string) bool { return strings.TrimSpace(line) == "" }
	if next := slices.IndexFunc(all[at+1:], func(line string) bool { return !isBlank(line) }); next >= 0 && !slices.Contains(layout.Headings(), at+1+next) {
		return all
	}
	from := at
	if u.Heading > 1 && at > 0 && isBlank(all[at-1]) {
		from--
	}
	return slices.Delete(all, from, at+1)
}

func (u *unedit) revertLines() ([]string, error) {
	v, err := u.peel(u.now, u.heldPart)
	if err != nil {
		return nil, err
	}
	trace, starts := u.traceIn(v)
	if u.Host != "" && slices.Contains(starts, -1) {
		trace, starts = u.withoutPrunedAliases(v, trace)
	}
	added, removed := trace.Texts()
	isMissed := slices.Contains(starts, -1) && (!u.IsDivisible || trace.Covered(starts) == nil)
	bare := traces.Trace{Added: trace.Added}
	switch {
	case isMissed && listsAccess(u.path) && (u.Kind != freeEdit || removed == "") && u.withoutRules(v, added) != v.text:
		return []string{u.withoutRules(v, added)}, nil
	case isMissed && removed != "" && (u.textIn(v) == removed || (u.Kind == freeEdit && strings.Contains(v.text, removed))):
		return []string{u.now.text}, nil
	case isMissed && u.isIn(v):
		return nil, changedSince()
	case isMissed:
		return nil, resource.StaysForGood("it has been changed or removed since trueup wrote it")
	case listsAccess(u.path) && u.Kind != freeEdit:
		return []string{u.revert(v, bare, starts)}, u.checkUnshared(v, trace.Covered(starts))
	case added == removed && v == u.now && !slices.ContainsFunc(trace.Removed, func(r traces.Removal) bool { return r.For == 0 }):
		return []string{u.now.text}, nil
	case grantsAccess(u.path) && removed != "":
		return nil, resource.StaysForGood("it has replaced a key, a password or a rule, which pruning never brings back")
	}
	if err := u.checkUnshared(v, trace.Covered(starts)); err != nil {
		return nil, err
	}
	text := u.revert(v, trace, starts)
	if u.isSetting() && u.From == nil && len(u.linesIn(viewOf(text))) < strings.Count(removed, "\n") { // one has come to lie in another section
		text = u.revert(v, trace.Gathered(), starts)
	}
	if u.Kind == freeEdit || removed == "" || added == removed {
		return []string{text}, nil
	}
	return []string{text, u.revert(v, bare, starts)}, nil // another block may ban what it has replaced
}

// withoutRules drops the lines that say what some written ones do, however they are spaced. A rule that is
// missing from a block may be any of those between its markers, so they all go.
func (u *unedit) withoutRules(v *fileView, written string) string {
	own := map[string]bool{}
	for line := range strings.Lines(written) {
		own[ruleOf(line)] = true
	}
	delete(own, "")
	inside := u.linesIn(v)
	isBlock := u.Kind == resource.Block && inside != nil
	missing := maps.Clone(own)
	for _, i := range inside {
		delete(missing, ruleOf(v.Lines[i]))
	}
	takesAll := isBlock && !isKeysFile(u.path) && slices.ContainsFunc(slices.Collect(maps.Keys(missing)), func(rule string) bool { return rule[0] != '#' })
	var kept []string
	for i, line := range v.Lines {
		isInside := slices.Contains(inside, i)
		isOwn := own[ruleOf(line)] && (isInside || !isBlock)
		if !isOwn && (!takesAll || !isInside) {
			kept = append(kept, line)
		}
	}
	return v.Join(kept, u.Unended)
}

// sudoComment matches a comment after a rule. A number after the sign is an id.
var sudoComment = lazy.Regexp(`^(\s*[^#\s].*?)\s#(\D.*)?$`)

// ruleOf returns what counts of a line that lets somebody in: its key, or else all but its spaces and its comment.
func ruleOf(line string) string {
	return cmp.Or(blobOf(line), strings.Join(strings.Fields(sudoComment().ReplaceAllString(traces.Bare(line), "$1")), ""))
}

// peel takes back the later edits that have changed a part's lines further, if those are going too.
func (u *unedit) peel(v *fileView, p *heldPart) (*fileView, error) {
	for _, later := range u.neighbours {
		if later.Serial <= p.Serial || later.Kind == settingWord || !later.Trace.Builds(p.Trace) {
			continue
		}
		if _, starts := p.traceIn(v); !slices.Contains(starts, -1) {
			break
		}
		if !u.pruning.IsGoing(later.thing) {
			return nil, &resource.StaysError{Why: "the " + later.thing.String() + " has changed it further", Quietly: true}
		}
		var err error
		v, err = u.peel(v, later)
		if err != nil {
			return nil, err
		}
		if starts := later.Trace.Find(v.Text, nil); !slices.Contains(starts, -1) {
			v = viewOf(v.Join(later.Trace.Revert(v.Text, starts, nil), u.Unended))
		}
	}
	return v, nil
}

// checkUnshared keeps lines that other states, or a block with keep, hold under another name.
func (u *unedit) checkUnshared(v *fileView, own []int) error {
	for _, other := range u.neighbours {
		keeper := u.pruning.Keeper(other.thing)
		if keeper != "" && slices.ContainsFunc(other.linesIn(viewOf(v.text)), func(line int) bool { return slices.Contains(own, line) }) {
			return resource.StaysForGood("%s declares it too", keeper)
		}
	}
	return nil
}

func (u *unedit) dropAlias() string {
	if u.WasThere {
		return u.now.text
	}
	return u.withoutAlias(u.now.text)
}

// withoutPrunedAliases finds a host's lines again that have lost nothing but aliases.
func (u *unedit) withoutPrunedAliases(v *fileView, trace traces.Trace) (traces.Trace, []int) {
	isHost := func(name string) bool { return strings.EqualFold(name, u.Host) }
	var runs []traces.Run
	for _, run := range trace.Added {
		var text strings.Builder
		for written := range strings.Lines(string(run.Text)) {
			had := strings.Fields(written)
			at := slices.IndexFunc(v.Lines, func(line string) bool {
				has := strings.Fields(line)
				isNew := func(name string) bool { return !slices.Contains(had, name) }
				return slices.ContainsFunc(had, isHost) && slices.ContainsFunc(has, isHost) && !slices.ContainsFunc(has, isNew)
			})
			if at >= 0 {
				written = v.Lines[at]
			}
			text.WriteString(written)
		}
		run.Text = traces.Bytes(text.String())
		runs = append(runs, run)
	}
	trace.Added = runs
	return trace, trace.Find(v.Text, nil)
}

func (u *unedit) dropWord() (string, error) {
	if u.WasThere {
		return u.now.text, nil
	}
	left := slices.DeleteFunc(u.wordsIn(u.now), u.isOwnWord)
	isAsFound := slices.Equal(left, u.Others)
	if isAsFound && !u.isNested() {
		return u.replaceLines(u.now, u.Trace.Removed), nil
	}
	if isAsFound {
		if text, err := u.file().PutBack(u.now.text, u.Key, *u.Found); err == nil {
			return u.rejoin(text), nil
		}
	}
	result, err := u.file().Edit(u.now.text, []settings.Setting{{Key: u.Key, Words: &settings.Words{Remove: []string{u.Text}, Separator: u.Separator}}})
	if err != nil {
		return "", resource.StaysForGood("%v", err)
	}
	return result.Text, nil
}

func (u *unedit) putKeyBack() (string, error) {
	value := u.now.documentFor(u.editPart).Value(u.Key)
	switch {
	case value == u.Found.Value && u.Found.Depth == len(u.Key) && slices.Equal(u.Values, []string{value}):
		return u.now.text, nil
	case !u.IsHidden && !slices.Contains(u.Values, value) && value == u.Found.Value:
		return u.now.text, nil
	case !u.IsHidden && !slices.Contains(u.Values, value):
		return "", changedSince()
	}
	text, err := u.file().PutBack(u.now.text, u.Key, *u.Found)
	if err != nil {
		return "", resource.StaysForGood("%v", err)
	}
	plain := traces.Split(text)
	if starts := u.Trace.Find(plain, nil); !slices.Contains(starts, -1) {
		return u.now.Join(u.Trace.Revert(plain, starts, nil), u.Unended), nil
	}
	return u.rejoin(text), nil
}
