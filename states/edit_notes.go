package states

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
	"trueup/states/internal/traces"
)

// editRecord is what is kept of how a part of a file was found. It is a stored format, as the Was of that.
type editRecord struct {
	// Serial counts the parts of a file. From has those of the earlier ones that this is the heir of: the same
	// lines under another name.
	Serial int   `json:"serial"`
	From   []int `json:"from,omitempty"`
	fileAsFound

	Trace traces.Trace `json:"trace,omitzero"`
	// Earlier is the trace before the last change, which may have failed or been undone.
	Earlier *traces.Trace `json:"earlier,omitempty"`
	// Section is that of a setting. Heading is the number of lines that have opened it, if trueup has done that.
	Section string `json:"section,omitempty"`
	Heading int    `json:"heading,omitempty"`

	// Found is for a key of a nested file, and Values are the last two that it has been given.
	Found  *settings.Found `json:"found,omitempty"`
	Values []string        `json:"values,omitempty"`
	// Others are the words that a key has without trueup's. WasThere is for a word or an alias.
	Others   []string `json:"others,omitempty"`
	WasThere bool     `json:"was_there,omitempty"`

	// IsHidden means that what it has written is not kept, and IsWithheld that neither is what it has replaced.
	IsHidden   bool `json:"hidden,omitempty"`
	IsWithheld bool `json:"withheld,omitempty"`
	// Sealed is what a sealed image keeps instead, if this has text from a file that not everyone may read.
	Sealed *editRecord `json:"sealed,omitempty"`
}

// fileAsFound is handed from each part of a file to the next, since any of them may be the last to go.
type fileAsFound struct {
	IsCreated bool          `json:"created,omitempty"`
	Unended   *traces.Print `json:"unended,omitempty"`
	// IsPrivate means that not everyone could read it.
	IsPrivate bool `json:"private,omitempty"`
	// Attrs is set if an edit has changed its owner or mode.
	Attrs *changedAttrs `json:"attrs,omitempty"`
}

// heldPart is a part as the record has it.
type heldPart struct {
	editPart
	editRecord
	thing resource.Thing
}

func decodePart(held resource.Held) (p heldPart, err error) {
	p.thing = held.Thing
	p.editPart, err = resource.Decoded[editPart](held.Terms)
	if err == nil {
		p.editRecord, err = resource.Decoded[editRecord](held.Was)
	}
	return p, err
}

// neighboursOf returns the file's other parts, which must only be read.
func neighboursOf(h *host.Reader, held resource.Held) (all []*heldPart) {
	type decoded struct {
		heldPart
		terms json.RawMessage
	}
	// The record replaces what it has of a part, so the address of that tells whether it is the same.
	type decodedParts struct {
		sync.Mutex
		byWas map[*byte]*decoded
	}
	cache := host.Shared(h, "decoded parts of files", func() *decodedParts { return &decodedParts{byWas: map[*byte]*decoded{}} })
	neighbours := held.Neighbours()
	all = make([]*heldPart, 0, len(neighbours))
	cache.Lock()
	defer cache.Unlock()
	for _, other := range neighbours {
		if len(other.Was) == 0 || !isEditKind(other.Thing.Kind) {
			continue
		}
		known := cache.byWas[&other.Was[0]]
		if known == nil || known.thing.Name != other.Thing.Name || string(known.terms) != string(other.Terms) {
			p, _ := decodePart(other) // a damaged one has no trace, and its own turn reports it
			known = &decoded{heldPart: p, terms: other.Terms}
			cache.byWas[&other.Was[0]] = known
		}
		all = append(all, &known.heldPart)
	}
	slices.SortFunc(all, func(a, b *heldPart) int { return b.Serial - a.Serial })
	return all
}

// withoutForebears drops the parts that have an heir.
func withoutForebears(all []*heldPart, from []int) []*heldPart {
	for _, p := range all {
		if p.From != nil {
			from = append(slices.Clip(from), p.From...)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(p *heldPart) bool { return slices.Contains(from, p.Serial) })
}

func tracesOf(all []*heldPart) (found []traces.Trace) {
	for _, p := range all {
		found = append(found, p.Trace)
	}
	return found
}

// editNotes notes how the parts of one block are found.
type editNotes struct {
	by    resource.Resource
	path  string
	mode  *resource.Mode
	owner ownership
	parts []editPart

	// now is the coming change, and first the one that the history proves. Each is worked out once for all parts.
	now, first *fileRevision
}

// fileRevision is a file before and after a block's change.
type fileRevision struct {
	before, after *fileView
	info          host.Info
}

func (n *editNotes) revisionBy(h *host.Reader, changes []resource.Change) (*fileRevision, error) {
	info, err := h.Stat(n.path)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		for _, file := range change.Files {
			if file.Path == n.path && file.New != nil {
				before, errBefore := file.Old.ReadAll()
				after, errAfter := file.New.ReadAll()
				return &fileRevision{before: viewOf(string(before)), after: viewOf(string(after)), info: info}, cmp.Or(errBefore, errAfter)
			}
		}
	}
	text, err := readText(h, n.path)
	view := viewOf(text)
	return &fileRevision{before: view, after: view, info: info}, err
}

