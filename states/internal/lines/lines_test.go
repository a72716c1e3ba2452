package lines

import (
	"strings"
	"testing"
)

func TestEdits(t *testing.T) {
	isKey := func(line string) bool { return strings.HasPrefix(line, "key") }
	nothing := func(*Text) {}
	add := func(text *Text) { text.Append("new") }
	remove := func(text *Text) { text.Remove(isKey) }
	only := func(text *Text) { text.Only(isKey, "key=new") }
	for name, c := range map[string]struct {
		before string
		edit   func(*Text)
		after  string
	}{
		"mixed ends are kept":           {"\ufeffa\r\nb\n\nc\r", nothing, "\ufeffa\r\nb\n\nc\r"},
		"append to nothing":             {"", add, "new\n"},
		"append after an unended line":  {"a", add, "a\nnew\n"},
		"append with the commonest end": {"a\r\nb\r\nc\n", add, "a\r\nb\r\nc\nnew\r\n"},
		"remove every match":            {"\ufeffkey=1\na\nkey=2\nkey=3", remove, "\ufeffa\n"},
		"only the first match stays":    {"key=1\r\na\nkey=2\n", only, "key=new\r\na\n"},
		"only adds nothing":             {"a\n", only, "a\n"},
	} {
		text := Split(c.before)
		c.edit(text)
		if got := text.String(); got != c.after {
			t.Errorf("%s: got %q, want %q", name, got, c.after)
		}
	}
}
