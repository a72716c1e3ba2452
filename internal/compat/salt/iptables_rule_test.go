package salt

import (
	"strings"
	"testing"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

func TestRuleWords(t *testing.T) {
	for arguments, want := range map[string]string{
		`{jump: ACCEPT, dport: 22, proto: tcp}`:                        "-p|tcp|--dport|22|--jump|ACCEPT",
		`{j: MARK, set-mark: 1, match: recent, name_: seen, rcheck: }`: "-m|recent|--name|seen|--rcheck|--j|MARK|--set-mark|1",
		`{match: policy, proto: esp, dir: in}`:                         "-m|policy|--proto|esp|--dir|in",
		`{protocol: udp, sports: ['!53', 123]}`:                        "-p|udp|-m|multiport|!|--sports|53,123",
		`{match-set: [a src, '! b dst']}`:                              "-m|set|--match-set|a|src|-m|set|!|--match-set|b|dst",
		`{match: string, string: "'a b'", comment: '$(id); x'}`:        "-m|string|-m|comment|--comment|$(id); x|--string|a b",
		`{comment: 'one "'}`:                                           `a quote is not closed in the rule -m comment --comment "one ""`,
	} {
		var got string
		if err := jinja.Try(func() { got = strings.Join(ruleArguments{jinja.AsDict(render.Load(arguments))}.words(), "|") }); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", arguments, got, want)
		}
	}
}
