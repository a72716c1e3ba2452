package lang

import (
	"io/fs"
	"testing"
	"testing/fstest"
)

func TestIsPrivate(t *testing.T) {
	for _, c := range []struct {
		path              string
		states, dir, file fs.FileMode
		private           bool
	}{
		{path: "/home/site/tls/key", states: 0o644, dir: 0o755, file: 0o644},
		{path: "/home/site/tls/key", states: 0o644, dir: 0o755, file: 0o600, private: true},
		{path: "/home/site/tls/key", states: 0o644, dir: 0o755, file: 0o640, private: true},
		{path: "/home/site/tls/key", states: 0o644, dir: 0o700, file: 0o644, private: true},
		{path: "/home/site/tls/key", states: 0o640, dir: 0o750, file: 0o640},
		{path: "/home/site/tls/key", states: 0o600, dir: 0o700, file: 0o600},
		{path: "/etc/tls/key", states: 0o600, dir: 0o755, file: 0o600, private: true},
		{path: "/etc/tls/key", states: 0o600, dir: 0o755, file: 0o644},
		{path: "/etc/closed/tls/key", states: 0o644, dir: 0o755, file: 0o644, private: true},
		{path: "/tmp/made/key", states: 0o644, dir: 0o755, file: 0o644},
	} {
		f := NewFiles(fstest.MapFS{
			"home/site/main.hcl": {Mode: c.states},
			"home/site/tls":      {Mode: fs.ModeDir | c.dir},
			"etc/closed":         {Mode: fs.ModeDir | 0o700},
			"tmp":                {Mode: fs.ModeDir | fs.ModeSticky | 0o777},
			"tmp/made":           {Mode: fs.ModeDir | 0o700},
			"etc/tls":            {Mode: fs.ModeDir | 0o755},
			"etc/closed/tls":     {Mode: fs.ModeDir | 0o755},
			"etc":                {Mode: fs.ModeDir | 0o755},
			FSName(c.path):       {Mode: c.file},
		}, NewSecrets())
		f.RootDir = "/home/site"
		if got := f.IsPrivate("/home/site", c.path); got != c.private {
			t.Errorf("%+v is private: %t", c, got)
		}
	}
}

func TestLooksLikeStates(t *testing.T) {
	for text, want := range map[string]bool{
		`file "a" { content = "b" }`:           true,
		`file "a" { content = "b`:              true,
		"locals {\n a = \n}":                   true,
		`password = "a"`:                       false,
		`password = "a`:                        false,
		"file \"a\" {}\npassword = \"a\"":      false,
		`host "a" { values = { token = "" } }`: false,
		"password: a":                          false,
		`{"password": "a"}`:                    false,
	} {
		if got := LooksLikeStates([]byte(text)); got != want {
			t.Errorf("whether %q looks like states is %t", text, got)
		}
	}
}
