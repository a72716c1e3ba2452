package settings

import (
	"strings"
	"testing"
)

func set(key string, value any) Setting { return Setting{Key: strings.Split(key, "/"), Value: value} }

func TestApply(t *testing.T) {
	for _, c := range []struct {
		format, before, after string
		settings              []Setting
	}{
		{
			"toml",
			"# top\nv = 1 # why\n\n[a]\n  x = \"s\" # note\n  in = {p = 1, q = 2}\n  d.e = 1\n  list = [\n 1,\n]\n\n# about b\n[[b]]\nn = 1\n",
			"# top\nv = 2 # why\nw = true\n\n[a]\n  x = \"s\" # note\n  in = {p = 1}\n  d.e = 1\n  d.f = 2\n  y = ['z']\n\n# about b\n\n[\"x.y\".t]\nk = 0.5\n",
			[]Setting{
				set("v", 2), set("w", true), set("a/x", "s"), set("a/in/q", nil), set("a/d/f", 2), set("a/list", nil),
				set("a/y", []any{"z"}), set("b", nil), set("x.y/t/k", 0.5),
			},
		},
		{"toml", "[a]\r\nx = 1", "top = 1\r\n\r\n[a]\r\nx = 1\r\ny = 2\r\n", []Setting{set("a/y", 2), set("top", 1)}},
		{
			"json",
			"{\n    \"big\": 12345678901234567890,\n    \"a\": {\"x\": 1.0}, // why\n    \"gone\": 1,\n    \"z\": 1 // last\n}\n",
			"{\n    \"big\": 12345678901234567890,\n    \"a\": {\"x\": 1.0, \"y\": \"<\"}, // why\n    \"z\": 1, // last\n    \"n\": {\n        \"k\": true\n    }\n}\n",
			[]Setting{set("a/x", 1), set("a/y", "<"), set("gone", nil), set("n/k", true)},
		},
		{"json", "", "{\n  \"a\": 1\n}\n", []Setting{set("a", 1)}},
		{
			"yaml",
			"# top\nz: 1 # why\nlist:\n- a\nmap:\n  k: 'v'\n  gone: 1\nempty:\n---\nsecond: 1\n",
			"# top\nz: 2 # why\nlist:\n- a\nmap:\n  k: 'v'\n  s: \"yes\"\nempty:\n  k: \"1\"\n---\nsecond: 1\n",
			[]Setting{set("z", 2), set("map/k", "v"), set("map/gone", nil), set("map/s", "yes"), set("empty/k", "1")},
		},
		{"yaml", "a: 1\nb: 2\n# c: 5\n\n# about d\nd: 3\n", "a: 1\n# c: 5\n\n# about d\nd: 3\n", []Setting{set("b", nil)}},
		{"toml", "ratio = 1.5\n", "ratio = 2.0\n", []Setting{set("ratio", int64(2))}},
		{"ini", "k: v\nq = \"x\" ; why\ngone: 1\n", "k: w\nq = \"p ;q\" ; why\n", []Setting{set("k", "w"), set("q", "p ;q"), set("gone", nil)}},
		{"yaml", "# only this", "# only this\na: 1\n", []Setting{set("a", 1)}},
		{
			"ini",
			"\ufeff; top\r\n[a]\r\nx = 1 ; why\r\nq = \"v\"\r\n;y = 0\r\n\r\n[old]\r\nk = 1\r\n",
			"\ufefft = 1\r\n; top\r\n[a]\r\nx = 2 ; why\r\nq = \"v\"\r\ny = a;b\r\n;y = 0\r\n\r\n[new]\r\nk = true\r\n",
			[]Setting{set("a/x", 2), set("a/q", "v"), set("a/y", "a;b"), set("old", nil), set("new/k", true), set("t", 1)},
		},
		{
			"env",
			"export A='x y' # why\nB=\"one\nC=inside\"\nD=\"$HOME\"\r\nE=1\n#F=1",
			"export A='x y' # why\nB=\"2\"\nD=\"\\$HOME\"\r\n#F=1\nC=\"\\`a\\` \\\"b\\\"\"\nF=\"\"\n",
			[]Setting{set("A", "x y"), set("C", "`a` \"b\""), set("B", 2), set("D", "$HOME"), set("E", nil), set("F", "")},
		},
	} {
		got, err := Apply(c.format, c.before, c.settings)
		if err != nil || got != c.after {
			t.Errorf("%s: %v\n got %q\nwant %q", c.format, err, got, c.after)
		}
		if again, err := Apply(c.format, got, c.settings); err != nil || again != got {
			t.Errorf("%s: a second edit gave %q, %v", c.format, again, err)
		}
	}
}

