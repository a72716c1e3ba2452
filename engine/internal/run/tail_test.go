package run

import (
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// toldOf returns all that a tail tells of the writes, if it is flushed after each.
func toldOf(secret string, writes ...string) (lines []string, omitted bool) {
	secrets := lang.NewSecrets()
	if secret != "" {
		secrets.Mark(cty.StringVal(secret))
	}
	t := newTail(secrets, func(more []string, someOmitted bool) {
		lines = append(lines, more...)
		omitted = omitted || someOmitted
	})
	for _, text := range writes {
		_, _ = io.WriteString(t, text)
		t.flush(false)
	}
	_ = t.Close()
	_, _ = io.WriteString(t, "from the background\n")
	t.flush(false)
	return lines, omitted
}

func TestTailShowsPlainLines(t *testing.T) {
	const secret, hidden = "QZXJKWVY", lang.Redacted
	for name, c := range map[string]struct {
		secret string
		writes []string
		want   []string
	}{
		"lines over writes":     {"", []string{"one\ntw", "o\n\n", "three"}, []string{"one", "two", "three"}},
		"a progress bar":        {"", []string{"10%\r20%\r\n"}, []string{"10%", "20%"}},
		"escape sequences":      {"", []string{"\x1b]0;title\a\x1b[1;31mred\x1b[0m\x1b[2J\n"}, []string{"red"}},
		"binary":                {"", []string{"a\x00b\n\xff\xfe\nok\n"}, []string{binaryLine, "ok"}},
		"a long line":           {"", []string{strings.Repeat("x", 600)}, []string{strings.Repeat("x", maxTailWidth) + "..."}},
		"a secret over writes":  {secret, []string{"a QZX", "JKWVY b\n"}, []string{"a " + hidden + " b"}},
		"a secret over lines":   {secret, []string{"a Q\n", "  ZXJK\n", "WVY b\n"}, []string{"a " + hidden, hidden, hidden + " b"}},
		"a coloured secret":     {secret, []string{"QZ\n\x1b[3", "1mXJK\x1b[0mWVY\n"}, []string{hidden, hidden}},
		"after a broken escape": {secret, []string{"\x1b[" + secret + "\n"}, []string{hidden}},
		"a secret cut short":    {secret, []string{"QZXJKW"}, []string{hidden}},
		"only its start":        {secret, []string{"a Q\n", "b\n"}, []string{"a Q", "b"}},
		"a secret at the cut":   {secret, []string{strings.Repeat("x", maxTailWidth-3) + secret}, []string{strings.Repeat("x", maxTailWidth-3) + "(se..."}},
		"short lines of one":    {"QZ\nXJ\nKW", []string{"QZ\n", "XJ\n", "KW\n"}, []string{hidden, hidden, hidden}},
		"a short secret":        {"QZ", []string{"pin QZ\n"}, []string{"pin " + hidden}},
		"in UTF-16":             {secret, []string{strings.Join(strings.Split(secret, ""), "\x00") + "\x00\n"}, []string{binaryLine}},
	} {
		if got, _ := toldOf(c.secret, c.writes...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTailHidesASecretHoweverItIsWrapped(t *testing.T) {
	secret := strings.Repeat("QZXJKWVY", 5)
	for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
		for width := 1; width < len(form); width++ {
			var writes []string
			for piece := range slices.Chunk([]byte(form), width) {
				writes = append(writes, string(piece)+"\n")
			}
			lines, _ := toldOf(secret, writes...)
			if left := strings.ReplaceAll(strings.Join(lines, ""), lang.Redacted, ""); left != "" || lines == nil {
				t.Errorf("wrapped at %d, %q is left of %q", width, left, lines)
			}
		}
	}
}

func TestTailHidesASecretWhoseStartIsDropped(t *testing.T) {
	const secret = "QZXJKWVY"
	limit := tailWindow + 2*len(base64.StdEncoding.EncodeToString([]byte(secret)))
	for shift := range 40 {
		lines, omitted := toldOf(secret, strings.Repeat(".", 2*limit)+"\nQZ\nXJ\nKW\nVY\n"+strings.Repeat(".", limit-shift)+"\nend\n")
		if all := strings.Join(lines, " "); strings.ContainsAny(all, secret) || !omitted || !strings.HasSuffix(all, "end") {
			t.Errorf("shifted by %d: %.80q, omitted %t", shift, all, omitted)
		}
	}
}

func TestTailIsBounded(t *testing.T) {
	var flood strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&flood, i)
	}
	lines, omitted := toldOf("", flood.String())
	if len(lines) != maxTailLines || lines[maxTailLines-1] != "99999" || !omitted {
		t.Errorf("got %d lines, the last %q, omitted %t", len(lines), lines[len(lines)-1], omitted)
	}
}
