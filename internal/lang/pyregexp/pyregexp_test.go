package pyregexp

import (
	"strings"
	"testing"
	"time"
)

// The expected values are those of Python's re.sub.
func TestSub(t *testing.T) {
	for _, c := range []struct {
		pattern                 string
		flags                   Flags
		replacement, text, want string
	}{
		{`(?P<k>\w+)=(\d+)`, 0, `\2:\g<k>\g<0>`, "a=1 é=2", "1:aa=1 2:éé=2"},
		{"(?<!#)x(?=y)", 0, "X", "xy #xy xz", "Xy #xy xz"},
		{`(a)(?P<n>b)\1(?P=n)`, 0, "-", "abab abba", "- abba"},
		{"x*", 0, "-", "axb", "-a--b-"},
		{"|a", 0, "-", "ab", "---b-"},
		{"^", Multiline, "#", "a\nb\n", "#a\n#b\n#"},
		{"$", 0, "!", "a\nb\n", "a\nb!\n!"},
		{`b\Z`, 0, "!", "b\nb", "b\n!"},
		{"a{,2}b{x", 0, "-", "aaab{x", "a-"},
		{"a{2}", 0, "-", "aaa", "-a"},
		{"[]a-c[]+", 0, "-", "x]b[y", "x-y"},
		{`[^\W\d]+`, ASCII, "-", "ab1é_", "-1é-"},
		{`[\w.-]+`, 0, "-", "a.b-c d", "- -"},
		{"a b # c\n [ ]c", Verbose, "-", "ab c", "-"},
		{"(?i)abc", 0, "-", "ABC", "-"},
		{"(?i:a)(?-i:b)", IgnoreCase, "-", "Ab AB", "- AB"},
		{`\_\-\101\x41\0`, 0, `\n\-\101\\$1`, "_-AA\u0000", "\n\\-A\\$1"},
		{"(a)?(?(1)b|c)", 0, `[\1]`, "ab c", "[a] []"},
		{".", Bytes, "-", "é\n", "--\n"},
		{`\bé?a\b`, Bytes, "-", "éa ba", "éa ba"},
		{`\W`, IgnoreCase | Bytes, "-", "aIkKé", "aIkK--"},
		{"(?#c)a.b", DotAll, "-", "a\nb", "-"},
		{`\S+`, Bytes, "-", "aé b", "- -"},
	} {
		re, err := Compile(c.pattern, c.flags)
		if err != nil {
			t.Error(err)
			continue
		}
		if got, _, err := re.Sub(c.replacement, c.text, 0); got != c.want || err != nil {
			t.Errorf("%s on %q gives %q, %v; want %q", c.pattern, c.text, got, err, c.want)
		}
	}
}

func TestInvalid(t *testing.T) {
	for _, pattern := range []string{`(`, `)`, `[a`, `*a`, `\q`, `a\`, `\1`, `(?<n>a)`, `[\w-a]`, `[b-a]`, `(?P=n)`, `a**`} {
		if _, err := Compile(pattern, 0); err == nil {
			t.Errorf("%s is accepted", pattern)
		}
	}
	re, _ := Compile("(a)", 0)
	for _, replacement := range []string{`\2`, `\g<n>`, `\d`, `a\`} {
		if _, _, err := re.Sub(replacement, "b", 0); err == nil {
			t.Errorf("the replacement %s is accepted", replacement)
		}
	}
}

func TestTimeLimitKeepsTheTextOut(t *testing.T) {
	re, _ := Compile("(a+)+b", 0)
	re.limit = time.Millisecond
	_, err := re.Match(strings.Repeat("a", 80))
	if err == nil || strings.Contains(err.Error(), "aaaa") {
		t.Errorf("the error is %v", err)
	}
}
