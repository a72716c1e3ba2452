package datasource

import (
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trueup/internal/compat/yaml11"
	"trueup/internal/mode/boot/network"
	"trueup/test/golden"
)

// withCards adds two cards to a machine's files.
func withCards(files texts) texts {
	maps.Copy(files, texts{
		"/sys/class/net/ens5/type": "1", "/sys/class/net/ens5/address": "02:00:00:00:00:0b",
		"/sys/class/net/ens6/type": "1", "/sys/class/net/ens6/address": "02:00:00:00:00:0a",
	})
	return files
}

// The service lists the second card first, and one that has just been detached.
func ec2WithCards(secondDevice string) answers {
	const macs = "GET /2021-03-23/meta-data/network/interfaces/macs/"
	const first, second = macs + "02:00:00:00:00:0b/", macs + "02:00:00:00:00:0a/"
	all := ec2Answers("U")
	maps.Copy(all, answers{
		macs:                    {"02:00:00:00:00:0a/\n02:00:00:00:00:0b/\n02:00:00:00:00:0c/"},
		first + "device-number": {"0"}, first + "local-ipv4s": {"10.0.0.5\n10.0.0.6"}, first + "subnet-ipv4-cidr-block": {"10.0.0.0/20"},
		second + "device-number": {secondDevice}, second + "local-ipv4s": {"10.0.16.5"}, second + "subnet-ipv4-cidr-block": {"10.0.16.0/20"},
		second + "ipv6s": {"2001:db8::5\n2001:db8::6"}, second + "subnet-ipv6-cidr-blocks": {"2001:db8::/64"},
	})
	return all
}

const (
	hetznerPublic = "instance-id: 7\nnetwork-config: {version: 1, config: [{type: physical, name: eth0, mac_address: '02:00:00:00:00:0b', subnets: [{type: dhcp, ipv4: true}]}]}"
	oracleJSON    = `{"id": "ocid1", "hostname": "h", "ociAdName": "ad", "canonicalRegionName": "r", "metadata": {"user_data": "VQ==", "ssh_authorized_keys": "K\nL\n"}}`
	vultrJSON     = `{"instance-v2-id": "v", "hostname": "", "region": {"regioncode": "EWR"}, "public-keys": ["K"], "user-data": "U", "vendor-data": ["#!V"], "interfaces": [
		{"mac": "02:00:00:00:00:0b", "ipv4": {"additional": [{"address": "192.0.2.9", "netmask": "255.255.255.0"}]}, "ipv6": {"additional": [{"network": "2001:db8::", "prefix": "64"}]}},
		{"mac": "02:00:00:00:00:0a", "mtu": 1450, "ipv4": {"address": "10.1.0.3", "netmask": "255.255.240.0"}}]}`
	scalewayJSON = `{"id": "s", "hostname": "h", "private_ip": null, "mac_address": "02:00:00:00:00:0b", "ssh_public_keys": [{"key": "K"}], "tags": ["x", "AUTHORIZED_KEY=ssh-rsa_L"],
		"public_ips": [{"address": "192.0.2.5", "netmask": "32", "gateway": "62.210.0.1"}, {"address": "192.0.2.6", "netmask": 32},
		{"address": "2001:db8::5", "netmask": "64", "gateway": "fe80::1"}]}`
)

