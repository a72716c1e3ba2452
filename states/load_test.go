package states

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/resource"
)

// prelude gives the blocks of a test their values. Nothing is known of local.late at load, not even its type.
const prelude = `
probe "late" { run = "true" }
locals {
  late = jsondecode(probe.late.stdout)
  a    = "ssh-ed25519 AAAA one"
  b    = "ssh-ed25519 BBBB two"
  sum  = "md5:d41d8cd98f00b204e9800998ecf8427e"
}
`

const late = "local.late"

// block is a resource's block, with the text of each argument.
type block struct {
	kind, label string
	args        map[string]string
}

// parseBlock reads the short form that the tables use: `TYPE LABEL: a = 1; b = 2`.
func parseBlock(text string) block {
	head, body, _ := strings.Cut(text, ": ")
	b := block{args: map[string]string{}}
	b.kind, b.label, _ = strings.Cut(head, " ")
	for arg := range strings.SplitSeq(body, ";") {
		if name, value, ok := strings.Cut(arg, " = "); ok {
			b.args[strings.TrimSpace(name)] = value
		}
	}
	return b
}

// with returns a copy in which the named arguments have the given text.
func (b block) with(value string, names ...string) block {
	b.args = maps.Clone(b.args)
	for _, name := range names {
		b.args[name] = value
	}
	return b
}

func (b block) String() string {
	text := fmt.Sprintf("%s %q {\n", b.kind, b.label)
	for _, name := range slices.Sorted(maps.Keys(b.args)) {
		text += "  " + name + " = " + b.args[name] + "\n"
	}
	return text + "}\n"
}

// loader loads blocks from a module that also has the files which they refer to.
type loader struct {
	types []*resource.Type
	files fstest.MapFS
}

func newLoader(t *testing.T) loader {
	t.Helper()
	key, fingerprint := newPGPKey(t)
	l := loader{types: Types(), files: fstest.MapFS{}}
	for name, text := range map[string]string{
		"ca.pem": newCertificate(t), "key": key, "fingerprint": fingerprint, "plain": "text",
		"tree/a.tmpl": "${port}", "faulty/a.tmpl": "${missing}",
	} {
		l.files["s/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	return l
}

func newCertificate(t *testing.T) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func newPGPKey(t *testing.T) (key, fingerprint string) {
	t.Helper()
	entity, err := openpgp.NewEntity("Test", "", "test@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		t.Fatal(err)
	}
	var public bytes.Buffer
	if err := entity.Serialize(&public); err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(public.Bytes()), fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
}

// load returns the states, or else the text of their errors.
func (l loader) load(blocks ...block) (*engine.States, string) {
	text := prelude
	for _, b := range blocks {
		text += b.String()
	}
	files := maps.Clone(l.files)
	files["s/main.hcl"] = &fstest.MapFile{Data: []byte(text)}
	states, diags := engine.Load(engine.Source{Path: "/s", Files: files, Types: l.types})
	problems := ""
	for _, d := range diags {
		if d.Severity == diag.Error {
			problems += d.Summary + ": " + d.Detail + "\n"
		}
	}
	return states, problems
}

// mayBeLate names the arguments of a type that need not be known at load.
func (l loader) mayBeLate(kind string) []string {
	i := slices.IndexFunc(l.types, func(t *resource.Type) bool { return t.Name == kind })
	var names []string
	for _, field := range l.types[i].Args() {
		if !field.Early && !field.Watches {
			names = append(names, field.Name)
		}
	}
	return names
}
