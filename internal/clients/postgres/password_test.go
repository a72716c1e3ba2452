package postgres

import "testing"

// The verifiers are those that PostgreSQL 15 has made for the role v.
func TestMatches(t *testing.T) {
	const pencil = "SCRAM-SHA-256$4096:3YFSaYPVY+MwQn++gExwRA==$GiVRcvrDYXCG3MU65jXbq4piwNUXG7H24bkaaiLOAEs=:ILHwp2XlxtmxT0RhUFtj3PUJzMFtAXYJqzzL63UYvkg="
	const prohibited = "SCRAM-SHA-256$4096:HCJHxXe2isxRrTdwhbfK4w==$39K67gtborgvgBwwwyJAihNNq52WF7wdSz3A8lXyXQA=:KQsm2ZnSX9Rl0STL5bZEQdjpppxd88nLL1nyPaOBLXo="
	const mapped = "SCRAM-SHA-256$4096:gDSmqvHSr9xmLb5j7I8MBg==$kEPizniN0QKgcxZxlPe6f1PK847Pasl9PnOIEglcxt4=:Givn9dQrpYDisyVTXX/IDIfNQVK6A79L9rr1Ebdb9sw="
	const endless = "SCRAM-SHA-256$2147483647:3YFSaYPVY+MwQn++gExwRA==$GiVRcvrDYXCG3MU65jXbq4piwNUXG7H24bkaaiLOAEs=:ILHwp2XlxtmxT0RhUFtj3PUJzMFtAXYJqzzL63UYvkg="
	for _, c := range []struct {
		verifier, role, password string
		want                     bool
	}{
		{pencil, "v", "pencil", true},
		{pencil, "v", "Pencil", false},
		{prohibited, "v", "\uff21\u0340", true},
		{prohibited, "v", "\u00c0", false},
		{mapped, "v", "\u2168\u00a0a\u00ad", true},
		{mapped, "v", "IX a", true},
		{endless, "v", "pencil", false},
		{"md5ac40a42d1d536b3577a11fa1cfcfbffc", "v", "pencil", true},
		{"md5ac40a42d1d536b3577a11fa1cfcfbffc", "w", "pencil", false},
		{"", "v", "", false},
	} {
		if got := Matches(c.verifier, c.role, c.password); got != c.want {
			t.Errorf("Matches(%q, %q, %+q) = %t", c.verifier, c.role, c.password, got)
		}
	}
}

func TestMethod(t *testing.T) {
	for verifier, want := range map[string]string{
		"md5ac40a42d1d536b3577a11fa1cfcfbffc": MD5,
		"md5AC40A42D1D536B3577A11FA1CFCFBFFC": "",
		"SCRAM-SHA-256$4096:a$b:c":            "",
		"pencil":                              "",
	} {
		if got := Method(verifier); got != want {
			t.Errorf("Method(%q) = %q, not %q", verifier, got, want)
		}
	}
}
