package render

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// Secrets is what has been decrypted for a minion.
type Secrets struct {
	// Known scrubs the texts from any output.
	Known *lang.Secrets
	Texts []string
	// plain has the text of each message.
	plain map[string]string
}

// Add makes a text a secret.
func (s *Secrets) Add(text string) {
	if strings.TrimSpace(text) != "" && !slices.Contains(s.Texts, text) {
		s.Known.Mark(cty.StringVal(text))
		s.Texts = append(s.Texts, text)
	}
}

// ScrubFindings takes the secrets out of the minion's findings.
func (m *Minion) ScrubFindings() {
	for i, d := range m.Diagnostics {
		m.Diagnostics[i].Summary = m.Secrets.Known.Scrub(d.Summary)
		m.Diagnostics[i].Detail = m.Secrets.Known.Scrub(d.Detail)
	}
}

// KeyDir returns the directory of the keyring that a configuration names.
func KeyDir(config *jinja.Dict) string {
	dir := jinja.Text(Traverse(config, "config_dir", ":", jinja.Str("/etc/salt")))
	return jinja.Text(Traverse(config, "gpg_keydir", ":", jinja.Str(filepath.Join(dir, "gpgkeys"))))
}

const messageStart = "-----BEGIN PGP MESSAGE-----"

var message = lazy.Regexp(`(?s)` + messageStart + `.*?(-----END PGP MESSAGE-----|\z)`)

// decrypt replaces each message in a text with what it holds, or fails.
func (m *Minion) decrypt(text string) string {
	if !strings.Contains(text, messageStart) {
		return text
	}
	return strings.TrimRight(message().ReplaceAllStringFunc(text, m.decryptMessage), "\n")
}

func (m *Minion) decryptMessage(armored string) string {
	if plain, known := m.Secrets.plain[armored]; known {
		return plain
	}
	program := cmp.Or(m.machine().Which("gpg"), m.machine().Which("gpg2"))
	if program == "" {
		jinja.Fail("it needs gpg, which is not installed")
	}
	dir := KeyDir(m.Config)
	if _, err := os.Stat(dir); err != nil { // gpg would make it
		jinja.Fail("the keyring of gpg_keydir cannot be read: %v", err)
	}
	out := must(m.machine().Run(m.ctx, host.Command{
		Argv:  []string{program, "--homedir", dir, "--batch", "--no-tty", "--quiet", "--status-fd", "2", "--decrypt"},
		Stdin: strings.ReplaceAll(armored, `\n`, "\n"), Env: map[string]string{"LC_ALL": "C"}, Limit: 32 << 20, QuietStdout: true,
	}))
	// The exit code is no judge: a signature by an unknown key makes it 2.
	if !strings.Contains(out.Stderr, "[GNUPG:] DECRYPTION_OKAY") || strings.Contains(out.Stderr, "[GNUPG:] BADSIG") {
		lines := slices.DeleteFunc(strings.Split(out.Stderr, "\n"), func(line string) bool { return !strings.HasPrefix(line, "gpg: ") })
		jinja.Fail("with the keys in %s, %s", dir, cmp.Or(strings.Join(lines[max(len(lines)-1, 0):], ""), "gpg has decrypted nothing"))
	}
	m.Secrets.plain[armored] = out.Stdout
	m.Secrets.Add(strings.TrimRight(out.Stdout, "\n"))
	return out.Stdout
}

// decryptAt is decrypt for a text that stands in some place. After an error it returns "".
func (m *Minion) decryptAt(at diag.Place, text string) (plain string) {
	if err := jinja.Try(func() { plain = m.decrypt(text) }); err != nil {
		m.Add(diag.Error, at, "Cannot decrypt", diag.Sentence(err))
	}
	return plain
}

// decryptNodes decrypts the values of a document.
func (m *Minion) decryptNodes(n *yaml11.Node) {
	if n == nil {
		return
	}
	if n.Is(yaml11.String) {
		n.Text = m.decryptAt(n.Place, n.Text)
	}
	for _, item := range n.Items {
		m.decryptNodes(item)
	}
	for _, pair := range n.Pairs {
		m.decryptNodes(pair.Value)
	}
}

// decryptValue decrypts a text, or in place the texts within a list or a dict.
func (m *Minion) decryptValue(v jinja.Value) jinja.Value {
	switch v := v.(type) {
	case jinja.Str:
		return jinja.Str(m.decrypt(string(v)))
	case *jinja.List:
		v.Items = mapItems(v, m.decryptValue).Items
	case *jinja.Dict:
		for key, item := range v.All() {
			v.Set(key, m.decryptValue(item))
		}
	}
	return v
}

// decryptPillar decrypts the keys that the option decrypt_pillar lists.
func (m *Minion) decryptPillar() {
	if !jinja.Truth(m.option("decrypt_pillar")) {
		return
	}
	delimiter := cmp.Or(m.textOption("decrypt_pillar_delimiter"), ":")
	for _, key := range jinja.Texts(flatten(listOf(m.option("decrypt_pillar")), -1, false, 0)) {
		found := Traverse(m.Pillar, key, delimiter, nil)
		err := jinja.Try(func() {
			if plain := m.decryptValue(found); found != nil && !isDict(found) && !isList(found) {
				collectionFilters["set_dict_key_value"](jinja.Args{List: []jinja.Value{m.Pillar, jinja.Str(key), plain, jinja.Str(delimiter)}})
			}
		})
		if err != nil {
			m.Add(diag.Error, diag.Place{}, "Cannot decrypt the pillar's "+key, diag.Sentence(err))
		}
	}
}

// SecretsInPillar returns the decrypted texts that the pillar holds.
func (m *Minion) SecretsInPillar() []string {
	whole := jinja.JSON(m.Pillar, jinja.JSONStyle{})
	return slices.DeleteFunc(slices.Clone(m.Secrets.Texts), func(text string) bool {
		quoted := jinja.JSON(jinja.Str(text), jinja.JSONStyle{})
		return !strings.Contains(whole, quoted[1:len(quoted)-1])
	})
}
