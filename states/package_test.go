package states

import (
	"slices"
	"testing"

	"trueup/internal/resource"
)

func TestPackageClaims(t *testing.T) {
	claim := func(kind resource.Kind, name, terms string) resource.Claim {
		return resource.Claim{Thing: kind.Named(name), Terms: terms, TermsLate: terms == ""}
	}
	const kind = resource.Package
	for name, test := range map[string]struct {
		pkg  pkg
		late []string
		want []resource.Claim
	}{
		"one": {pkg: pkg{Name: "a", Ensure: present}, want: []resource.Claim{claim(kind, "a", "present")}},
		"several, each once": {
			pkg:  pkg{Name: "label", Names: []string{"b", "a", "b"}, Ensure: "latest"},
			want: []resource.Claim{claim(kind, "b", "latest"), claim(kind, "a", "latest")},
		},
		"none": {pkg: pkg{Name: "label", Names: []string{}, Ensure: present}},
		"pinned and held": {
			pkg:  pkg{Name: "a", Ensure: present, Pin: "1.*", Hold: new(true)},
			want: []resource.Claim{claim(kind, "a", "present at version 1.* with hold = true")},
		},
		"from a file": {
			pkg:  pkg{Name: "a", Ensure: present, Source: &resource.Source{Path: "/a.deb"}},
			want: []resource.Claim{claim(kind, "a", "present from /a.deb")},
		},
		"a late version": {
			pkg: pkg{Name: "a", Ensure: present}, late: []string{"version"},
			want: []resource.Claim{claim(kind, "a", ""), claim(presenceOf, "a", "present")},
		},
		"a removal has no version or hold": {
			pkg: pkg{Name: "a", Ensure: "purged", Pin: "1"}, late: []string{"hold"},
			want: []resource.Claim{claim(kind, "a", "purged"), claim(presenceOf, "a", "absent")},
		},
	} {
		if got := test.pkg.Relations(resource.Known{Late: test.late}).Claims; !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestOnlyCACertificatesComesBeforeRepositories(t *testing.T) {
	for name, want := range map[string]bool{"a": true, "ca-certificates": false} {
		needs := (&pkg{Name: name, Ensure: present}).Relations(resource.Known{}).Needs
		if got := slices.ContainsFunc(needs, func(n resource.Need) bool { return n.Thing == anyRepository }); got != want {
			t.Errorf("%s needs the repositories: %t, want %t", name, got, want)
		}
	}
}
