package cloudconfig_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"trueup/internal/compat/cloudconfig"
	"trueup/test/golden"
)

const expectedCases = "testdata/expected.txtar"

// Each case is user-data for the system that its name starts with. If the name has the word "boot",
// it is translated as at boot, on a machine that has the files of bootImage.
func TestExpectedHCL(t *testing.T) {
	golden.Run(t, expectedCases, func(t *testing.T, name, userData string) string {
		in := input(strings.Fields(name)[0], []byte(userData))
		if strings.Contains(name, " boot") {
			in.Booting = true
			in.InstanceID = "i-1"
			in.Hostname = "192.0.2.7"
			in.Keys = []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB platform"}
			in.VendorData = []byte("#cloud-config\ntimezone: Etc/UTC\n")
			in.Root = bootImage()
		}
		plan := cloudconfig.Translate(in)
		out := t.TempDir()
		if err := plan.Write(out); err != nil {
			t.Fatal(err)
		}
		text := golden.Findings(plan.Diagnostics)
		if in.Booting {
			text += describeBoot(plan)
		}
		return text + golden.Files(t, out)
	})
}

func bootImage() fstest.MapFS {
	return fstest.MapFS{
		"etc/cloud/cloud.cfg":                 {Data: []byte("system_info: {default_user: {name: admin, groups: [adm]}}\n")},
		"etc/ssh/sshd_config":                 {Data: []byte("Port 22\n")},
		"lib/systemd/systemd-timesyncd":       {},
		"var/lib/cloud/scripts/per-boot/tidy": {Mode: 0o755},
	}
}

// describeBoot returns what only a boot uses: the settings, and when each step runs.
func describeBoot(plan *cloudconfig.Plan) string {
	frequencies := map[cloudconfig.Frequency]string{
		cloudconfig.PerInstance: "per instance",
		cloudconfig.PerBoot:     "per boot",
		cloudconfig.Once:        "once",
	}
	text := fmt.Sprintf("settings %+v\n", plan.Settings)
	for _, step := range plan.Steps {
		if !step.Empty() {
			text += fmt.Sprintf("step %s: %s, %s\n", step.Name, step.Stage, frequencies[step.Frequency])
		}
	}
	return text
}

func TestEveryKeyOfTheManualHasACase(t *testing.T) {
	page, err := os.ReadFile("../../../docs/user-data.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, found := strings.Cut(string(page), "| keys | notes |\n")
	if !found {
		t.Fatal("the manual has no table of keys")
	}
	table, _, _ = strings.Cut(table, "\n\n")
	inputs := golden.Inputs(t, "testdata/*.txtar")
	for row := range strings.Lines(table) {
		keys := strings.Split(row, "|")[1]
		for _, key := range regexp.MustCompile(`\w+`).FindAllString(keys, -1) {
			if !strings.Contains(inputs, key+":") {
				t.Errorf("no case uses %s", key)
			}
		}
	}
}