// Each platform's cards are written for systemd-networkd, which shows that the whole configuration is understood.
func TestPlatformNetworks(t *testing.T) {
	platforms := map[string]sourceCase{
		"ec2": {files: texts{"sys_vendor": "Amazon EC2"}, answers: ec2WithCards("1")},
		"azure": {files: texts{"chassis_asset_tag": azureTag, "product_uuid": "a"}, answers: answers{azureIMDS: {`{"network": {"interface": [
			{"macAddress": "02000000000B", "ipv4": {"ipAddress": [{"privateIpAddress": "10.0.0.4"}, {"privateIpAddress": "10.0.0.5"}], "subnet": [{"prefix": "20"}]}},
			{"macAddress": "02000000000A", "ipv4": {"ipAddress": [{"privateIpAddress": "10.1.0.4"}]}, "ipv6": {"ipAddress": [{"privateIpAddress": "fd00::4"}]}}]}}`}}},
		"hetzner": {files: texts{"sys_vendor": "Hetzner", "product_serial": "7"}, answers: answers{
			"GET /hetzner/v1/metadata": {hetznerPublic}, "GET /hetzner/v1/userdata": {"204"},
			"GET /hetzner/v1/metadata/private-networks": {"503", "- {ip: 10.0.0.2, alias_ips: [10.0.0.3], mac_address: 02:00:00:00:00:0a}"},
		}},
		"oracle": {
			files: texts{"chassis_asset_tag": "OracleCloud.com", settingsFile: "datasource: {Oracle: {configure_secondary_nics: true}}"},
			answers: answers{"GET /opc/v2/instance/": {oracleJSON}, "GET /opc/v2/vnics/": {`[{"macAddr": "02:00:00:00:00:0B", "privateIp": "10.0.0.2"},
				{"macAddr": "02:00:00:00:00:0A", "privateIp": "10.0.1.2", "subnetCidrBlock": "10.0.1.0/26"}]`}},
		},
		"vultr":    {files: texts{"sys_vendor": "Vultr"}, answers: answers{"GET /v1.json": {vultrJSON}}},
		"scaleway": {files: texts{"sys_vendor": "Scaleway"}, answers: answers{"GET /conf?format=json": {scalewayJSON}}},
	}
	golden.Run(t, "testdata/networks.txtar", func(t *testing.T, name, _ string) string {
		p := newPlatform(t, withCards(platforms[name].files), platforms[name].answers)
		p.Second *= 100
		data, err := p.Detect(t.Context(), "").Fetch(t.Context(), nil)
		if err != nil || data.Warnings != nil {
			t.Fatal(err, data)
		}
		var findings yaml11.Findings
		config := network.Parse(&findings, name, data.Network, network.Systemd)
		if config == nil {
			t.Fatalf("%s: %v", data.Network, findings.Diagnostics)
		}
		config.Resolve(p.cards(), func(string, string) error { return nil })
		files := network.Systemd.Render(config)
		text := golden.Findings(findings.Diagnostics)
		for _, path := range slices.Sorted(maps.Keys(files)) {
			_, settings, _ := strings.Cut(files[path], "\n")
			text += strings.Join(strings.Fields(settings), " ") + "\n"
		}
		return text
	})
}

