package datasource

import (
	"slices"
	"strings"
	"testing"

	"trueup/internal/compat/yaml11"
)

func TestSettingsThatNoSourceReads(t *testing.T) {
	var findings yaml11.Findings
	config := findings.Parse(yaml11.Source{Text: []byte(`{datasource_list: [NoCloud, MAAS, None],
datasource: {NoCloud: {seedfrom: a, meta-data: {b: c}}, Ec2: {timeout: 1, strict_id: false}, MAAS: {token_key: d}}}`)})
	ReadSettings(t.Context(), config)
	var unread []string
	config.Unread(func(n *yaml11.Node, _ string) { unread = append(unread, n.Path) })
	if !slices.Equal(unread, []string{"datasource.Ec2.strict_id", "datasource.MAAS.token_key"}) {
		t.Errorf("unread: %q", unread)
	}
	if len(findings.Diagnostics) != 1 || findings.Diagnostics[0].Summary != "The source MAAS is not read" {
		t.Errorf("findings: %v", findings.Diagnostics)
	}
}

func TestHostKeysGoToGCE(t *testing.T) {
	const put = "PUT /computeMetadata/v1/instance/guest-attributes/hostkeys/ssh-ed25519"
	for answer, wantsError := range map[string]bool{"200": false, "403": false, "503": true} {
		p := newPlatform(t, nil, map[string][]string{put: {answer}})
		err := p.gce().PublishHostKey(t.Context(), "ssh-ed25519", "AAAA")
		if (err != nil) != wantsError || p.asked[0] != put+"AAAA" {
			t.Errorf("after a %s: %v, having asked %q", answer, err, p.asked)
		}
	}
}

func TestOpenStackNamesItsDisks(t *testing.T) {
	p := newPlatform(t, nil, map[string][]string{
		"GET /openstack/latest/meta_data.json":                  {`{"uuid": "i"}`},
		"GET /latest/meta-data/block-device-mapping/":           {"ephemeral0"},
		"GET /latest/meta-data/block-device-mapping/ephemeral0": {"/dev/vdb"},
	})
	data, err := p.openStack().Fetch(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(data.MetaData), `"block-device-mapping":{"ephemeral0":"/dev/vdb"}`) {
		t.Errorf("the metadata is %s", data.MetaData)
	}
}
