package hclgen

import (
	"strings"
	"testing"

	"trueup/internal/diag"
)

func TestExpressions(t *testing.T) {
	long := strings.Repeat("x", 80)
	tests := []struct {
		name string
		got  Expr
		want string
	}{
		{"a template stays text", Quote("${a} %{b}"), `"$${a} %%{b}"`},
		{"empty text is no value", Text(""), ""},
		{"one line is quoted", Script("a\n"), `"a\n"`},
		{"several lines are a heredoc", Script("a\n${b}\n"), "<<EOT\na\n$${b}\nEOT"},
		{"a heredoc cannot hold its marker", Script("a\nEOT\n"), `"a\nEOT\n"`},
		{"a heredoc cannot hold a carriage return", Script("a\r\nb\n"), `"a\r\nb\n"`},
		{"a heredoc needs a last newline", Script("a\nb\nc"), `"a\nb\nc"`},
		{"an empty list is no value", Texts(), ""},
		{"a short list", Texts("a", "b"), `["a", "b"]`},
		{"a long list", List(Expr(long)), "[\n" + long + ",\n]"},
		{"an object without values is no value", Object(Field{Name: "a"}), ""},
		{"a keyword is quoted", Object(Field{Name: "for", Value: "1"}), `{ "for" = 1 }`},
	}
	for _, test := range tests {
		if string(test.got) != test.want {
			t.Errorf("%s: got %q, want %q", test.name, test.got, test.want)
		}
	}
}

func TestLabelsAreUnique(t *testing.T) {
	f := new(States).NewFile("main")
	tests := []struct {
		kind, label string
		ref, path   Expr
	}{
		{kind: "file", label: "a", ref: "file.a"},
		{kind: "file", label: "a", ref: "file.a_2", path: `"a"`},
		{kind: "directory", label: "a", ref: "directory.a"},
		{kind: "file", label: "/b", ref: `file["/b"]`},
	}
	for _, test := range tests {
		b := f.Add(test.kind, test.label, "path", diag.Place{})
		if b.Ref() != test.ref || b.Get("path") != test.path {
			t.Errorf("got %s with the path %q, want %+v", b.Ref(), b.Get("path"), test)
		}
	}
}

func TestAssetNames(t *testing.T) {
	var s States
	tests := []struct{ name, want string }{
		{"/etc/a b.conf", "files/etc_a_b.conf"},
		{"../etc/a/b.conf", "files/etc_a_b.conf.2"},
		{"", "files/_"},
		{strings.Repeat("x", 300) + "é", "files/" + strings.Repeat("x", 199) + "_"},
	}
	for _, test := range tests {
		if got := s.Asset(test.name, nil, 0o644); got != test.want {
			t.Errorf("%q: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestHoldsLooksInAssets(t *testing.T) {
	var s States
	dir := s.AssetDir("site")
	s.AssetIn(dir, "page", []byte("in the page"), 0o644)
	s.Asset("other", []byte("elsewhere"), 0o644)
	b := s.NewFile("main").Add("directory", "label", "", diag.Place{})
	b.Set("source", Quote(dir)).Set("owner", Quote(`a"b`))
	for text, want := range map[string]bool{"label": true, `a"b`: true, "the page": true, "elsewhere": false} {
		if got := s.Holds(b, text); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}

func TestDiagnosticsLeadBackToTheirBlocks(t *testing.T) {
	var s States
	f := s.NewFile("main")
	f.Comment = "A comment."
	first := f.Add("file", "a", "", diag.Place{File: "a.sls", Line: 10}).Set("content", Script("1\n2\n"))
	second := f.Add("file", "b", "", diag.Place{File: "a.sls", Line: 20})
	if err := s.Write(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[int]*Block{1: nil, 3: first, 8: first, 10: second} {
		if got, _ := s.BlockAt("dir/main.hcl", line); got != want {
			t.Errorf("line %d: got %v, want %v", line, got, want)
		}
	}

	diags := []diag.Diagnostic{{Severity: diag.Error, Kind: diag.Conflict, Place: diag.Place{File: "main.hcl", Line: 10}}}
	if !s.Share(diags) || second.Get("shared") != "true" {
		t.Error("the block in conflict is not shared")
	}
	if s.Share(diags) {
		t.Error("a block that is shared already counts as a change")
	}
	if !s.Drop(diags) || len(f.Blocks) != 1 || diags[0].Place != second.From {
		t.Errorf("after Drop there are the blocks %v and the diagnostics %v", f.Blocks, diags)
	}
}

func arguments(b *Block) string {
	var all []string
	for _, f := range b.fields {
		all = append(all, f.Name+"="+string(f.Value))
	}
	return strings.Join(all, " ")
}

func TestAptLine(t *testing.T) {
	tests := []struct{ line, want string }{
		{"deb http://a s main # b", `url="http://a" suites="s" components=["main"]`},
		{"deb-src [arch=x,y trusted=yes] http://a ./", `url="http://a" suites="./" sources=true architectures=["x", "y"] unsigned=true`},
		{"deb [signed-by=/k lang=de,en] http://a ./", `url="http://a" suites="./" options={ Languages = "de en" }`},
		{"ppa:a/b", ""},
	}
	for _, test := range tests {
		var b Block
		isLine := AptLine(&b, test.line)
		if got := arguments(&b); got != test.want || isLine != (test.want != "") {
			t.Errorf("%s: got %t and %s, want %s", test.line, isLine, got, test.want)
		}
	}
}

func TestKeyserverKey(t *testing.T) {
	const lookup = "/pks/lookup?op=get&options=mr&search=0x"
	full := strings.Repeat("A", 40)
	tests := []struct{ server, id, want string }{
		{"keys", "0xAB CD", `key_url="https://keys` + lookup + `ABCD"`},
		{"hkp://keys", "AB", `key_url="http://keys:11371` + lookup + `AB"`},
		{"hkp://keys:80", "AB", `key_url="http://keys:80` + lookup + `AB"`},
		{"hkps://keys/", full, `key_url="https://keys` + lookup + full + `" fingerprint="` + full + `"`},
	}
	for _, test := range tests {
		var b Block
		KeyserverKey(&b, test.server, test.id)
		if got := arguments(&b); got != test.want {
			t.Errorf("%s: got %s, want %s", test.server, got, test.want)
		}
	}
}
