package states

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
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
