package cloudconfig_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/test/mutants"
)

// served has what an #include can fetch.
var served = map[string]string{
	"http://a":    "#cloud-config\ntimezone: UTC",
	"http://loop": "#include\nhttp://loop",
}

func fetchServed(url string, _ bool) ([]byte, error) {
	if text, ok := served[url]; ok {
		return []byte(text), nil
	}
	return nil, errors.New("no answer")
}

func input(system string, data []byte) cloudconfig.Input {
	in := cloudconfig.Input{Name: "u", OS: host.NamedOS(system, "code"), Root: fstest.MapFS{}, Fetch: fetchServed}
	in.UserData = data
	return in
}

// translate returns the findings, what a load says of the states, and all of their files, with single spaces.
func translate(t *testing.T, in cloudconfig.Input) string {
	plan := cloudconfig.Translate(in)
	src := job.NewSource(t.TempDir())
	src.Elsewhere = func(path string) bool { return !strings.HasPrefix(path, src.Path) }
	faults, err := job.WriteTranslation(&plan.States, src)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for _, d := range append(plan.Diagnostics, faults...) {
		fmt.Fprintf(&out, "%s %s:%d %s: %s\n", d.Severity, d.File, d.Line, d.Summary, d.Detail)
	}
	for _, step := range plan.Steps {
		if in.Booting && (!step.Empty() || step.Name == cloudconfig.HostKeysStep) {
			fmt.Fprintf(&out, "%s/%s/%d ", step.Name, step.Stage, step.Frequency)
		}
	}
	if in.Booting {
		fmt.Fprintf(&out, "%+v\n", plan.Settings)
	}
	states, _ := filepath.Glob(src.Path + "/*.hcl")
	assets, _ := filepath.Glob(src.Path + "/files/*")
	for _, path := range append(states, assets...) {
		text, _ := os.ReadFile(path)
		out.Write(text)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

// caseInput reads a case. A line "=== PATH" starts a file of the machine, or its vendor-data or meta-data.
func caseInput(name, text string) cloudconfig.Input {
	sections := strings.Split(text, "\n=== ")
	in := input(strings.Fields(name)[0], []byte(sections[0]))
	in.Booting = strings.Contains(name, " boot:")
	root := fstest.MapFS{}
	if in.Booting {
		in.Hostname = "box"
		in.Program = "/usr/bin/trueup"
		root["bin/bash"] = &fstest.MapFile{}
	}
	for _, section := range sections[1:] {
		file, content, _ := strings.Cut(section, "\n")
		switch file {
		case "vendor-data":
			in.VendorData = []byte(content)
		case "meta-data":
			in.MetaData = []byte(content)
		default:
			root[strings.TrimPrefix(file, "/")] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
	}
	in.Root = root
	return in
}

// Each case is named for a system, and then "boot:" if it is translated as at a boot. Its lines that start with >
// are what the translation must have, and with ! must not. It may have no finding that none of them names.
// At a boot, each step is also given as NAME/STAGE/FREQUENCY.
func TestTranslations(t *testing.T) {
	for _, c := range allCases(t) {
		t.Run(c.Name, func(t *testing.T) { checkCase(t, c) })
	}
}

func allCases(tb testing.TB) (all []txtar.File) {
	for _, name := range []string{"cases", "image", "boot", "keys"} {
		archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
		if err != nil {
			tb.Fatal(err)
		}
		all = append(all, archive.Files...)
	}
	return all
}

func checkCase(t *testing.T, c txtar.File) {
	data, wants, _ := strings.Cut(string(c.Data), "\n> ")
	got := translate(t, caseInput(c.Name, data))
	for want := range strings.Lines("> " + wants) {
		if strings.Contains(got, strings.TrimSpace(want[2:])) != (want[0] == '>') {
			t.Errorf("not met: %s", want)
		}
	}
	findings := regexp.MustCompile(`(error|warning) [^:]*(://\w+)?:\d+ `)
	if len(findings.FindAllString(got, -1)) != len(findings.FindAllString(wants, -1)) {
		t.Error("it has other findings")
	}
	if t.Failed() {
		t.Log(got)
	}
}

func TestAnIncludeWaitsForTheBoothookBeforeIt(t *testing.T) {
	const archive = "#cloud-config-archive\n" +
		`["#cloud-boothook\none", "#include http://a", "#cloud-boothook\ntwo", "#include http://b", "#cloud-boothook\nthree"]`
	in := input("debian", []byte(archive))
	in.Booting = true
	in.RunsBoothooks = true
	var fetched string
	in.Fetch = func(url string, _ bool) ([]byte, error) {
		fetched += url + " "
		return nil, nil
	}
	for round, want := range []string{"", "http://a ", "http://a http://b "} {
		fetched = ""
		plan := cloudconfig.Translate(in)
		hooks := 0
		for _, step := range plan.Steps {
			if strings.HasPrefix(step.Name, "boothook_") {
				hooks++
			}
		}
		if fetched != want || hooks != round+1 || plan.Awaits != (round < 2) {
			t.Errorf("round %d has fetched %q, has %d boothooks, and awaits: %t", round, fetched, hooks, plan.Awaits)
		}
		in.Earlier = plan
	}
}

func TestUnusedImageSettings(t *testing.T) {
	root := fstest.MapFS{
		"etc/cloud/cloud.cfg": {Data: []byte(`{users: [default], log_cfgs: [], cloud_final_modules: [puppet, scripts-user, site_module],
system_info: {distro: debian, paths: {cloud_dir: /srv/cloud}, apt_get_wrapper: {enabled: true}}}`)},
		"etc/cloud/cloud.cfg.d/50-site.cfg": {Data: []byte("puppet: {install: true}\nnetwork: {config: disabled}\ntimezone: UTC\napt_pipelining: 9\n")},
		"etc/cloud/cloud.cfg.d/README":      {Data: []byte("unread: true\n")},
	}
	var got []string
	readNetwork := func(config *yaml11.Node, _ *yaml11.Findings) { config.Get("network").Take() }
	for _, d := range cloudconfig.UnusedImageSettings(host.NamedOS("debian", "code"), root, readNetwork) {
		got = append(got, fmt.Sprintf("%s %s:%d %s", d.Severity, path.Base(d.File), d.Line, d.Summary))
	}
	want := []string{
		"warning 50-site.cfg:4 Invalid apt_pipelining",
		"warning cloud.cfg:2 system_info.paths.cloud_dir is not carried out",
		"warning cloud.cfg:1 The module site_module is not carried out",
		"warning 50-site.cfg:1 puppet is not carried out",
		"warning cloud.cfg:2 system_info.apt_get_wrapper is not carried out",
	}
	if !slices.Equal(got, want) {
		t.Errorf("it names\n%s", strings.Join(got, "\n"))
	}
}

func TestAsPeopleSaveIt(t *testing.T) {
	const clean = "#cloud-config\nwrite_files:\n- path: /a\n  content: |\n    é\nruncmd:\n- echo\n"
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(clean))
	_ = w.Close()
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := translate(t, input("debian", []byte(clean)))
	for _, text := range []string{strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, strings.TrimSpace(clean), wide, packed.String(), strings.Replace(clean, "#c", "# C", 1)} {
		if got := translate(t, input("debian", []byte(text))); got != want {
			t.Errorf("%q gives\n%s\nand not\n%s", text, got, want)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	for _, c := range allCases(f) {
		data, _, _ := strings.Cut(string(c.Data), "\n> ")
		for _, text := range mutants.Of(data, 20) {
			f.Add(text, strings.Contains(c.Name, " boot:"))
		}
	}
	f.Fuzz(func(_ *testing.T, text string, booting bool) {
		name := "debian"
		if booting {
			name += " boot:"
		}
		cloudconfig.Translate(caseInput(name, text))
	})
}
