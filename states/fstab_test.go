package states

import "testing"

func TestParseFstabLine(t *testing.T) {
	for line, want := range map[string]fstabEntry{
		"/dev/a /m ext4 ro,nosuid 1 2":       {"/dev/a", "/m", "ext4", "ro,nosuid", 1, 2},
		"  LABEL=a\t/m/\txfs\n":              {"LABEL=a", "/m", "xfs", "defaults", 0, 0},
		"tmpfs /m tmpfs size=1G":             {"tmpfs", "/m", "tmpfs", "size=1G", 0, 0},
		"/dev/a /m ext4 ro 1":                {"/dev/a", "/m", "ext4", "ro", 1, 0},
		"/dev/a /m ext4 ro x y # a note":     {"/dev/a", "/m", "ext4", "ro", 0, 0},
		`//a/b\040c /m\011n cifs a=\134 0 0`: {"//a/b c", "/m\tn", "cifs", `a=\`, 0, 0},
		"# /dev/a /m ext4 ro 0 0":            {},
		"/dev/a /m":                          {},
		"":                                   {},
	} {
		if got, ok := parseFstabLine(line); got != want || ok != (want != fstabEntry{}) {
			t.Errorf("%q gives %#v, %t; want %#v", line, got, ok, want)
		}
	}
}

func TestAnFstabEntryIsReadBackAsWritten(t *testing.T) {
	for _, text := range []string{"a b", "a\tb", "a\nb", `a\040b`, "#a"} {
		want := fstabEntry{text, "/" + text, "ext4", text, 1, 2}
		if got, _ := parseFstabLine(want.String()); got != want {
			t.Errorf("%#v is read back as %#v", want, got)
		}
	}
}

func TestPlanFstab(t *testing.T) {
	const others = "# a note\n/dev/root  /  ext4  defaults  0  1\n"
	const line = "/dev/a /m ext4 ro 0 0\n"
	entry := &fstabEntry{device: "/dev/a", path: "/m", kind: "ext4", options: "ro"}
	for name, test := range map[string]struct {
		before string
		entry  *fstabEntry
		after  string
	}{
		"added":               {others, entry, others + line},
		"no final newline":    {"# a note", entry, "# a note\n" + line},
		"its spacing stays":   {"/dev/a\t/m/\text4\tro\n", entry, "/dev/a\t/m/\text4\tro\n"},
		"replaced in place":   {"/dev/b /m xfs rw 0 0\n" + others, entry, line + others},
		"repeats go":          {line + others + "/dev/b /m xfs\n", entry, line + others},
		"a comment is none":   {"#" + line, entry, "#" + line + line},
		"removed":             {line + others + line, nil, others},
		"nothing to remove":   {others, nil, others},
		"a longer path stays": {"/dev/a /m/n ext4\n", nil, "/dev/a /m/n ext4\n"},
	} {
		changes, err := planFstab(withFile(t, fstabPath, test.before), func(e fstabEntry) bool { return e.path == "/m" }, test.entry)
		if err != nil {
			t.Fatal(err)
		}
		if got := textAfter(t, test.before, changes); got != test.after {
			t.Errorf("%s: got %q, want %q", name, got, test.after)
		}
	}
}