func TestClouds(t *testing.T) {
	known := func(id string) *Data {
		d := &Data{Network: []byte("old")}
		d.InstanceID = id
		d.Defaults = []byte("kept")
		return d
	}
	oracle := texts{"chassis_asset_tag": "OracleCloud.com"}
	linode := texts{"sys_vendor": "Linode", "product_serial": "9"}
	akamai := func(userData ...string) answers {
		return answers{"PUT /v1/token": {"502", "expired", "token"}, "GET /v1/instance": {`{"id": 12345678, "region": "r", "type": "g6"}`}, "GET /v1/user-data": userData}
	}
	cloudStack := func(password ...string) answers {
		const meta = "GET /latest/meta-data/"
		return answers{
			meta + "instance-id": {"404", "c"}, meta + "local-hostname": {"h"}, meta + "public-keys": {"K\n"}, "GET /latest/user-data": {"U"},
			"send_my_password": password, "saved_password": {"saved_password"},
		}
	}
	routed := texts{"product_name": "CloudStack KVM Hypervisor", "/proc/net/route": "eth0\t00000000\t0102000A\t0003\t0\t0\t0\t00000000\t0\n"}
	runCases(t, map[string]sourceCase{
		"EC2's cards fail": {
			files: withCards(texts{"sys_vendor": "Amazon EC2"}), answers: ec2WithCards("403"), last: known("i-1"),
			want: `keys=\["K"\] user="U" .*network=old .*has not told.*403`,
		},
		"EC2's cards are not wanted": {
			files:   withCards(texts{"sys_vendor": "Amazon EC2", settingsFile: "datasource: {Ec2: {apply_full_imds_network_config: false}}"}),
			answers: ec2WithCards("1"), want: `network= `,
		},
		"Hetzner's private networks fail": {
			files:   texts{"sys_vendor": "Hetzner", "product_serial": "7"},
			answers: answers{"GET /hetzner/v1/metadata": {hetznerPublic}, "GET /hetzner/v1/userdata": {"#!U"}, "GET /hetzner/v1/metadata/private-networks": {"403"}},
			want:    `user="#!U" .*"eth0".*has not told`,
		},
		"Oracle": {
			files: oracle, need: texts{"Authorization": "Bearer Oracle"}, answers: answers{"GET /opc/v2/instance/": {"429", oracleJSON}},
			want: `^oracle {oracle ocid1  h r ad} keys=\["K" "L"\] user="U"`,
		},
		"Oracle's first version": {files: oracle, answers: answers{"GET /opc/v1/instance/": {oracleJSON}}, want: `{oracle ocid1 `},
		"Oracle's outage":        {files: oracle, answers: answers{"GET /opc/v2/instance/": {"503"}}, want: "fails: .* gave no answer"},
		"Vultr": {
			files: texts{"/proc/cmdline": "ro vultr"}, need: texts{"Metadata-Token": "cloudinit"}, answers: answers{"GET /v1.json": {"404", vultrJSON}},
			want: `^vultr {vultr v  guest ewr } keys=\["K"\] user="U" vendor="#cloud-config-archive.*#!V`,
		},
		"Vultr's bare metal": {
			files:   withCards(texts{"/etc/vultr": ""}),
			answers: answers{"GET /v1.json": {`{"instance-v2-id": "v", "cloud_interfaces": {"version": 1, "config": [{"type": "physical", "mac_address": "02:00:00:00:00:0a"}]}}`}},
			want:    `"name":"ens6"`,
		},
		"Vultr's answer is cut":    {files: texts{"sys_vendor": "Vultr"}, answers: answers{"GET /v1.json": {vultrJSON[:40]}}, want: "fails: v1.json"},
		"Akamai":                   {files: linode, need: texts{"Metadata-Token": "token"}, answers: akamai("VQ=="), want: `^akamai {akamai 12345678 g6  r } keys=\[\] user="U"`},
		"Akamai with no user-data": {files: linode, answers: akamai("404"), want: `{akamai 12345678 .*user=""`},
		"Akamai's outage":          {files: linode, answers: akamai("500"), want: "fails: .* gave no answer"},
		"Akamai without a service": {files: texts{"sys_vendor": "Akamai", "product_serial": "9", "board_serial": "v4=0;v6=0"}, want: `{akamai 9 `},
		"Scaleway": {
			files: texts{"sys_vendor": "Scaleway"}, answers: answers{"GET /conf?format=json": {scalewayJSON}, "GET /user_data/cloud-init": {"429", "U"}},
			host: "169.254.42.42", want: `^scaleway {scaleway s  h  } keys=\["K" "ssh-rsa L"\] user="U" vendor=""`,
		},
		"Scaleway refuses": {
			files: texts{"/var/run/scaleway": ""}, answers: answers{"GET /conf?format=json": {scalewayJSON}, "GET /user_data/cloud-init": {"403"}}, want: "fails: .*403",
		},
		"CloudStack": {
			files:   texts{"product_name": "CloudStack", "/run/systemd/netif/leases/2": "ADDRESS=10.0.0.7\nSERVER_ADDRESS=10.0.0.1\nDOMAINNAME=cs.internal\n"},
			answers: cloudStack("pw"), host: `^http://10.0.0.1:80 .*(10.0.0.1:8080.*){2}`, want: `(?s)^cloudstack {cloudstack c  h.cs.internal  } keys=\["K"\] user="U".*"password": "pw"`,
		},
		"CloudStack with dhclient": {
			files: texts{
				"product_name":                       "CloudStack",
				"/var/lib/dhcp/dhclient.eth0.leases": "  option dhcp-server-identifier 10.0.0.1;\n  option dhcp-server-identifier 10.0.0.2;\n  option domain-name-servers 10.0.0.3;\n",
			},
			answers: cloudStack("saved_password"), last: known("c"), host: "^http://10.0.0.2:80", want: `c  h  } .*defaults=kept warnings=\[\]`,
		},
		"CloudStack's bad password": {files: routed, answers: cloudStack("bad_request"), host: "^http://10.0.2.1:80", want: `user="U".*defaults= .*password server`},
		"CloudStack has no router":  {files: texts{"product_name": "CloudStack"}, want: "fails: neither the name data-server"},
	})
}

