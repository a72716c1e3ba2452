package unpack

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"trueup/internal/host"
)

func TestNothingEscapes(t *testing.T) {
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
	}
	for name, c := range map[string]struct {
		members []tar.Header
		strip   int
		problem string
	}{
		"parent":            {[]tar.Header{file("a/../../x")}, 0, "would land outside"},
		"absolute":          {[]tar.Header{file("/etc/passwd")}, 0, "would land outside"},
		"absolute link":     {[]tar.Header{link("a", "/etc")}, 0, "leads outside"},
		"link up":           {[]tar.Header{link("a/b", "../..")}, 0, "leads outside"},
		"up after strip":    {[]tar.Header{link("a/b", "../x")}, 1, "leads outside"},
		"link through link": {[]tar.Header{link("here", "."), link("up", "here/..")}, 0, "leads outside"},
		"loop":              {[]tar.Header{link("a", "a")}, 0, "leads outside"},
		"file under link":   {[]tar.Header{link("a", "b"), file("a/x")}, 0, "lies within"},
		"hard link out":     {[]tar.Header{{Name: "a", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}}, 0, "not a file in it"},
		"device":            {[]tar.Header{{Name: "a", Typeflag: tar.TypeBlock}}, 0, "is a device"},
		"link within":       {[]tar.Header{file("a/x"), link("b/c", "../a/x")}, 0, ""},
	} {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, header := range c.members {
			if err := w.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		_, err := List(t.Context(), host.Bytes(packed.Bytes()), Options{Strip: c.strip, MaxSize: 1})
		if (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}
