package lazy

import "testing"

func TestAPatternIsCompiledOnceAndOnlyWhenUsed(t *testing.T) {
	digits := Regexp(`^\d+$`)
	if first := digits(); first != digits() || !first.MatchString("12") {
		t.Error("each call should return the same compiled pattern")
	}

	invalid := Regexp(`(`)
	defer func() {
		if recover() == nil {
			t.Error("an invalid pattern should panic at its first use")
		}
	}()
	invalid()
}
