package datasource

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// platform is a machine with some files, all of whose services are one server on loopback.
type platform struct {
	*Machine
	mu sync.Mutex
	// answers are by "METHOD URI". A number is a status. Each is used once, but for the last.
	answers map[string][]string
	// need are the headers without which a GET gets a 401.
	need  map[string]string
	asked []string
	// guestInfo has the variables of VMware's tools, of which the image has only vmtoolsd. ran are the other commands.
	guestInfo map[string]string
	ran       []string
	// hosts are the addresses that have been asked for, before they became the server's. ports are the clients'.
	hosts    []string
	ports    []int
	previous string
}

func newPlatform(t *testing.T, files map[string]string, answers map[string][]string) *platform {
	p := &platform{answers: answers}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.Machine = &Machine{
		Root: t.TempDir(), Second: 2 * time.Millisecond, DefaultUser: "debian",
		Address: func(url string) string {
			p.hosts = append(p.hosts, url)
			return regexp.MustCompile(`^https?://[^/]*`).ReplaceAllString(url, server.URL)
		},
		Run:        p.run,
		LookupHost: func(context.Context, string) ([]string, error) { return nil, errors.New("no such host") },
		Getenv:     func(string) string { return "" },
		Mount:      func(device string, read func(string) error) error { return read(device) },
	}
	for name, text := range files {
		if !strings.HasPrefix(name, "/") {
			name = "/sys/class/dmi/id/" + name
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(p.path(name)), 0o755), os.WriteFile(p.path(name), []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func (p *platform) run(ctx context.Context, argv ...string) (string, error) {
	switch argv[0] {
	case "openssl":
		return run(ctx, argv...)
	case "vmtoolsd":
		verb, rest, _ := strings.Cut(argv[2], " guestinfo.")
		key, value, _ := strings.Cut(rest, " ")
		if verb == "info-set" {
			p.guestInfo[key] = value
		}
		switch value, has := p.guestInfo[key]; {
		case !has:
			return "", errors.New("exit status 1: No value found")
		case value == "fails":
			return "", errors.New("exit status 1: Failed sending message to VMware")
		default:
			return value + "\n", nil
		}
	}
	p.ran = append(p.ran, strings.Join(argv, " "))
	return "", errAbsent
}

func (p *platform) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := r.Method + " " + r.RequestURI
	if request := r.Header.Get("DomU_Request"); request != "" {
		key = request
	}
	if client, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		p.ports = append(p.ports, int(client.Port()))
	}
	body, _ := io.ReadAll(r.Body)
	p.asked = append(p.asked, key+string(body))
	answer := "404"
	if queue := p.answers[key]; queue != nil {
		answer = queue[0]
		p.answers[key] = queue[min(1, len(queue)-1):]
	}
	for name, value := range p.need {
		if r.Method == http.MethodGet && r.Header.Get(name) != value {
			answer = "401"
		}
	}
	var status int
	_, _ = fmt.Sscan(answer, &status)
	if len(answer) == 3 && status >= 200 {
		w.WriteHeader(status)
		return
	}
	_, _ = io.WriteString(w, answer)
}

func (p *platform) summary(t *testing.T, last *Data) string {
	source := p.Detect(t.Context(), p.previous)
	if source == nil {
		return "none"
	}
	d, err := source.Fetch(t.Context(), last)
	if err != nil {
		return source.Name + " fails: " + err.Error()
	}
	return fmt.Sprintf("%s %v keys=%q user=%q vendor=%q network=%s defaults=%s warnings=%q",
		source.Name, d.Cloud, d.Keys, d.UserData, d.VendorData, oneLine(d.Network), d.Defaults, d.Warnings)
}

// oneLine takes the layout out of JSON.
func oneLine(text []byte) []byte {
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return text
	}
	return compact.Bytes()
}

// sourceCase is a platform, and a pattern for the summary of what it gives.
type sourceCase struct {
	files, need, guestInfo map[string]string
	answers                answers
	last                   *Data
	previous, want         string
	// host is a pattern for the addresses that are asked.
	host string
	// outage means that it waits for a service in vain, and succeeds all the same.
	outage bool
}

func runCases(t *testing.T, cases map[string]sourceCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPlatform(t, c.files, c.answers)
			p.need = c.need
			p.guestInfo = c.guestInfo
			p.previous = c.previous
			// Where it is to succeed, its patience must outlast a busy machine.
			if !strings.Contains(c.want, "fails") && !c.outage {
				p.Second = 200 * time.Millisecond
			}
			if got := p.summary(t, c.last); !regexp.MustCompile(c.want).MatchString(got) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if c.answers == nil && p.asked != nil {
				t.Errorf("it has asked for %s", p.asked)
			}
			if !regexp.MustCompile(c.host).MatchString(strings.Join(p.hosts, " ")) {
				t.Errorf("it has asked %s", p.hosts)
			}
		})
	}
}