// firstRevision returns what the block does to the file as it was before trueup, or nil if that is not known.
func (n *editNotes) firstRevision(ctx context.Context, h *host.Reader, sight resource.Sight) *fileRevision {
	original, isProven := sight.Original(n.path)
	if n.first != nil || !isProven {
		return n.first
	}
	planned := host.Planned{Kind: host.File, Content: original}
	if original == nil {
		planned.Kind = host.Absent
	}
	then := h.Supposing(n.path, planned)
	defer then.Close()
	changes, err := n.by.Plan(ctx, then)
	if first, errRead := n.revisionBy(then, changes); err == nil && errRead == nil {
		n.first = first
	}
	return n.first
}

func (n *editNotes) noter(p editPart) func(context.Context, *host.Reader, resource.Sight) (json.RawMessage, error) {
	return func(ctx context.Context, h *host.Reader, sight resource.Sight) (_ json.RawMessage, err error) {
		if n.now == nil {
			n.now, err = n.revisionBy(h, sight.Changes)
			if err != nil {
				return nil, err
			}
		}
		r, errDecode := resource.Decoded[editRecord](sight.Was)
		held := heldPart{editPart: p, editRecord: r}
		isUnproven := sight.Provenance == resource.Unproven
		needsNoOriginal := p.IsTrueups || p.Kind == hostKey || listsAccess(n.path) || (p.Kind == freeEdit && n.path == sysctlConf)
		switch {
		case errDecode != nil || (sight.Was == nil && !sight.IsNew):
			return sight.Was, nil //nolint:nilerr // the original is lost, which must not keep the edit from being made
		case sight.Was != nil:
			n.follow(&held, n.now, func() []*heldPart { return neighboursOf(h, sight.Held) })
		case isUnproven && n.firstRevision(ctx, h, sight) != nil && (p.Kind != freeEdit || n.first.before.text != n.now.before.text):
			n.begin(&held, n.first, nil)
			held.Serial = nextSerial(neighboursOf(h, sight.Held))
		case !isUnproven || needsNoOriginal || (p.Kind == freeEdit && n.now.before != n.now.after):
			n.begin(&held, n.now, neighboursOf(h, sight.Held))
		default:
			return nil, nil
		}
		if err := n.noteAttrs(ctx, h, &held, sight); err != nil {
			return nil, err
		}
		held.IsPrivate = held.IsPrivate || (n.now.info.Exists() && !isPublic(h, n.path, n.now.info))
		held.hideSecrets(sight.IsSecret)
		held.seal()
		return resource.Encode(held.editRecord), nil
	}
}

func nextSerial(neighbours []*heldPart) int {
	if len(neighbours) == 0 {
		return 1
	}
	return neighbours[0].Serial + 1
}

// begin makes the record of a part at its first sight.
func (n *editNotes) begin(p *heldPart, rev *fileRevision, neighbours []*heldPart) {
	p.Serial = nextSerial(neighbours)
	p.fileAsFound = fileAsFound{IsCreated: !rev.info.Exists(), Unended: rev.before.Unended()}
	for _, other := range neighbours {
		p.IsCreated = p.IsCreated || other.IsCreated
		p.Unended = cmp.Or(other.Unended, p.Unended)
		p.IsPrivate = p.IsPrivate || other.IsPrivate
		p.Attrs = cmp.Or(p.Attrs, other.Attrs)
	}
	neighbours = withoutForebears(neighbours, nil)
	switch {
	case p.Kind == hostKey:
	case p.Kind == hostAlias:
		p.WasThere = p.isIn(rev.before)
	case p.Kind == freeEdit:
		p.Trace = traces.Record(rev.before.Text, rev.after.Text, traces.Diff(rev.before.Text, rev.after.Text), tracesOf(neighbours))
	case p.isNested():
		p.beginNested(rev, neighbours)
	default:
		n.beginLines(p, rev, neighbours)
	}
	if p.Kind == settingWord {
		n.beginWord(p, rev, neighbours)
	}
}

