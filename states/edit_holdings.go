package states

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

var _ = []resource.Holder{(*fileLine)(nil), (*fileBlock)(nil), (*fileSetting)(nil), (*fileReplace)(nil), (*fileEdit)(nil), (*hostEntry)(nil), (*knownHost)(nil)}

// editReclaimer is the type that takes back the edits of all types.
const editReclaimer = "file_line"

// holdParts returns the holdings of a resource that edits a file. A part without a name is one that is late.
func holdParts(h *host.Reader, by resource.Resource, path string, mode *resource.Mode, parts ...editPart) []resource.Holding {
	resolved, _ := h.RealPath(path) // Plan reports an error
	notes := &editNotes{by: by, path: cmp.Or(resolved, path), mode: mode}
	if owning, ok := by.(*fileEdit); ok {
		notes.owner = owning.ownership
	}
	var holdings []resource.Holding
	for _, p := range parts {
		p.Path = path
		if p.IsSecret {
			p.Text = ""
		}
		holding := resource.Holding{Thing: p.Kind.Named(p.name).In(notes.path), Way: resource.PutBack, By: editReclaimer, IsEdit: true, Ends: p.ends, Unnamed: p.name == ""}
		if p.words != "" {
			holding.Words = p.words + " in " + notes.path
		}
		switch {
		case holding.Unnamed:
		case p.name == secretPart:
			holding.Way = resource.Leave
			holding.Why = "only a secret tells what it has written"
			holding.Terms = resource.Encode(editPart{Kind: freeEdit})
		default:
			notes.parts = append(notes.parts, p)
			holding.Terms = resource.Encode(p)
			holding.Note = notes.noter(p)
			if listsAccess(notes.path) || p.Kind == hostKey {
				holding.Way = resource.Revoke
			}
		}
		holdings = append(holdings, holding)
	}
	return holdings
}

// secretPart is the name of all the parts that only a secret could name.
const secretPart = "with a secret"

// listsAccess reports whether each line of a file lets somebody in.
func listsAccess(path string) bool {
	return path == "/etc/sudoers" || wayOfPath(path) == resource.Revoke
}

func (e *editArgs) hold(h *host.Reader, by resource.Resource, parts ...editPart) []resource.Holding {
	for i := 0; i < len(parts) && e.Check != nil && e.WhySecret("validate") == ""; i++ {
		parts[i].Script = e.Check.Script
		parts[i].Argv = e.Check.Argv
	}
	return holdParts(h, by, e.Path, e.Mode, parts...)
}

func (e *editArgs) isSecret(args ...string) bool { return e.Sensitive || e.WhySecret(args...) != "" }

// linesPart is lines that are known by their text.
func linesPart(text string, isSecret bool) editPart {
	p := editPart{Kind: exactLines, Text: text, IsSecret: isSecret}
	switch own := lines.Split(text).Lines; {
	case isSecret:
		p.name = secretPart
	case len(own) == 1:
		p.name = fmt.Sprintf("%q", own[0])
	case len(own) > 1:
		p.name = fmt.Sprintf("%q %s", own[0], checksum(strings.Join(own, "\n")))
		p.words = fmt.Sprintf("%d lines from %q", len(own), own[0])
	}
	return p
}

func checksum(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }

func (f *fileLine) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	p := editPart{Kind: exactLines}
	if f.Line != nil {
		p = linesPart(*f.Line+"\n", f.isSecret("line", "match"))
		p.IsGlobal = f.isForAllConnections() && !known.IsLate("after", "before") && strings.TrimLeft(*f.Line, " \t") == *f.Line
	}
	if f.Match != "" && f.WhySecret("match") == "" {
		p.Kind = matchedLine
		p.Match = f.Match
		p.name = f.Match
	}
	p.ends = f.Ensure == absent
	return append(f.holdKeys(h, f.Ensure, f.Line, known.IsLate("line")), f.hold(h, f, p)...)
}

// Minds implements resource.LineMinder.
func (f *fileLine) Minds(line string) bool { return f.place.inSSHD || f.isOurs(line) }

