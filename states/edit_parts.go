package states

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
	"trueup/states/internal/traces"
)

// The kinds of the parts of a file, beside resource.Block. Each tells how its lines are known.
const (
	// exactLines are known by their text, and a matchedLine by a pattern.
	exactLines  resource.Kind = "line"
	matchedLine resource.Kind = "line matching"
	settingKey  resource.Kind = "key"
	settingWord resource.Kind = "word"
	hostKey     resource.Kind = "host key of"
	hostAlias   resource.Kind = "alias"
	// freeEdit may change any line, so only what it has done tells which are its own.
	freeEdit resource.Kind = "edit"
)

func isEditKind(kind resource.Kind) bool {
	return slices.Contains([]resource.Kind{exactLines, matchedLine, resource.Block, settingKey, settingWord, hostKey, hostAlias, freeEdit}, kind)
}

// editPart is one thing that an edit holds in a file. It is a stored format, as the Terms of that.
type editPart struct {
	Kind resource.Kind `json:"kind"`
	// Path is the file as the block names it, which may tell its format.
	Path string `json:"path"`
	// Text is the lines, the word, the alias or the host's key. It is empty if that is a secret.
	Text     string `json:"text,omitempty"`
	IsSecret bool   `json:"secret,omitempty"`

	Match string `json:"match,omitempty"`
	// IsGlobal means that the lines in sshd's Match blocks are not meant.
	IsGlobal bool   `json:"global,omitempty"`
	Begin    string `json:"begin,omitempty"`
	End      string `json:"end,omitempty"`
	// IsTrueups means that nobody else can have written it.
	IsTrueups bool `json:"trueups,omitempty"`

	Format    string       `json:"format,omitempty"`
	OwnQuotes bool         `json:"own_quotes,omitempty"`
	Key       settings.Key `json:"key,omitempty"`
	Separator string       `json:"separator,omitempty"`

	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
	// IsDivisible means that each of its lines can be taken back without the others.
	IsDivisible bool `json:"divisible,omitempty"`

	// Script or Argv is the block's validate.
	Script string   `json:"script,omitempty"`
	Argv   []string `json:"argv,omitempty"`

	// name is that of its Thing, and words name it for the user.
	name, words string
	ends        bool
}

func (p editPart) file() settings.File {
	return settings.File{Path: p.Path, Format: p.Format, OwnQuotes: p.OwnQuotes}
}

func (p editPart) isSetting() bool { return p.Kind == settingKey || p.Kind == settingWord }

func (p editPart) isNested() bool { return p.isSetting() && p.file().IsNested() }

// fileView is the text of a file, which is parsed at most once in each way.
type fileView struct {
	*traces.Text
	text string

	layout   *settings.Layout
	document *settings.Document
	// ranks has, for each line, the number of those above it that are not the block's.
	ranks []int
}

func viewOf(text string) *fileView { return &fileView{Text: traces.Split(text), text: text} }

func (v *fileView) layoutFor(p editPart) *settings.Layout {
	if v.layout == nil {
		v.layout = new(p.file().Layout(v.text))
	}
	return v.layout
}

// documentFor returns an empty document for a file that cannot be parsed, which its edit reports.
func (v *fileView) documentFor(p editPart) *settings.Document {
	if v.document == nil {
		document, _ := p.file().Decode(v.text)
		v.document = &document
	}
	return v.document
}

// lastView spares the many keys of one block from each parsing their file.
type lastView struct {
	mu   sync.Mutex
	view *fileView
	file settings.File
}

func (l *lastView) has(p editPart, text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view == nil || l.view.text != text || l.file != p.file() {
		l.view = viewOf(text)
		l.file = p.file()
	}
	return p.isIn(l.view)
}

// linesIn returns the lines that stand where the part does, whatever they say now.
func (p editPart) linesIn(v *fileView) (indexes []int) {
	switch {
	case p.isNested() || p.Kind == freeEdit:
		return nil
	case p.isSetting():
		return v.layoutFor(p).Lines(p.Key)
	}
	all := lines.Split(v.text).Lines
	if p.Kind == resource.Block {
		begins := findMarker(all, p.Begin)
		ends := findMarker(all, p.End)
		for i := 0; len(begins) == 1 && len(ends) == 1 && begins[0]+i <= ends[0]; i++ {
			indexes = append(indexes, begins[0]+i)
		}
		return indexes
	}
	if p.IsGlobal {
		all = all[:settings.AboveMatch(all)]
	}
	match, _ := regexp.Compile(p.Match) // its block has been validated
	own := lines.Split(p.Text).Lines
	for i := 0; i < len(all); i++ {
		if len(own) > 0 && slices.Equal(all[i:min(i+len(own), len(all))], own) {
			for range own {
				indexes = append(indexes, i)
				i++
			}
			i--
		} else if p.Match != "" && match.MatchString(all[i]) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (p editPart) textIn(v *fileView) string {
	var text strings.Builder
	for _, i := range p.linesIn(v) {
		text.WriteString(v.Lines[i])
	}
	return text.String()
}

func (p editPart) wordsIn(v *fileView) []string {
	if p.isNested() {
		return v.documentFor(p).Words(p.Key, p.Separator)
	}
	return v.layoutFor(p).Words(p.Key, p.Separator)
}

// isOwnWord reports whether a word is the part's, with or without quotes.
func (p editPart) isOwnWord(word string) bool {
	return (&settings.Words{Remove: []string{word}}).Removes(p.Text)
}

// isIn reports whether a file has the part, with whatever value.
func (p editPart) isIn(v *fileView) bool {
	switch {
	case p.Kind == freeEdit:
		return true
	case p.Kind == hostKey:
		return p.withoutHostKey(v.text) != v.text
	case p.Kind == hostAlias:
		return p.withoutAlias(v.text) != v.text
	case p.Kind == settingWord:
		return slices.ContainsFunc(p.wordsIn(v), p.isOwnWord)
	case p.isNested():
		return v.documentFor(p).Depth(p.Key) == len(p.Key)
	}
	return p.linesIn(v) != nil
}

// rank counts the lines above one that are none of a block's parts, nor what may have come with those.
func (v *fileView) rank(parts []editPart) func(line int) int {
	if v.ranks == nil {
		isOwn := map[int]bool{}
		for i, p := range parts {
			own := p.linesIn(v)
			if i == 0 && p.isSetting() {
				own = append(own, v.layoutFor(p).Headings()...)
			}
			for _, line := range own {
				isOwn[line] = true
			}
		}
		v.ranks = make([]int, len(v.Lines)+1)
		for i, line := range v.Lines {
			v.ranks[i+1] = v.ranks[i]
			if !isOwn[i] && strings.TrimSpace(line) != "" {
				v.ranks[i+1]++
			}
		}
	}
	return func(line int) int { return v.ranks[line] }
}

// withoutHostKey takes the host off the lines that have the part's key.
func (p editPart) withoutHostKey(text string) string {
	gone := knownHost{Name: p.Host, Port: p.Port, Ensure: absent}
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 3 && fields[1]+" "+fields[2] == p.Text {
			line = gone.rewrite(line)
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// withoutAlias takes the alias off the lines of its host.
func (p editPart) withoutAlias(text string) string {
	gone := byLine((&hostEntry{Name: p.Text, Ensure: absent}).rewrite)
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if slices.ContainsFunc(strings.Fields(line), func(name string) bool { return strings.EqualFold(name, p.Host) }) {
			line, _ = gone(line) // it cannot fail
		}
		kept.WriteString(line)
	}
	return kept.String()
}
