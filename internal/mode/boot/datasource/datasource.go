// Package datasource finds out which platform a machine is on, and asks that for the instance's data.
// It contacts a service only if DMI, a volume's label or the kernel's command line points to it.
package datasource

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// Data is what a source gives for an instance. Its JSON is a stored format.
type Data struct {
	cloudconfig.Instance
	// Network is in any of the formats, or empty for DHCP.
	Network []byte `json:"network"`
	// Warnings name what the source has given and trueup does not carry out.
	Warnings []string `json:"warnings"`
}

// Source is a platform that has been found.
type Source struct {
	Name string
	// Remote means that it is asked over the network. LinkLocal means that the platform has no DHCP,
	// so it must be asked from a link-local address.
	Remote, LinkLocal bool
	// Fetch gets the data. last is that of the previous boot, or nil. A source that does not answer is an
	// error, and last is not returned in its place.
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
	// DefaultUser is the name of the image's default user. GCE lists keys by user.
	DefaultUser string
}

// ThisMachine returns the real machine.
func ThisMachine(defaultUser string) *Machine {
	return &Machine{
		Root:        "/",
		Address:     func(url string) string { return url },
		Mount:       mount,
		Second:      time.Second,
		DefaultUser: defaultUser,
	}
}

func (m *Machine) path(name string) string { return filepath.Join(m.Root, name) }

func (m *Machine) exists(name string) bool {
	_, err := os.Stat(m.path(name))
	return err == nil
}

// hardware reads a file that describes the machine, or returns "". A container would see its host's
// file, so there it always returns "".
func (m *Machine) hardware(name string) string {
	if slices.ContainsFunc([]string{"/run/systemd/container", "/.dockerenv", "/run/.containerenv"}, m.exists) {
		return ""
	}
	text, _ := os.ReadFile(m.path(name)) // a missing file points to no platform
	return strings.TrimSpace(string(text))
}

func (m *Machine) dmi(field string) string { return m.hardware("/sys/class/dmi/id/" + field) }

// Argument returns the last value that a parameter has on the kernel's command line, or "".
func (m *Machine) Argument(name string) (value string) {
	for word := range strings.FieldsSeq(m.hardware("/proc/cmdline")) {
		if given, ok := strings.CutPrefix(strings.Trim(word, `"'`), name+"="); ok {
			value = strings.Trim(given, `"'`)
		}
	}
	return value
}

// HasNetworkRoot reports whether the initramfs has brought a card up, as it does for a root on iSCSI or NFS.
func (m *Machine) HasNetworkRoot() bool {
	klibc, _ := filepath.Glob(m.path("/run/net*-*.conf")) // the pattern is valid
	root := m.Argument("root")
	return klibc != nil || m.exists("/run/initramfs/open-iscsi.interface") || m.Argument("netroot") != "" ||
		m.Argument("rd.iscsi.firmware") != "" || root == "/dev/nfs" || strings.HasPrefix(root, "nfs") || strings.HasPrefix(root, "iscsi:")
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

// Detect returns the source that the kernel's command line names, or else the first that the machine
// shows signs of, or nil.
func (m *Machine) Detect() *Source {
	named, _, _ := strings.Cut(strings.ToLower(cmp.Or(m.Argument("ds"), m.Argument("ci.ds"))), ";")
	vendor := m.dmi("sys_vendor")
	candidates := []struct {
		name   string
		found  bool
		source func() *Source
	}{
		{name: "nocloud", found: m.hasNoCloud(), source: m.noCloud},
		{name: "configdrive", found: m.volume("config-2") != "", source: m.configDrive},
		{name: "azure", found: m.dmi("chassis_asset_tag") == azureAssetTag, source: m.azure},
		{name: "gce", found: m.isGCE(), source: m.gce},
		{name: "hetzner", found: vendor == "Hetzner", source: m.hetzner},
		{name: "digitalocean", found: vendor == "DigitalOcean", source: m.digitalOcean},
		{name: "openstack", found: m.isOpenStack(), source: m.openStack},
		{name: "ec2", found: m.isEC2(), source: m.ec2},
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

// swapUUID reverses the bytes in each of the first three groups, which is how older kernels show them.
func swapUUID(uuid string) string {
	groups := strings.Split(uuid, "-")
	for i := range min(len(groups), 3) {
		reversed := ""
		for pair := range slices.Chunk([]byte(groups[i]), 2) {
			reversed = string(pair) + reversed
		}
		groups[i] = reversed
	}
	return strings.Join(groups, "-")
}

const linkLocal = "http://169.254.169.254"

// linkLocals returns the metadata service's IPv4 address, and its IPv6 address on each link that is up.
func linkLocals() []string {
	all := []string{linkLocal}
	links, _ := net.Interfaces() // after an error, only IPv4 is tried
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

// PerhapsGzip unpacks data that is packed with gzip, and returns any other as it is.
func PerhapsGzip(data []byte) []byte {
	packed, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return data
	}
	plain, err := io.ReadAll(io.LimitReader(packed, lang.MaxFileSize+1))
	if err != nil || len(plain) > lang.MaxFileSize {
		return data
	}
	return plain
}

func newData(cloud host.Cloud) *Data { return &Data{Instance: cloudconfig.Instance{Cloud: cloud}} }
