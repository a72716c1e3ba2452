package langpkg

import "testing"

func TestParse(t *testing.T) {
	for _, c := range []struct {
		tool Tool
		text string
		want Want
	}{
		{Pip, "Zope.Interface__x", Want{Name: "zope-interface-x"}},
		{Pip, "a[b, c] >= 1.2, <2 ; os_name == 'posix'", Want{Name: "a", Extras: "b,c", Version: ">=1.2,<2", Marker: "os_name == 'posix'"}},
		{Pip, "a==1!2.*", Want{Name: "a", Version: "==1!2.*"}},
		{Npm, "@a/b@>=1 <2 || 3", Want{Name: "@a/b", Version: ">=1 <2 || 3"}},
		{Npm, "JSONStream", Want{Name: "JSONStream"}},
		{Gem, "a_b:~> 1.2, != 1.3", Want{Name: "a_b", Version: "~> 1.2,!= 1.3"}},
	} {
		if got, err := c.tool.Parse(c.text); err != nil || got != c.want {
			t.Errorf("%s %q gives %#v, %v", c.tool, c.text, got, err)
		}
	}
}

func TestParseRefusesWhatIsNoName(t *testing.T) {
	for _, tool := range []Tool{Pip, Npm, Gem} {
		for _, text := range []string{
			"", "-r", "--index-url=x", "./a", "/a", "a/b", "a b", "a\n-e .", "a@file:/b", "https://a.test/b", "@a/../b", "a==1 --pre",
			"a.whl", "a.tgz", "a@b.tar.gz", "a.gem",
		} {
			if got, err := tool.Parse(text); err == nil {
				t.Errorf("%s takes %q as %#v", tool, text, got)
			}
		}
	}
}

func TestLoginsAreTakenOutAndHidden(t *testing.T) {
	var options Options
	if got := options.TakeLogin("https://ann:p%40ss%20word@a.test/simple"); got != "https://a.test/simple" {
		t.Errorf("the URL is %q", got)
	}
	options.TakeLogin("https://token@b.test")
	const want = "ann (sensitive) (sensitive) (sensitive)"
	if got := options.hide("ann p@ss word p%40ss+word token"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
