package settings

import (
	"slices"
	"testing"

	"trueup/test/mutants"
)

// An edit is refused, or else gives a file that needs no second one.
func FuzzApply(f *testing.F) {
	formats := []string{"toml", "json", "yaml", "ini", "env", "environment", "mysql", "php", "postgresql", "samba", "sshd", "systemd"}
	seeds := []string{
		"# c\n[a]\nb = 1\n", "{\"a\": {\"c\": [1]}} // c\n", "z: &z [1, {x: y}]\na:\n  b: | # c\n   t\n  c: *z\n", "[a]\r\nb=1\r\n  2\r\n; c",
		"export b='1'\nc=\"x y\"\n", "b=\"1\" # c\nc=\\\n2\n", "[a]\nskip-b\nc = 'x' # y\n!include /none\n", "[a]\n;b = 1\nc = \"x\ny\" ; z\n[PATH=/]\n",
		"#b = 1\nc 'x''y' # z\n", "[a]\n B = 1 \\\n 2\n include = /none\n", "Include none\n#b no\nMatch all\n\tb=1 # c\n", "[a]\nb=1 \\\n# c\n 2\nc=\n",
	}
	for i, seed := range seeds {
		for _, text := range mutants.Of(seed, 400) {
			f.Add(uint8(i), text, "new value")
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, text, value string) {
		format := formats[int(kind)%len(formats)]
		set := []Setting{{Key: Key{"a", "b"}, Value: value}}
		if slices.Contains([]string{"env", "environment", "sshd"}, format) {
			set[0].Key = Key{"b"}
		}
		once, err := Apply(format, text, set)
		if (File{Format: format}).Check(set) != nil || err != nil {
			return
		}
		if twice, err := Apply(format, once, set); err != nil || twice != once {
			t.Fatalf("%s: %q became %q, and then %q, %v", format, text, once, twice, err)
		}
	})
}
