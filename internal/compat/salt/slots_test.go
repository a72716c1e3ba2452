package salt

import (
	"fmt"
	"testing"

	"trueup/internal/compat/jinja"
)

func TestParseSlot(t *testing.T) {
	for text, want := range map[string]string{
		`__slot__:salt:test.echo(hello)`:                      `test.echo ['hello'] {} "" ""`,
		`__slot__:salt:test.echo("a, b)", text = 'it\'s')`:    `test.echo ['a, b)'] {'text': "it's"} "" ""`,
		`__slot__:salt:user.info(bob).home ~ /bin`:            `user.info ['bob'] {} "home" "/bin"`,
		`__slot__:salt:test.arg([1, 2], /a b).kwargs.x`:       `test.arg ['[1,2]', '/ab'] {} "kwargs.x" ""`,
		`__slot__:salt:cmd.run("echo ~ \d")`:                  `cmd.run ['echo ~ \\d'] {} "" ""`,
		`__slot__:salt:test.echo(open`:                        "",
		`__slot__:runner:test.echo(a)`:                        "",
		`a text that only mentions __slot__:salt:test.echo()`: "",
	} {
		got := ""
		if s := parseSlot(text); s != nil {
			got = fmt.Sprintf("%s %s %s %q %q", s.function, jinja.Repr(jinja.NewList(s.args.List...)), jinja.Repr(s.args.Named), s.key, s.suffix)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
