package traces

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"trueup/states/internal/lines"
)

const byteOrderMark = "\ufeff"

// Bytes is text that comes back from JSON as it was, even if it is not UTF-8.
type Bytes string

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(b))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(data []byte) error {
	text, err := strconv.Unquote(`"` + string(data) + `"`)
	*b = Bytes(text)
	return err
}

func (b Bytes) lines() []string { return slices.Collect(strings.Lines(string(b))) }

// Text is a file's lines, each with its end. A last line that lacks one is given one.
type Text struct {
	Lines []string

	prefix, end string
	isUnended   bool
	// places has the indexes of each line, without its end.
	places map[string][]int
}

// Split cuts a file into lines.
func Split(text string) *Text {
	body := strings.TrimPrefix(text, byteOrderMark)
	t := &Text{Lines: Bytes(body).lines(), prefix: text[:len(text)-len(body)], end: lines.End(text)}
	if body != "" && !strings.HasSuffix(body, "\n") {
		t.isUnended = true
		t.Lines[len(t.Lines)-1] += t.end
	}
	return t
}

// Bare returns a line without its end.
func Bare(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }

func (t *Text) placesOf(line string) []int {
	if t.places == nil {
		t.places = make(map[string][]int, len(t.Lines))
		for i, each := range t.Lines {
			t.places[Bare(each)] = append(t.places[Bare(each)], i)
		}
	}
	return t.places[Bare(line)]
}

// Unended returns the Print of the last line if that has no end, or else nil.
func (t *Text) Unended() *Print {
	if !t.isUnended {
		return nil
	}
	return new(printOf(t.Lines[len(t.Lines)-1]))
}

// Join returns the file with other lines. The last gets no end if it has had none, now or when unended was taken.
func (t *Text) Join(all []string, unended *Print) string {
	text := strings.Join(all, "")
	if len(all) == 0 {
		return t.prefix
	}
	last := all[len(all)-1]
	staysLast := len(t.Lines) > 0 && last == t.Lines[len(t.Lines)-1]
	if (staysLast && t.isUnended) || (!staysLast && unended != nil && *unended == printOf(last)) {
		text = Bare(text)
	}
	return t.prefix + text
}

// Print is a short hash by which a line is known again. It leaves out all that may be a value, and so a secret.
type Print uint16

func printOf(line string) Print {
	line = strings.TrimSpace(line)
	marks := len(line) - len(strings.TrimLeft(line, "#;-/ \t"))
	end := strings.IndexAny(line[marks:], " \t=:]")
	return Print(crc32.ChecksumIEEE([]byte(line[:marks+max(end, 0)])))
}

// reach is how many lines on each side a Place knows.
const reach = 4

// Place is a spot between two lines.
type Place struct {
	At int `json:"at"`
	// Above and Below are the lines around it, the nearest first.
	Above []Print `json:"above,omitempty"`
	Below []Print `json:"below,omitempty"`
}

// placeOf returns the place of the lines from one index up to another.
func placeOf(all []string, from, to int) Place {
	p := Place{At: from}
	for i := from - 1; i >= max(from-reach, 0); i-- {
		p.Above = append(p.Above, printOf(all[i]))
	}
	for i := to; i < min(to+reach, len(all)); i++ {
		p.Below = append(p.Below, printOf(all[i]))
	}
	return p
}

// likeness grows with the number of lines that two places have in common, the nearest counting most.
func (p Place) likeness(other Place) int {
	side := func(ours, theirs []Print) (score int) {
		if len(ours) == 0 && len(theirs) == 0 { // both are at an end of the file
			return 3 * reach
		}
		for i, line := range ours {
			if i < len(theirs) && theirs[i] == line {
				score += 3 * (reach - i)
			} else if slices.Contains(theirs, line) {
				score += reach - i
			}
		}
		return score
	}
	return side(p.Above, other.Above) + side(p.Below, other.Below)
}

// best returns the start at which so many lines have the most similar place, or else the nearest.
func (p Place) best(all []string, starts []int, count int) int {
	distance := func(at int) int { return max(at-p.At, p.At-at) }
	best := starts[0]
	highest := -1
	for _, start := range starts {
		score := p.likeness(placeOf(all, start, start+count))
		if score > highest || (score == highest && distance(start) < distance(best)) {
			best = start
			highest = score
		}
	}
	return best
}
