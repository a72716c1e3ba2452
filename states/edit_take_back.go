package states

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
	"trueup/states/internal/traces"
)

var _ resource.Reclaimer = (*fileLine)(nil)

// Exists counts a part as gone once it has an heir, or if it has never changed anything.
func (*fileLine) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	p, errDecode := decodePart(held)
	info, errStat := h.Stat(held.Thing.Path)
	if err := cmp.Or(errDecode, errStat); err != nil || info.Kind != host.File {
		return false, err
	}
	text, err := readText(h, held.Thing.Path)
	if err != nil {
		return false, err
	}
	isIn := host.Shared(h, "the file that was looked into last", func() *lastView { return &lastView{} }).has(p.editPart, text)
	if held.Was == nil {
		return isIn, nil
	}
	if (p.IsCreated && p.isEmpty(text)) || (!isIn && !p.isReadable(text)) {
		return true, nil
	}
	if p.Kind == freeEdit && p.Trace.Added == nil && p.Trace.Removed == nil {
		return p.Attrs != nil || p.IsHidden, nil
	}
	for _, other := range neighboursOf(h, held) {
		if slices.Contains(other.From, p.Serial) && other.isIn(viewOf(text)) {
			return false, nil
		}
		isIn = isIn || (other.Serial > p.Serial && other.Trace.Builds(p.Trace))
	}
	return isIn || (held.IsOrphan && p.mayBeAltered(held.Thing.Path, text)), nil
}

// mayBeAltered reports whether lines that are not found may be there in another form. A key is a thing of its own, and is found in any.
func (p *heldPart) mayBeAltered(path, text string) bool {
	added, removed := p.Trace.Texts()
	isKnownByText := p.Kind == exactLines || p.Kind == matchedLine || p.Kind == resource.Block
	isBack := removed != "" && removed != added && strings.Contains(text, removed)
	isMore := func(line string) bool { return blobOf(line) == "" }
	return isKnownByText && !isBack && !p.isEmpty(text) && (p.IsHidden || added != "") && (!isKeysFile(path) || slices.ContainsFunc(lines.Split(added).Lines, isMore))
}

// TakeBack takes back a part of a file, whichever type has held it.
func (*fileLine) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	p, errDecode := decodePart(held)
	info, errStat := h.Stat(held.Thing.Path)
	text, errRead := readText(h, held.Thing.Path)
	if err := cmp.Or(errDecode, errStat, errRead); err != nil {
		return nil, err
	}
	if held.Was == nil {
		return nil, resource.StaysForGood("it is not known how it was before")
	}
	if !p.isReadable(text) {
		return nil, resource.Stays("its file is not valid %s", strings.ToUpper(p.Format))
	}
	u := unedit{heldPart: &p, path: held.Thing.Path, info: info, now: viewOf(text), pruning: pruning}
	u.neighbours = slices.DeleteFunc(withoutForebears(neighboursOf(h, held), p.From), func(other *heldPart) bool { return pruning.IsGone(other.thing) })
	texts, err := u.candidates()
	if err != nil {
		return nil, err
	}
	objector := ""
	for _, next := range u.outcomes(texts) {
		if next.text == text && next.attrs == (host.Attrs{}) && !next.isGone {
			return nil, whyNothing(objector)
		}
		if err := cmp.Or(u.checkValid(next.text), checkKeysUnshared(pruning, u.path, text, next.text)); err != nil {
			return nil, err
		}
		against := pruning.Objector(ctx, u.path, next.planned())
		if against == "" {
			return u.plan(h, next)
		}
		objector = cmp.Or(objector, against)
	}
	return nil, whyNothing(objector)
}

// unedit is the work of taking one part back.
type unedit struct {
	*heldPart
	path       string
	info       host.Info
	now        *fileView
	neighbours []*heldPart
	pruning    resource.Pruning
}

func whyNothing(objector string) error {
	if objector == "" {
		return nil
	}
	return &resource.StaysError{Why: objector + " needs it", Quietly: true}
}

func changedSince() error { return resource.StaysForGood("it has changed since trueup wrote it") }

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