func (n *editNotes) changesOf(p editPart, rev *fileRevision) []traces.Change {
	return traces.Pair(traces.Spans(p.linesIn(rev.before)), traces.Spans(p.linesIn(rev.after)), rev.before.rank(n.parts), rev.after.rank(n.parts))
}

func (n *editNotes) beginLines(p *heldPart, rev *fileRevision, neighbours []*heldPart) {
	before := rev.before.Text
	after := rev.after.Text
	changes := n.changesOf(p.editPart, rev)
	found := p.linesIn(rev.before)
	var inherited []traces.Removal
	for _, other := range neighbours {
		if found == nil || p.Kind == settingWord || other.Trace.Added == nil {
			continue
		}
		starts := other.Trace.Find(before, nil)
		theirs := other.Trace.Covered(starts)
		if slices.Contains(starts, -1) || slices.ContainsFunc(theirs, func(line int) bool { return !slices.Contains(found, line) }) {
			continue
		}
		found = slices.DeleteFunc(found, func(line int) bool { return slices.Contains(theirs, line) })
		inherited = append(inherited, other.Trace.Follow(before, after, changes).Removed...)
		p.From = slices.Concat(p.From, other.From, []int{other.Serial})
		p.Section = other.Section
		p.Heading = other.Heading
	}
	if p.From != nil || p.IsTrueups {
		for i := range changes {
			changes[i].Old = traces.Span{}
		}
	}
	if p.From != nil {
		for _, span := range traces.Spans(found) {
			changes = append(changes, traces.Change{Old: span})
		}
	}
	p.Trace = traces.Record(before, after, changes, tracesOf(neighbours))
	p.Trace.Removed = append(inherited, p.Trace.Removed...)
	p.noteHeading(rev, neighbours)
}

// noteHeading finds out whether trueup has opened a setting's section.
func (p *heldPart) noteHeading(rev *fileRevision, neighbours []*heldPart) {
	if !p.isSetting() {
		return
	}
	_, old := rev.before.layoutFor(p.editPart).Section(p.Key)
	section, headings := rev.after.layoutFor(p.editPart).Section(p.Key)
	p.Section = section
	for _, other := range neighbours {
		if other.Section == section {
			p.Heading = max(p.Heading, other.Heading)
		}
	}
	if len(headings) <= len(old) {
		return
	}
	// A blank line comes with a heading, unless the file ends in one.
	p.Heading = 1
	at := headings[len(headings)-1]
	isBlank := func(line string) bool { return strings.TrimSpace(line) == "" }
	endedBlank := len(rev.before.Lines) > 0 && isBlank(rev.before.Lines[len(rev.before.Lines)-1])
	isFirstNew := slices.Index(rev.after.layoutFor(p.editPart).Headings(), at) == len(rev.before.layoutFor(p.editPart).Headings())
	if at > 0 && isBlank(rev.after.Lines[at-1]) && (!endedBlank || !isFirstNew) {
		p.Heading = 2
	}
}

func (p *heldPart) beginNested(rev *fileRevision, neighbours []*heldPart) {
	text := rev.before.text
	for _, other := range neighbours {
		starts := other.Trace.Find(rev.before.Text, nil)
		if (other.Kind != exactLines && other.Kind != matchedLine) || starts == nil || slices.Contains(starts, -1) || p.Kind == settingWord {
			continue
		}
		without := viewOf(rev.before.Join(other.Trace.Revert(rev.before.Text, starts, nil), nil))
		if document, err := p.file().Decode(without.text); err == nil && document.Value(p.Key) != rev.before.documentFor(p.editPart).Value(p.Key) {
			text = without.text
			p.From = slices.Concat(other.From, []int{other.Serial})
		}
	}
	found, err := p.file().Find(text, p.Key)
	p.Found = &found
	p.IsWithheld = err != nil
	p.Values = []string{rev.after.documentFor(p.editPart).Value(p.Key)}
	if plain, err := p.file().PutBack(rev.before.text, p.Key, found); err == nil && p.From != nil {
		// The trace is of what the line has changed beside the value, such as a comment.
		original := traces.Split(text)
		p.Trace = traces.Record(original, traces.Split(plain), traces.Diff(original, traces.Split(plain)), nil)
	}
	for _, other := range neighbours {
		// The tables on the way to it may be an earlier key's work.
		if other.Found == nil || found.Depth == len(p.Key) || other.Found.Depth >= min(len(other.Key), p.Found.Depth+1) {
			continue
		}
		shared := min(other.Found.Depth+1, found.Depth)
		if slices.Equal(other.Key[:shared], p.Key[:shared]) && (other.Found.Depth < p.Found.Depth || other.Found.Spelt != other.Found.Plain) {
			p.Found = other.Found
		}
	}
}