func TestScalewayIsAskedFromALowPort(t *testing.T) {
	p := newPlatform(t, texts{"sys_vendor": "Scaleway"}, answers{"GET /conf?format=json": {scalewayJSON}})
	p.Second *= 100
	if got := p.summary(t, nil); strings.Contains(got, "fails") {
		t.Fatal(got)
	}
	if os.Geteuid() == 0 && slices.Max(p.ports) > 1023 {
		t.Errorf("it has asked from the ports %v", p.ports)
	}
}

func TestLXD(t *testing.T) {
	const meta = "#cloud-config\ninstance-id: c1\nlocal-hostname: h\n"
	for name, c := range map[string]struct {
		socket  string
		answers answers
		want    string
	}{
		"new keys win": {socket: "lxd", want: `^lxd {lxd c1  own  } keys=\["K"\] user="new" vendor="V" network=N`, answers: answers{
			"GET /1.0/meta-data": {"500", meta},
			"GET /1.0/config": {`["/1.0/config/user.user-data", "/1.0/config/cloud-init.user-data", "/1.0/config/user.vendor-data",
				"/1.0/config/cloud-init.network-config", "/1.0/config/user.meta-data"]`},
			"GET /1.0/config/user.user-data": {"old"}, "GET /1.0/config/cloud-init.user-data": {"new"}, "GET /1.0/config/user.vendor-data": {"V"},
			"GET /1.0/config/cloud-init.network-config": {"N"}, "GET /1.0/config/user.meta-data": {"{local-hostname: own, public-keys: [K]}"},
		}},
		"Incus":   {socket: "incus", answers: answers{"GET /1.0/meta-data": {meta}, "GET /1.0/config": {"[]"}}, want: `{lxd c1  h .*user=""`},
		"refused": {socket: "lxd", answers: answers{"GET /1.0/meta-data": {meta}, "GET /1.0/config": {"403"}}, want: "fails: .*403"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, texts{"/run/systemd/container": "lxc", "/dev/" + c.socket + "/x": ""}, c.answers)
			p.Second *= 100
			t.Chdir(p.Root) // a socket's path is short
			p.Root = "."
			listener, err := (&net.ListenConfig{}).Listen(t.Context(), "unix", filepath.Join("dev", c.socket, "sock"))
			if err != nil {
				t.Fatal(err)
			}
			server := httptest.NewUnstartedServer(p)
			_ = server.Listener.Close()
			server.Listener = listener
			server.Start()
			defer server.Close()
			if got := p.summary(t, nil); !regexp.MustCompile(c.want).MatchString(got) || p.ports != nil {
				t.Errorf("got  %s\nwant %s, and nothing over TCP", got, c.want)
			}
		})
	}
	runCases(t, map[string]sourceCase{"an agent that never starts": {files: texts{"board_name": "LXD"}, want: "fails: .* gave no answer"}})
}
