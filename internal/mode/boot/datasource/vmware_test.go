package datasource

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"
)

func packed(text string) string {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(buffer.Bytes())
}

const environment = `<?xml version="1.0"?><Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:oe="http://schemas.dmtf.org/ovf/environment/1">
<PropertySection><Property oe:key="hostname" oe:value="h"/><Property oe:key="instance-id" oe:value=""/><Property oe:key="user-data" oe:value="VQ=="/>
<Property oe:key="public-keys" oe:value="K"/><Property oe:key="password" oe:value="p&amp;w"/><Property oe:key="network-config" oe:value="Tg=="/></PropertySection>
<Entity oe:id="sibling"><PropertySection><Property oe:key="hostname" oe:value="other"/></PropertySection></Entity></Environment>`

func TestVMwareAndOVF(t *testing.T) {
	vmware := texts{"product_name": "VMware7,1", "product_uuid": "AB-CD"}
	const wholeOVF = `(?s)^ovf {ovf iid-dsovf  h  } keys=\["K"\] user="U" vendor="" network=N .*"password": "p&w"`
	runCases(t, map[string]sourceCase{
		"no variables":       {files: vmware, want: "^none$"},
		"another hypervisor": {files: texts{"product_name": "KVM"}, guestInfo: texts{"userdata": "U"}, want: "^none$"},
		"guestinfo": {
			files: vmware,
			guestInfo: texts{
				"metadata":          packed("instance-id: i\nlocal-hostname: h\npublic-keys-data: K\nnetwork: {version: 2, ethernets: {e: {macaddress: 52:54:00:12:34:56}}}"),
				"metadata.encoding": "gz+b64", "userdata": "VQ==", "userdata.encoding": "base64", "vendordata": "V", "ovfEnv": environment,
			},
			want: `^vmware {vmware i  h  } keys=\["K"\] user="U" vendor="V" network=.*"52:54:00:12:34:56"`,
		},
		"an encoded network": {files: vmware, guestInfo: texts{"metadata": `{"network": "Tg==", "network.encoding": "b64"}`}, want: `{vmware ab-cd .*network=N `},
		"only user-data":     {files: vmware, guestInfo: texts{"userdata": "U"}, want: `{vmware ab-cd .*user="U"`},
		"a wrong encoding":   {files: vmware, guestInfo: texts{"userdata": "#!", "userdata.encoding": "b64"}, want: "fails: guestinfo.userdata"},
		"the tool fails":     {files: vmware, guestInfo: texts{"metadata": "{}", "userdata": "fails"}, want: "fails: .*Failed sending"},
		"OVF in guestinfo":   {files: vmware, guestInfo: texts{"ovfEnv": environment}, want: wholeOVF},
		"OVF on a disc":      {files: texts{"/dev/sr1/OVF_ENV.XML": environment, "/sys/class/block/sr1/size": "700"}, want: wholeOVF},
		"a large disc":       {files: texts{"/dev/sr0/ovf-env.xml": environment, "/sys/class/block/sr0/size": "2000000"}, want: "^none$"},
		"OVF that is cut":    {files: texts{"/var/lib/cloud/seed/ovf/ovf-env.xml": environment[:200]}, want: "fails: the OVF environment"},
		"OVF with seedfrom": {
			files:   texts{"/var/lib/cloud/seed/ovf/ovf-env.xml": strings.Replace(environment, `"password" oe:value="p&amp;w"`, `"seedfrom" oe:value="http://seed/"`, 1)},
			answers: answers{"GET /meta-data": {"instance-id: s"}, "GET /user-data": {"S"}}, want: `{ovf s  h .*user="S"`,
		},
	})
}

func TestRedactedGuestInfoLastsOverBoots(t *testing.T) {
	for _, keys := range []string{"userdata", "[userdata, metadata]"} {
		p := newPlatform(t, texts{"product_name": "VMware7,1", "/proc/net/route": "lo\t00000000\t00000000\t0001\t0\t0\t0\t00000000\t0\n"}, nil)
		p.guestInfo = texts{"metadata": "instance-id: i\nwait-on-network: {ipv4: true}\nredact: " + keys, "userdata": "U", "ovfEnv": environment}
		source := p.Detect(t.Context(), "")
		data, err := source.Fetch(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := source.Complete(t.Context(), data); err != nil {
			t.Fatal(err)
		}
		if p.guestInfo["userdata"] != "---" || p.guestInfo["local-ipv4"] != "127.0.0.1" || !strings.Contains(string(data.MetaData), `"local-ipv4":"127.0.0.1"`) {
			t.Errorf("the variables are %q, and the metadata is %s", p.guestInfo, data.MetaData)
		}
		p.previous = source.Name
		if got := p.summary(t, data); !strings.HasPrefix(got, "vmware {vmware i ") || !strings.Contains(got, `user="U"`) {
			t.Errorf("with %s redacted, the next boot has %s", keys, got)
		}
	}
}