// beginWord has all the words of a key remember the same original.
func (n *editNotes) beginWord(p *heldPart, rev *fileRevision, neighbours []*heldPart) {
	p.WasThere = p.isIn(rev.before)
	p.Others = p.wordsIn(rev.before)
	key := p.editPart
	key.Kind = settingKey
	if !key.isIn(rev.before) { // the rest has come from another file
		p.Others = slices.DeleteFunc(p.wordsIn(rev.after), func(word string) bool {
			return slices.ContainsFunc(n.parts, func(own editPart) bool { return slices.Equal(own.Key, p.Key) && own.isOwnWord(word) })
		})
	}
	identity := p.file().Identity(settings.Setting{Key: p.Key})
	for _, other := range neighbours {
		if other.Kind == settingWord && !other.IsHidden && p.file().Identity(settings.Setting{Key: other.Key}) == identity {
			p.Others = other.Others
			p.Found = other.Found
			p.Trace.Removed = other.Trace.Removed
		}
	}
}

// follow brings the record up to date with a later change.
func (n *editNotes) follow(p *heldPart, rev *fileRevision, neighbours func() []*heldPart) {
	p.IsCreated = p.IsCreated || !rev.info.Exists()
	switch {
	case rev.before == rev.after || p.Kind == hostKey || p.Kind == hostAlias:
		return
	case p.isNested():
		if value := rev.after.documentFor(p.editPart).Value(p.Key); p.Values == nil || p.Values[0] != value {
			p.Values = append([]string{value}, p.Values[:min(len(p.Values), 1)]...)
		}
		p.IsHidden = false
		return
	case p.Kind != freeEdit && p.textIn(rev.before) == p.textIn(rev.after):
		return
	}
	last, starts := p.traceIn(rev.before)
	p.Earlier = nil
	if !slices.Contains(starts, -1) {
		p.Earlier = &last
	}
	if p.Kind == freeEdit {
		p.Trace = last.Redo(rev.before.Text, rev.after.Text, tracesOf(withoutForebears(neighbours(), p.From)))
		return
	}
	p.Trace = last.Follow(rev.before.Text, rev.after.Text, n.changesOf(p.editPart, rev))
	p.IsHidden = false
	p.noteHeading(rev, nil)
}

// traceIn returns the trace that fits a file, or else the latest, with where its runs start.
func (p *heldPart) traceIn(v *fileView) (traces.Trace, []int) {
	var mayBe func(line int) bool
	if p.isSetting() || p.IsGlobal {
		own := p.linesIn(v)
		mayBe = func(line int) bool { return slices.Contains(own, line) }
	}
	starts := p.Trace.Find(v.Text, mayBe)
	if slices.Contains(starts, -1) && p.Earlier != nil && p.Earlier.Added != nil {
		if earlier := p.Earlier.Find(v.Text, mayBe); !slices.Contains(earlier, -1) {
			return *p.Earlier, earlier
		}
	}
	return p.Trace, starts
}

// hideSecrets drops all text from the record if any of it may be a secret.
func (p *heldPart) hideSecrets(isSecret func(string) bool) {
	added, removed := p.Trace.Texts()
	if p.Found != nil {
		removed += p.Found.Value + "\n" + p.Found.Spelt + "\n" + p.Found.Plain
	}
	if !p.IsSecret && !isSecret(strings.Join(slices.Concat([]string{added, removed}, p.Values, p.Others), "\n")) {
		return
	}
	p.IsHidden = true
	p.IsWithheld = p.IsWithheld || p.Trace.Removed != nil || p.Kind == freeEdit || p.Kind == settingWord
	if p.Found != nil {
		p.IsWithheld = p.IsWithheld || p.Found.Depth == len(p.Key)
		p.Found = &settings.Found{Depth: p.Found.Depth}
	}
	p.Trace = traces.Trace{}
	p.Earlier = nil
	p.Values = nil
	p.Others = nil
}

// seal sets what a sealed image keeps. That has no backups, and must not have the lines of a private file either.
func (p *heldPart) seal() {
	p.Sealed = nil
	hasFound := p.Trace.Removed != nil || (p.Earlier != nil && p.Earlier.Removed != nil) || (p.Found != nil && p.Found.Value+p.Found.Spelt != "") || len(p.Others) > 0
	if !p.IsPrivate || (!hasFound && p.Attrs == nil) {
		return
	}
	sealed := *p
	sealed.Attrs = nil
	if hasFound {
		sealed.hideSecrets(func(string) bool { return true })
	}
	p.Sealed = &sealed.editRecord
}