type (
	answers = map[string][]string
	texts   = map[string]string
)

func ec2Answers(userData ...string) answers {
	const meta = "GET /2021-03-23/meta-data/"
	return answers{
		"PUT /latest/api/token": {"503", "expired", "token"}, meta + "instance-id": {"i-1"}, meta + "local-hostname": {"500", "ip-1.internal"}, meta + "placement/region": {"r"},
		meta + "public-keys/": {"0=mine"}, meta + "public-keys/0/openssh-key": {"K"}, "GET /2021-03-23/user-data": userData,
	}
}

const (
	azureTag  = "7783-7084-3265-9085-8269-3286-77"
	azureIMDS = "GET /metadata/instance?api-version=2021-08-01&extended=true"
	ovf       = `<ns0:Environment xmlns:ns0="a" xmlns:ns1="b"><ns1:ProvisioningSection><ns1:LinuxProvisioningConfigurationSet><ns1:HostName>vm</ns1:HostName>
<ns1:UserName>admin</ns1:UserName><ns1:CustomData>VQ==</ns1:CustomData><ns1:DisableSshPasswordAuthentication>true</ns1:DisableSshPasswordAuthentication>
</ns1:LinuxProvisioningConfigurationSet></ns1:ProvisioningSection></ns0:Environment>`
)

