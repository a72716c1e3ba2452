package systemd

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\ngot  %#v\nwant %#v", what, got, want)
	}
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		name, full, template, stem string
		isTemplate                 bool
	}{
		{"ssh", "ssh.service", "ssh.service", "ssh", false},
		{"containerd.io", "containerd.io.service", "containerd.io.service", "containerd.io", false},
		{"fstrim.timer", "fstrim.timer", "fstrim.timer", "fstrim", false},
		{"getty@tty1", "getty@tty1.service", "getty@.service", "getty", false},
		{"getty@", "getty@.service", "getty@.service", "getty", true},
		{`srv-a\x2db.mount`, `srv-a\x2db.mount`, `srv-a\x2db.mount`, `srv-a\x2db`, false},
	} {
		same(t, "FullName", FullName(c.name), c.full)
		same(t, "CheckName of "+c.full, CheckName(c.full), nil)
		same(t, "Template", Template(c.full), c.template)
		same(t, "Stem", Stem(c.full), c.stem)
		same(t, "IsTemplate of "+c.full, IsTemplate(c.full), c.isTemplate)
	}
	for _, bad := range []string{"", "a b.service", "../a.service", "@a.service", "%i.service", strings.Repeat("a", 250) + ".service"} {
		if CheckName(bad) == nil {
			t.Errorf("%q was taken for a name", bad)
		}
	}
}

func TestUnitOf(t *testing.T) {
	for _, c := range []struct {
		path, unit string
		dropIn     bool
	}{
		{"/etc/systemd/system/a.service", "a.service", false},
		{"/usr/lib/systemd/system/a.timer.d/10.conf", "a.timer", true},
		{"/etc/systemd/system/a.service.bak", "", false},
		{"/etc/systemd/system/multi-user.target.wants/a.service", "", false},
		{"/etc/systemd/user/a.service", "", false},
	} {
		unit, dropIn, ok := UnitOf(c.path)
		if unit != c.unit || dropIn != c.dropIn || ok != (c.unit != "") {
			t.Errorf("%s gives %q, %t, %t", c.path, unit, dropIn, ok)
		}
	}
}

func TestInstallLinks(t *testing.T) {
	for _, c := range []struct {
		name, text string
		links      []string
		known      bool
	}{
		{"a.service", "[Unit]\nWantedBy=x.target\n", nil, true},
		{"a.service", "[Install]\nWantedBy=x.target \\\n y.target\n", []string{"x.target.wants/a.service", "y.target.wants/a.service"}, true},
		{"a.service", "[Install]\nWantedBy=x.target\nWantedBy=\nRequiredBy=y.target\n", []string{"y.target.requires/a.service"}, true},
		{"a.service", "[Install]\nAlias=b.service a.service\n", []string{"b.service"}, true},
		{"a@1.service", "[Install]\nWantedBy=b@%i.target\n", nil, false},
	} {
		links, known := InstallLinks(c.name, c.text)
		for i := range links {
			links[i] = strings.TrimPrefix(links[i], "/etc/systemd/system/")
		}
		slices.Sort(links)
		same(t, c.text, links, c.links)
		same(t, c.text, known, c.known)
	}
}

func TestReadingAnEnvironmentFile(t *testing.T) {
	for text, want := range map[string]string{
		"A=one two  \n":          "one two",
		"  A = one\r\n":          "one",
		"A=it's \"bare\" # too":  `it's "bare" # too`,
		`A="one" 'two'three`:     "onetwothree",
		`A="\"\$x\\ \n"`:         `"$x\ \n`,
		`A='\"'`:                 `\"`,
		"A=one\\\ntwo":           "onetwo",
		"A=\"one\nB=two\"":       "one\nB=two",
		"A=old\nA=new\n#A=not\n": "new",
		"A=old\nexport A=new\n":  "old",
	} {
		values, names := Environment{Text: text}.Parse()
		same(t, text, values, map[string]string{"A": want})
		same(t, text, names, []string{"A"})
	}
	values, _ := Environment{Text: "export A=1\n", Sourced: true}.Parse()
	same(t, "a sourced file", values["A"], "1")
}

func TestSettingAVariable(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "A=\"x\"\n",
		"# A=1":                "# A=1\nA=\"x\"\n",
		"B=1\r\n":              "B=1\r\nA=\"x\"\r\n",
		"A=1\n A = '2'\nB=3\n": "A=1\n A = \"x\"\nB=3\n",
		"export A=1\n":         "export A=1\nA=\"x\"\n",
	} {
		same(t, text, Environment{Text: text}.Set("A", "x"), want)
	}
}

func TestQuotedTextIsReadBack(t *testing.T) {
	for _, text := range []string{"", "plain", "a b", `"a" 'b'`, `a\`, "$HOME `id`", "a\nb"} {
		values, _ := Environment{Text: Environment{}.Set("A", text)}.Parse()
		same(t, "a variable", values["A"], text)
		words := Words("--first " + QuoteWord(text))
		same(t, "words", words, []string{"--first", QuoteWord(text)})
		same(t, "a word", Unquote(words[1]), text)
	}
	same(t, "a word of several pieces", Unquote(`--label="a b"'c'\ d`), "--label=a bc d")
	same(t, "a setting", Quote("100% \"a\\b\"\n"), `"100%% \"a\\b\"\n"`)
}
