// Package datasource finds out which platform a machine is on, and asks that for the instance's data.
// Nothing is contacted that DMI, a volume's label or the kernel's command line has not named.
package datasource

import (
	"cmp"
	"context"
	"encoding/base64"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
)

// Data is what a source has said. Its JSON is a stored format.
type Data struct {
	cloudconfig.Instance
	// Network is in any of the formats, or empty for DHCP.
	Network []byte `json:"network"`
	// Warnings name what the source has given and we do not carry out.
	Warnings []string `json:"warnings"`
}

// Source is a platform that has been found.
type Source struct {
	Name string
	// Remote means that it is asked over the network. With LinkLocal, that has no DHCP until then.
	Remote, LinkLocal bool
	// Fetch is given what the last boot has learnt, or nil. It never makes up for an answer that it lacks.
	Fetch func(ctx context.Context, last *Data) (*Data, error)
	// Ready, if set, tells the platform that the machine can be used.
	Ready func(ctx context.Context) error
}

// Machine is where sources are looked for. Tests have one of their own.
type Machine struct {
	// Root is the directory that stands for /.
	Root string
	// Address turns a metadata service's URL into the one to use.
	Address func(url string) string
	// Mount calls read with the directory of a volume.
	Mount func(device string, read func(dir string) error) error
	// Second is the unit of every pause and deadline.
	Second time.Duration
	// DefaultUser is the image's, whose keys GCE names.
	DefaultUser string
}

// This returns the real machine.
func This(defaultUser string) *Machine {
	return &Machine{Root: "/", Address: func(url string) string { return url }, Mount: mount, Second: time.Second, DefaultUser: defaultUser}
}

func (m *Machine) path(name string) string { return filepath.Join(m.Root, name) }

func (m *Machine) exists(name string) bool {
	_, err := os.Stat(m.path(name))
	return err == nil
}

// hardware reads what tells of the machine. In a container that would be its host's, so it is not read.
func (m *Machine) hardware(name string) string {
	if slices.ContainsFunc([]string{"/run/systemd/container", "/.dockerenv", "/run/.containerenv"}, m.exists) {
		return ""
	}
	text, _ := os.ReadFile(m.path(name)) // what is missing names nothing
	return strings.TrimSpace(string(text))
}

func (m *Machine) dmi(field string) string { return m.hardware("/sys/class/dmi/id/" + field) }

// Argument returns the value of one on the kernel's command line.
func (m *Machine) Argument(name string) (value string) {
	for word := range strings.FieldsSeq(m.hardware("/proc/cmdline")) {
		if given, ok := strings.CutPrefix(strings.Trim(word, `"'`), name+"="); ok {
			value = strings.Trim(given, `"'`)
		}
	}
	return value
}

// volume returns the device that has a label in either case, or "".
func (m *Machine) volume(label string) string {
	for _, name := range []string{"/dev/disk/by-label/" + label, "/dev/disk/by-label/" + strings.ToUpper(label)} {
		if m.exists(name) {
			return m.path(name)
		}
	}
	return ""
}

// Detect returns the machine's source, or nil.
func (m *Machine) Detect() *Source {
	named, _, _ := strings.Cut(strings.ToLower(cmp.Or(m.Argument("ds"), m.Argument("ci.ds"))), ";")
	product := m.dmi("product_name")
	tag := m.dmi("chassis_asset_tag")
	serial := m.dmi("product_serial")
	uuid := strings.ToLower(m.dmi("product_uuid"))
	openStack := []string{"OpenStack Nova", "OpenStack Compute"}
	candidates := []struct {
		name   string
		found  bool
		source func() *Source
	}{
		{"nocloud", m.hasNoCloud(), m.noCloud},
		{"configdrive", m.volume("config-2") != "", m.configDrive},
		{"azure", tag == "7783-7084-3265-9085-8269-3286-77", m.azure},
		{"gce", product == "Google Compute Engine" || product == "Google" || strings.HasPrefix(serial, "GoogleCloud-"), m.gce},
		{"hetzner", m.dmi("sys_vendor") == "Hetzner", m.hetzner},
		{"digitalocean", m.dmi("sys_vendor") == "DigitalOcean", m.digitalOcean},
		{"openstack", slices.Contains(openStack, product) ||
			slices.Contains(append(openStack, "OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD", "Samsung Cloud Platform"), tag), m.openStack},
		// One UUID in 4,096 starts so by chance. Amazon's also has it as the serial, or says who it is.
		{"ec2", strings.HasPrefix(m.hardware("/sys/hypervisor/uuid"), "ec2") || m.dmi("sys_vendor") == "Amazon EC2" ||
			((strings.HasPrefix(uuid, "ec2") || strings.HasPrefix(swapUUID(uuid), "ec2")) && strings.HasPrefix(strings.ToLower(serial), "ec2")), m.ec2},
	}
	for _, c := range candidates {
		if strings.TrimSuffix(named, "-net") == c.name || (named == "" && c.found) {
			source := c.source()
			source.Name = c.name
			return source
		}
	}
	return nil
}

// swapUUID turns the bytes of the first three groups round, as older kernels show them.
func swapUUID(uuid string) string {
	groups := strings.Split(uuid, "-")
	for i := range min(len(groups), 3) {
		turned := ""
		for pair := range slices.Chunk([]byte(groups[i]), 2) {
			turned = string(pair) + turned
		}
		groups[i] = turned
	}
	return strings.Join(groups, "-")
}

const linkLocal = "http://169.254.169.254"

// linkLocals has the address of both families, that of IPv6 for each link.
func linkLocals() []string {
	all := []string{linkLocal}
	links, _ := net.Interfaces() // then there is only IPv4's
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			all = append(all, "http://[fe80::a9fe:a9fe%25"+link.Name+"]")
		}
	}
	return all
}

// perhapsBase64 decodes user-data that some tool has encoded once too often. No header is valid base64.
func perhapsBase64(data []byte) []byte {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(data))); err == nil {
		return decoded
	}
	return data
}

func newData(cloud host.Cloud) *Data { return &Data{Instance: cloudconfig.Instance{Cloud: cloud}} }