// isReadable is false for a nested file that does not parse, so that nothing can be told of its keys.
func (p editPart) isReadable(text string) bool {
	if !p.isNested() {
		return true
	}
	_, err := p.file().Decode(text)
	return err == nil
}

// isEmpty reports whether a file says nothing.
func (p editPart) isEmpty(text string) bool {
	text = strings.Join(strings.Fields(text), "")
	return text == "" || (p.isNested() && text == "{}")
}

// unedited is a file as a part's going would leave it.
type unedited struct {
	text   string
	attrs  host.Attrs
	isGone bool
}

func (n unedited) planned() host.Planned {
	if n.isGone {
		return host.Planned{Kind: host.Absent}
	}
	return host.Planned{Kind: host.File, Content: host.Bytes([]byte(n.text)), Attrs: n.attrs}
}

// outcomes lists the ways to leave the file, the best first.
func (u *unedit) outcomes(texts []string) (all []unedited) {
	for _, text := range texts {
		if u.IsCreated && u.isEmpty(text) {
			all = append(all, unedited{text: text, isGone: true})
		}
		if found := u.attrsAsFound(text); found != (host.Attrs{}) {
			all = append(all, unedited{text: text, attrs: found})
		}
		all = append(all, unedited{text: text})
	}
	return all
}

// checkValid refuses a text that its program would no longer read as it is meant.
func (u *unedit) checkValid(text string) error {
	file := settings.File{Path: u.Path, Format: cmp.Or(u.Format, settings.FormatOf(u.Path, ""))}
	if file.IsNested() {
		_, errBefore := file.Decode(u.now.text)
		if _, err := file.Decode(text); err != nil && errBefore == nil {
			return resource.Stays("the file would not be valid %s without it", strings.ToUpper(file.Format))
		}
	}
	if file.Format == "sshd" && !u.isSetting() {
		kept := lines.Split(text).Lines
		before := lines.Split(u.now.text).Lines
		count := func(all []string) int {
			return len(slices.DeleteFunc(slices.Clone(all), func(line string) bool { return !settings.IsMatchLine(line) }))
		}
		written, _ := u.Trace.Texts()
		own := lines.Split(written + u.textIn(u.now)).Lines
		if count(kept) < count(before) && settings.CheckMatchRemoval(before, among(own...)) != nil {
			return resource.Stays("the lines under its Match would then count for other connections")
		}
	}
	return nil
}

func (u *unedit) plan(h *host.Reader, next unedited) (changes []resource.Change, err error) {
	if next.isGone {
		changes, err = one(entry{path: u.path, label: u.path}.removal(h, u.info))
	} else {
		changes, err = u.edit(next).plan(h)
	}
	if err != nil || changes == nil {
		return nil, err
	}
	if changes[0].Files[0].AttrsOnly {
		changes[0].Summary += " on " + u.path
	}
	if _, _, isUnit := systemd.UnitOf(u.Path); isUnit && changes[0].Apply != nil {
		changes[0].Apply = thenReload(u.Path, changes[0].Apply)
	}
	return changes, nil
}

func (u *unedit) edit(next unedited) edit {
	what := u.thing.String()
	if u.Kind == hostKey {
		what = "a key of " + u.Host + " in " + u.path
	} else if u.Kind == freeEdit && u.Host != "" {
		what = "the host " + u.Host + " in " + u.path
	}
	e := edit{path: u.path, summary: "take back " + what, mode: (*resource.Mode)(next.attrs.Mode), owner: attrsByID(next.attrs), rewrite: func(text string) (string, error) {
		if text != u.now.text {
			return "", host.ErrStale
		}
		return next.text, nil
	}}
	if u.Script != "" || u.Argv != nil {
		validate := validateWith(&resource.Program{Script: u.Script, Argv: u.Argv}, u.IsHidden)
		e.check = func(ctx context.Context, h *host.Reader, staged string) error {
			// One that refuses the file as it is, or has gone with its module, cannot judge.
			if err := validate(ctx, h, staged); err != nil && validate(ctx, h, u.path) == nil {
				return err
			}
			return nil
		}
	}
	if !u.isSetting() && settings.FormatOf(u.Path, "") == "sshd" {
		return e.judgedBy(sshdLines)
	}
	return e.judgedBy(u.Format)
}