func TestSources(t *testing.T) {
	amazon := texts{"product_uuid": "45E12AEC-DCD1-B213-94ED-012345ABCDEF", "product_serial": "ec2ae145"}
	token := texts{"X-aws-ec2-metadata-token": "token"}
	hetzner := "instance-id: 7\nhostname: h\npublic-keys: [K]\nvendor_data: V\nnetwork-config: {version: 1, config: [{mac_address: 52:54:00:12:34:56}]}"
	runCases(t, map[string]sourceCase{
		"nothing names one":      {files: texts{"sys_vendor": "QEMU", "product_uuid": "ec2e1916-0000"}, want: "^none$"},
		"a container has no DMI": {files: texts{"sys_vendor": "Amazon EC2", "/run/systemd/container": "x"}, want: "^none$"},
		"a volume": {
			files: texts{"sys_vendor": "Amazon EC2", "/dev/disk/by-label/CIDATA/meta-data": "\ufeffinstance-id: 0123\r\npublic-keys: {a: [K]}", "/dev/disk/by-label/CIDATA/user-data": ""},
			want:  `nocloud {nocloud 0123 .*keys=\["K"\] user=""`,
		},
		"half a seed": {files: texts{"/var/lib/cloud/seed/nocloud/user-data": "U"}, want: "fails: meta-data: .*needs both"},
		"a seed in SMBIOS": {
			files:   texts{"product_serial": "ds=nocloud;s=http://seed/__dmi.chassis-serial-number__;h=name;i=id", "chassis_serial": "9"},
			answers: answers{"GET /9/meta-data": {"502", "{}"}, "GET /9/user-data": {"U"}}, want: `{nocloud id  name  } keys=\[\] user="U"`,
		},
		"a seed on the command line": {
			files:   texts{"/proc/cmdline": "ro 'ds=nocloud-net;s=http://seed/%s?t=1'"},
			answers: answers{"GET /meta-data?t=1": {"{}"}, "GET /user-data?t=1": {"U"}, "GET /network-config?t=1": {"503"}}, want: "fails: .* gave no answer",
		},
		"a config drive": {
			files: texts{
				"product_name": "OpenStack Nova", "/dev/disk/by-label/config-2/openstack/latest/meta_data.json": `{"uuid": "u", "public_keys": {"a": "K"}}`,
				"/dev/disk/by-label/config-2/openstack/latest/vendor_data.json": `{"cloud-init": "V"}`,
			},
			want: `configdrive {openstack u .*keys=\["K"\] user="" vendor="V"`,
		},
		"OpenStack": {
			files:   texts{"chassis_asset_tag": "HUAWEICLOUD"},
			answers: answers{"GET /openstack/2018-08-27/meta_data.json": {"429", `{"uuid": "u"}`}, "GET /openstack/2018-08-27/network_data.json": {"N"}}, want: `user="" .*network=N`,
		},
		"OpenStack's outage": {
			files:   texts{"product_name": "OpenStack Nova"},
			answers: answers{"GET /openstack/2018-08-27/meta_data.json": {`{"uuid": "u"}`}, "GET /openstack/2018-08-27/user_data": {"503"}}, want: "fails: .* gave no answer",
		},
		"a proxy's page":        {files: texts{"product_name": "OpenStack Nova"}, answers: answers{"GET /openstack/latest/meta_data.json": {"<html>"}}, want: "fails: meta_data.json"},
		"EC2":                   {files: amazon, need: token, answers: ec2Answers(base64.StdEncoding.EncodeToString([]byte("#!U"))), want: `{aws i-1  ip-1.internal r } keys=\["K"\] user="#!U"`},
		"EC2 with no user-data": {files: amazon, need: token, answers: ec2Answers("404"), want: `user=""`},
		"EC2's outage":          {files: amazon, need: token, answers: ec2Answers("503"), want: "fails: .* gave no answer"},
		"EC2 reversed off":      {files: amazon, answers: answers{"PUT /latest/api/token": {"403", "token"}}, want: "fails: get a token: .*403"},
		"GCE": {
			files: texts{"product_name": "Google Compute Engine"}, need: texts{"Metadata-Flavor": "Google"},
			answers: answers{
				"GET /computeMetadata/v1/instance/id": {"503", "12"}, "GET /computeMetadata/v1/instance/zone": {"p/1/zones/us-east1-b"}, "GET /computeMetadata/v1/instance/hostname": {"h"},
				"GET /computeMetadata/v1/instance/attributes/?recursive=True": {`{"user-data": "VQ==", "user-data-encoding": "base64", "block-project-ssh-keys": "TRUE",
					"ssh-keys": "debian:K\nother:O\ncloudinit:E google-ssh {\"expireOn\":\"2018-12-04T20:12:00+0000\"}"}`},
				"GET /computeMetadata/v1/project/attributes/?recursive=True": {`{"ssh-keys": "debian:P"}`},
			},
			want: `{gce 12  h us-east1 us-east1-b} keys=\["K"\] user="U"`,
		},
		"Azure": {
			files: texts{"chassis_asset_tag": azureTag, "product_uuid": "AABB-CCDD", "/dev/sr0/ovf-env.xml": ovf}, need: texts{"Metadata": "true"},
			answers: answers{azureIMDS: {"404", "410", "400"}, "GET /metadata/instance?api-version=2019-06-01": {`{"compute": {"location": "l", "publicKeys": [{"keyData": "K"}], "userData": "WA=="}}`}},
			want:    `(?s){azure aabb-ccdd  vm l } keys=\["K"\] user="U".*"ssh_pwauth": false.*"name": "admin"`,
		},
		"Azure once its disc is gone": {
			files: texts{"chassis_asset_tag": azureTag, "product_uuid": "AABB-CCDD"}, answers: answers{azureIMDS: {"{}"}},
			last: func() *Data {
				d := &Data{}
				d.InstanceID = "bbaa-ddcc"
				d.UserData = []byte("U")
				return d
			}(), want: `{azure bbaa-ddcc .*user="U"`,
		},
		"Hetzner": {
			files:   texts{"sys_vendor": "Hetzner", "product_serial": "7"},
			answers: answers{"GET /hetzner/v1/metadata": {"404", hetzner}, "GET /hetzner/v1/userdata": {"204"}}, want: `{hetzner 7  h  } keys=\["K"\] user="" vendor="V" .*"52:54:00:12:34:56"`,
		},
		"Hetzner's 404":  {files: texts{"sys_vendor": "Hetzner", "product_serial": "7"}, answers: answers{"GET /hetzner/v1/metadata": {hetzner}}, want: "fails: .* gave no answer"},
		"another server": {files: texts{"sys_vendor": "Hetzner", "product_serial": "8"}, answers: answers{"GET /hetzner/v1/metadata": {hetzner}}, want: "fails: .*server 7"},
		"DigitalOcean": {
			files: texts{"sys_vendor": "DigitalOcean"},
			answers: answers{"GET /metadata/v1.json": {"404", `{"droplet_id": 5, "user_data": "U", "interfaces": {"public": [{"mac": "m", "ipv4": {"ip_address": "192.0.2.5",
				"netmask": "255.255.255.0", "gateway": "192.0.2.1"}}]}}`}},
			want: `{digitalocean 5 .*user="U".*"address":"192.0.2.5/255.255.255.0","gateway":"192.0.2.1"`,
		},
	})
}

func TestAzureIsToldOfReadiness(t *testing.T) {
	p := newPlatform(t, map[string]string{"chassis_asset_tag": azureTag}, answers{
		"GET /machine/?comp=goalstate": {"500", `<GoalState><Incarnation>1</Incarnation><Container><ContainerId>c</ContainerId>
			<RoleInstanceList><RoleInstance><InstanceId>i&amp;</InstanceId></RoleInstance></RoleInstanceList></Container></GoalState>`},
		"POST /machine?comp=health": {"503", "200"},
	})
	p.need = map[string]string{"x-ms-version": "2012-11-30"}
	p.Second = 50 * time.Millisecond
	if err := p.Detect(t.Context(), "").Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	if last := p.asked[len(p.asked)-1]; len(p.asked) != 4 || !strings.Contains(last, "<ContainerId>c<") || !strings.Contains(last, "<InstanceId>i&amp;</InstanceId><Health><State>Ready") {
		t.Errorf("it has sent %q", p.asked)
	}
}
