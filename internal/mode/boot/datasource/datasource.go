// Package datasource finds out which platform a machine is on, and asks that for the instance's data.
// It contacts a service only if the machine, the kernel's command line or the image's settings point to it.
package datasource

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/mode/boot/network"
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
	// PublishHostKey, if set, hands the platform a public host key, with which its tools check a connection.
	PublishHostKey func(ctx context.Context, kind, key string) error
	// Complete, if set, is what a local source has left to do once the network is up. It may add to the data.
	Complete func(ctx context.Context, data *Data) error
	// AwaitsNetwork, if set, reports whether Complete will wait for the network.
	AwaitsNetwork func(data *Data) bool
	// Fallback, if set, is for a machine to which no source has ever answered.
	Fallback *Source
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
	// Run runs a program, and returns what it has printed. Its error has the program's own message.
	Run func(ctx context.Context, argv ...string) (string, error)
	// LookupHost resolves a name, and Getenv reads the environment.
	LookupHost func(ctx context.Context, name string) ([]string, error)
	Getenv     func(name string) string

	// settings are the image's, and findings has what is wrong with the values that have been read from them.
	settings *yaml11.Node
	findings yaml11.Findings
}

// ThisMachine returns the real machine.
func ThisMachine(defaultUser string) *Machine {
	return &Machine{
		Root:        "/",
		Address:     func(url string) string { return url },
		Mount:       mount,
		Second:      time.Second,
		DefaultUser: defaultUser,
		Run:         run,
		LookupHost:  net.DefaultResolver.LookupHost,
		Getenv:      os.Getenv,
	}
}

func run(ctx context.Context, argv ...string) (string, error) {
	machine := host.NewReader()
	defer machine.Close()
	if !machine.Has(argv[0]) {
		return "", fmt.Errorf("%s: %w", argv[0], errAbsent)
	}
	command := host.Tool(argv...)
	command.Limit = lang.MaxFileSize
	return machine.Output(ctx, command)
}

// cards returns the machine's network cards.
func (m *Machine) cards() []network.Interface { return network.Interfaces(m.path("/sys")) }

// hasWord reports whether the kernel's command line has a parameter without a value.
func (m *Machine) hasWord(word string) bool {
	return slices.Contains(strings.Fields(m.hardware("/proc/cmdline")), word)
}

func (m *Machine) path(name string) string { return filepath.Join(m.Root, name) }

func (m *Machine) exists(name string) bool {
	_, err := os.Stat(m.path(name))
	return err == nil
}

func (m *Machine) inContainer() bool {
	return slices.ContainsFunc([]string{"/run/systemd/container", "/.dockerenv", "/run/.containerenv"}, m.exists)
}

// hardware reads a file that describes the machine, or returns "". A container would see its host's
// file, so there it always returns "".
func (m *Machine) hardware(name string) string {
	if m.inContainer() {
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

// decodeBase64 allows white space anywhere.
func decodeBase64(text string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}

// isSame reports whether the last boot's data, which may be nil, is that of the same instance.
func (d *Data) isSame(last *Data) bool { return last != nil && last.InstanceID == d.InstanceID }

// keepNetwork handles a failure to read the network's configuration, which must not cost the user-data
// and the keys. An instance keeps what it had.
func (d *Data) keepNetwork(last *Data, err error) {
	d.Warnings = append(d.Warnings, "The platform has not told the network's configuration: "+err.Error())
	if d.isSame(last) {
		d.Network = last.Network
	}
}

// cloudConfig returns settings as a document for Defaults.
func cloudConfig(settings *jinja.Dict) []byte {
	return []byte("#cloud-config\n" + jinja.JSON(settings, jinja.JSONStyle{}))
}

func newData(cloud host.Cloud) *Data { return &Data{Instance: cloudconfig.Instance{Cloud: cloud}} }
