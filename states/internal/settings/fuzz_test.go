package settings

import (
	"testing"

	"trueup/test/mutants"
)

// An edit is refused, or else gives a file that needs no second one.
func FuzzApply(f *testing.F) {
	formats := []string{"toml", "json", "yaml", "ini", "env"}
	for i, seed := range []string{"# c\n[a]\nb = 1\n", "{\"a\": {\"c\": [1]}} // c\n", "a:\n  b: 1 # c\n", "[a]\r\nb=1\r\n; c", "export b='1'\nc=\"x y\"\n"} {
		for _, text := range mutants.Of(seed, 400) {
			f.Add(uint8(i), text, "new value")
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, text, value string) {
		format := formats[int(kind)%len(formats)]
		set := []Setting{{Key: Key{"a", "b"}, Value: value}}
		if format == "env" {
			set[0].Key = Key{"b"}
		}
		once, err := Apply(format, text, set)
		if Check(format, set) != nil || err != nil {
			return
		}
		if twice, err := Apply(format, once, set); err != nil || twice != once {
			t.Fatalf("%s: %q became %q, and then %q, %v", format, text, once, twice, err)
		}
	})
}