func (f *fileBlock) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	p := editPart{Kind: resource.Block, IsSecret: f.isSecret("content"), IsTrueups: f.Begin == ""}
	p.Begin, p.End = f.markers()
	p.name = p.Begin
	switch {
	case !f.Markers && known.IsLate("content"):
		p = editPart{Kind: exactLines}
	case !f.Markers && *f.Content == "":
		return nil
	case !f.Markers:
		p = linesPart(*f.Content, p.IsSecret)
	case f.WhySecret("name", "begin", "end") != "":
		p = linesPart("", true)
	}
	p.ends = f.Ensure == absent
	return append(f.holdKeys(h, f.Ensure, f.Content, known.IsLate("content")), f.hold(h, f, p)...)
}

func (f *fileSetting) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	file := f.file()
	var parts []editPart
	for _, setting := range f.wanted() {
		p := editPart{Kind: settingKey, Format: file.Format, OwnQuotes: file.OwnQuotes, Key: setting.Key, name: file.Identity(setting)}
		if setting.Words == nil {
			p.IsSecret = f.isSecret("set")
			p.ends = setting.Value == nil
			p.words = "key " + setting.Key.String()
			parts = append(parts, p)
			continue
		}
		p.Kind = settingWord
		p.Separator = setting.Words.Separator
		p.IsSecret = f.isSecret("words")
		for i, word := range slices.Concat(setting.Words.Add, setting.Words.Remove) {
			each := p
			each.Text = word
			each.name = fmt.Sprintf("%q of %s", word, p.name)
			each.ends = i >= len(setting.Words.Add)
			if p.IsSecret {
				each.name = secretPart
			}
			parts = append(parts, each)
		}
	}
	if known.IsLate("set") {
		parts = append(parts, editPart{Kind: settingKey})
	}
	if known.IsLate("words") {
		parts = append(parts, editPart{Kind: settingWord})
	}
	return f.hold(h, f, parts...)
}

func (f *fileReplace) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	p := editPart{Kind: freeEdit, IsDivisible: true}
	if f.isSecret("pattern", "replacement", "otherwise") {
		p.name = secretPart
	} else if f.Pattern != "" {
		p.name = "replacing " + f.Pattern
	}
	return f.hold(h, f, p)
}

func (f *fileEdit) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	p := editPart{Kind: freeEdit}
	switch {
	case known.IsLate(editKinds...):
	case f.isSecret(editKinds...):
		p.name = secretPart
	case f.Replace != nil:
		p.name = "replacing " + f.Replace.Pattern
		p.IsDivisible = true
	case f.Block != nil:
		p.name = "between " + f.Block.Begin + " and " + f.Block.End
	default:
		p.name = checksum(string(slices.Concat(
			resource.Encode(f.Line), resource.Encode(f.Add), resource.Encode(f.Comment), resource.Encode(f.Keys), resource.Encode(f.INI), resource.Encode(f.Patch),
		)))
		p.words = "an edit"
	}
	return f.hold(h, f, p)
}

func (e *hostEntry) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	name := strings.ToLower(e.Name)
	parts := []editPart{{Kind: freeEdit, Host: name, name: "for the host " + name, words: "host " + name, ends: e.Ensure == absent}}
	for _, alias := range e.Aliases {
		parts = append(parts, editPart{Kind: hostAlias, Host: name, Text: alias, name: strings.ToLower(alias), ends: e.Ensure == absent})
	}
	if e.HasSecret() {
		parts = []editPart{{Kind: freeEdit, name: secretPart, ends: e.Ensure == absent}}
	}
	if known.IsLate("aliases") {
		parts = append(parts, editPart{Kind: hostAlias})
	}
	return holdParts(h, e, hostsPath, nil, parts...)
}

func (k *knownHost) Holdings(ctx context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	path := cmp.Or(k.Path, systemKnownHosts)
	if k.User != "" && k.Path == "" {
		path, _, _ = sshFile(ctx, h, k.User, "known_hosts") // Plan reports an error
	}
	var parts []editPart
	for _, key := range k.keys {
		keyType, _, _ := strings.Cut(key, " ")
		words := "key " + keyType + " of " + k.pattern()
		parts = append(parts, editPart{
			Kind: hostKey, Host: k.Name, Port: k.Port, Text: key, name: k.pattern() + " " + checksum(key), words: words, ends: k.Ensure == absent,
		})
	}
	if k.HasSecret() {
		parts = []editPart{{Kind: hostKey, name: secretPart, ends: k.Ensure == absent}}
	}
	if known.IsLate("key") {
		parts = append(parts, editPart{Kind: hostKey})
	}
	return holdParts(h, k, path, nil, parts...)
}