func TestWhatCannotBeEditedIsRefused(t *testing.T) {
	for _, c := range []struct{ format, text, key, problem string }{
		{"yaml", "a: &x\n  k: 1\nb: *x\n", "a/k", "would not give the right values"},
		{"json", `{"k": 1, "k": 1}`, "k", "would not give the right values"},
		{"json", `{"k": }`, "k", "line 1"},
		{"json", `[]`, "k", "does not hold a JSON object"},
		{"toml", "a = 1\nb =\n", "a", "line 2"},
		{"toml", "[log]\nlevel = 1\n", "log", "holds keys"},
		{"yaml", "list: [a]\n", "list/0", "is a list"},
		{"env", "A=1; B=2\n", "A", "more on it than one value"},
		{"env", "A=1 B=2\n", "A", "more on it than one value"},
		{"env", "A=(a\n b)\n", "A", "more on it than one value"},
		{"ini", "k = 1\n  a = 1\n", "k", "several lines"},
		{"ini", "[a]\nk = 1\n", "k", "has it in a section"},
		{"ini", "K = 1\n", "k", "take for the same key"},
		{"yaml", "a: &x\n  k: 1\nb: *x\n", "b/k", "come from an alias"},
		{"systemd", "[Service]\nEnvironment=A=1\nEnvironment=B=1\n", "Service/Environment", "give a list"},
		{"systemd", "[Unit]\n[Service]\n", "Nice", "only in a section"},
		{"sshd", "Port 22\nPort 23\n", "port", "give a list"},
		{"ini", "k=a\nk=b\n", "k", "more than once"},
		{"toml", "a = 1\n", "a/k", "holds a value and not keys"},
	} {
		if _, err := Apply(c.format, c.text, []Setting{set(c.key, 2)}); err == nil || !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s %q: the error is %v", c.format, c.text, err)
		}
	}
}

func TestWhatAFormatCannotHoldIsRefused(t *testing.T) {
	for _, c := range []struct {
		format   string
		settings []Setting
		problem  string
	}{
		{"toml", []Setting{set("a", nil), set("a/b", 1)}, "a.b is both set and removed"},
		{"env", []Setting{set("a-b", 1)}, "a name has only letters"},
		{"env", []Setting{set("A", "x\ny")}, "cannot hold a newline"},
		{"ini", []Setting{set("a", []any{1})}, "join a list first"},
		{"ini", []Setting{set("a/b/c", 1)}, "only sections and keys"},
		{"ini", []Setting{set("#a", 1)}, "a key cannot hold"},
		{"ini", []Setting{set("a]/b", 1)}, "a section's name cannot hold ]"},
		{"environment", []Setting{set("A", "x#y")}, "no way to quote it"},
		{"sshd", []Setting{set("Banner", "a #b")}, "start of a comment"},
		{"sshd", []Setting{set("User ada/X11Forwarding", true)}, "one of sshd's keywords"},
		{"samba", []Setting{set("a/comment", "x  y")}, "one space"},
		{"systemd", []Setting{set("Service/ExecStart", "a\nb")}, "cannot hold a newline"},
		{"env", []Setting{words("A", "a b", "")}, "an item of its own"},
		{"ini", []Setting{set("a", "x ")}, "cannot start or end with a space"},
	} {
		if err := (File{Format: c.format}).Check(c.settings); err == nil || !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s %v: the error is %v", c.format, c.settings, err)
		}
	}
}
